//! Conversations in the runtime that their sessions' next turns could not resume.
//!
//! There is nothing to repair. A turn rebuilds a conversation that does not fit, and until then the old setting can
//! still be put back.

use std::collections::BTreeMap;

use super::credentials::Credentials;
use super::{Finding, or_ok, some_of};
use crate::config::{COPILOT, Config, StateDir};
use crate::copilot::binding;
use crate::error::{Problem, Result};
use crate::store::{Connection, bindings, sessions};

const REBUILT: &str = "Put the old setting back to resume them as they are. Otherwise each one's next turn starts afresh \
                       from its transcript.";

pub async fn check(
    config: &Config,
    state: &StateDir,
    database: &Connection,
    credentials: &Credentials<'_>,
) -> Result<Vec<Finding>> {
    let (mut misfits, mut access) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for session in sessions::all(database)? {
        let Some(bound) = bindings::current(database, &session.id)? else { continue };
        let chosen = config
            .agents
            .get(&session.agent)
            .and_then(|agent| Ok((agent, config.models.choose(session.model.as_deref().unwrap_or(agent.model()))?)));
        let fault = match chosen {
            Err(Problem { detail, .. }) => Some((detail, "Configure it again, or delete those sessions.".into())),
            Ok((agent, model)) => match binding::misfit(&bound, &agent.copilot_home(state), &model) {
                Some(why) => Some((why.into(), REBUILT.into())),
                None if model.provider_id == COPILOT => {
                    if !access.contains_key(agent.id) {
                        access.insert(agent.id.clone(), credentials.for_copilot(agent).await.err());
                    }
                    access[agent.id].clone().map(|problem| (problem.detail, problem.hint))
                }
                None => None,
            },
        };
        if let Some(fault) = fault {
            misfits.entry((session.agent, fault)).or_default().push(session.id);
        }
    }
    let findings = misfits.into_iter().map(|((agent, (why, hint)), sessions)| {
        Finding::warning(format!("the agent {agent} cannot resume {}: {why}", some_of(&sessions)), hint)
    });
    Ok(or_ok(findings, "every conversation fits its agent's provider and credential"))
}
