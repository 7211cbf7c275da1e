//! What each page shows, with what its reader may do there. Every `may` asks the rule that the action itself obeys.

use actix_web::web::{self, Json, Path, Query, ServiceConfig};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::Caller;
use crate::error::Result;
use crate::http::Hangar;
use crate::http::auth::{Allowed, Needs, SignedIn, to};
use crate::publish::{landing, requests};
use crate::records::{
    Grouping, Page, Paging, PublishAs, SessionId, SessionSummary, UsageQuery, Wait, WaitKind, WaitStatus,
};
use crate::store::{Connection, overview, publications, turns, usage, users, waits};

pub fn routes(config: &mut ServiceConfig) {
    config.route("/me", web::get().to(me)).route("/inbox", web::get().to(inbox));
    config.route("/sessions", web::get().to(list_sessions)).route("/sessions/{id}", web::get().to(show_session));
}

async fn me(SignedIn(caller): SignedIn, app: Hangar) -> Result<Json<Value>> {
    let (config, id) = (app.core.config(), caller.id.clone());
    let name = match caller.is_owner() {
        true => id.to_string(),
        false => app.core.db.read(move |connection| users::get(connection, &id)).await?.name,
    };
    let usable = config.agents.all().filter(|agent| caller.require_agent(agent.id).is_ok());
    let agents = Vec::from_iter(usable.map(|agent| json!({ "id": agent.id, "model": agent.model() })));
    Ok(Json(json!({
        "id": caller.id,
        "name": name,
        "role": caller.role,
        "agents": agents,
        "github": { "url": app.core.github.api().web_url(""), "hasApp": config.gateway.github.oauth_client_id.is_some() },
        "attachmentBytes": config.limits.attachment_bytes,
        "may": {
            "see": caller.has(to::See::SCOPE),
            "read": caller.has(to::Read::SCOPE),
            "write": caller.has(to::Write::SCOPE),
            "writeAnywhere": caller.has(to::WriteAnywhere::SCOPE),
            "monitor": caller.has(to::Monitor::SCOPE),
            "administer": caller.has(to::Administer::SCOPE),
        },
    })))
}

#[derive(Deserialize)]
struct Words {
    #[serde(default)]
    q: String,
}

async fn list_sessions(
    who: Allowed<to::See>,
    app: Hangar,
    words: Query<Words>,
    paging: Query<Paging>,
) -> Result<Json<Page<SessionSummary>>> {
    let viewer = who.caller.limited_to();
    app.core
        .db
        .read(move |connection| overview::summaries(connection, &words.q, viewer.as_ref(), *paging))
        .await
        .map(Json)
}

async fn show_session(who: Allowed<to::See>, app: Hangar, id: Path<SessionId>) -> Result<Json<Value>> {
    let (session, caller, core) = (who.session(&app, &id).await?, who.caller, app.core.clone());
    let view = app.core.db.read(move |connection| {
        let may_write = caller.write_in(session.clone()).is_ok();
        let published = publications::last_published(connection, &id)?;
        let own_usage = UsageQuery { by: Grouping::Session, key: Some(id.to_string()), day: None };
        let queued = turns::queued(connection, &id)?.into_iter();
        let queued =
            queued.map(|turn| json!({ "id": turn.id, "prompt": turn.prompt.chars().take(200).collect::<String>() }));
        Ok(json!({
            "session": overview::summary(connection, &id)?,
            "usage": usage::sums(connection, &own_usage, Paging::default())?.items.pop(),
            "queued": queued.collect::<Vec<_>>(),
            "publication": publications::latest(connection, &id)?,
            "published": published,
            "may": {
                "write": may_write,
                "publish": may_write && requests::checkout_of(&session).is_ok(),
                "publishPersonally": requests::consent_to(&core, &caller, PublishAs::Personal).is_ok(),
                "land": published.as_ref().is_some_and(|it| landing::may_land(connection, &core, &caller, it)),
            },
        }))
    });
    view.await.map(Json)
}

#[derive(Deserialize)]
struct Within {
    session: Option<SessionId>,
}

/// The approvals and questions that wait for someone, oldest first.
async fn inbox(who: Allowed<to::See>, app: Hangar, within: Query<Within>) -> Result<Json<Vec<Value>>> {
    let (viewer, pending) = (who.caller.limited_to(), Some(WaitStatus::Pending));
    let items = app.core.db.read(move |connection| {
        let list =
            |kind| waits::list(connection, kind, pending, within.session.as_ref(), viewer.as_ref(), Paging::default());
        let mut all = [list(WaitKind::Approval)?.items, list(WaitKind::Question)?.items].concat();
        all.sort_by_key(|wait| wait.created_at);
        // A session that is being deleted has no summary, and nothing left to decide.
        Ok(all.iter().filter_map(|wait| describe(connection, &who.caller, wait).ok()).collect())
    });
    items.await.map(Json)
}

fn describe(connection: &Connection, caller: &Caller, wait: &Wait) -> Result<Value> {
    let may_settle = match wait.request.kind() {
        WaitKind::Approval => caller.has(to::Approve::SCOPE),
        _ => {
            caller.has(to::Write::SCOPE)
                && waits::may_answer(caller, &turns::get(connection, &wait.session_id, &wait.turn_id)?)
        }
    };
    Ok(
        json!({ "wait": wait, "label": overview::summary(connection, &wait.session_id)?.label, "maySettle": may_settle }),
    )
}
