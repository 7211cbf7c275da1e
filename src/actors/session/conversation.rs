//! Gets a turn's conversation loaded in a runtime process: resumed where it can be, and otherwise rebuilt from the transcript.

use std::time::Duration;

use serde_json::{Value, json};

use super::Services;
use crate::config::ModelChoice;
use crate::copilot::auth::Auth;
use crate::copilot::connection::Events;
use crate::copilot::events::Failure;
use crate::copilot::lease::{Lease, Opening};
use crate::copilot::options::SessionOptions;
use crate::copilot::process::ProcessSpec;
use crate::copilot::prompt;
use crate::copilot::proxy::OpenRoute;
use crate::error::{Code, Problem, Result};
use crate::files::off_thread;
use crate::messages::pool::Acquire;
use crate::messages::{Ask, Core};
use crate::records::{Binding, Event, RuntimeSessionId, Turn};
use crate::secret::Secret;
use crate::store::turns::Claim;
use crate::store::{bindings, events, transcript};
use crate::workspace;

/// After one crash while resuming, a conversation gets a process to itself. After this many, it is replaced.
const MOST_RESUME_CRASHES: u32 = 3;
const POOL_FULL_PAUSE: Duration = Duration::from_millis(25);

/// Fields drop in order: the events and the route go before the lease lets the next turn in.
pub struct Conversation<'a> {
    pub events: Events,
    pub provider: ProviderLink,
    lease: Lease,
    core: &'a Core,
    turn: &'a Turn,
    auth: Auth,
    first_prompt: String,
    /// A new conversation's binding, and why it replaces one that had a history.
    unbound: Option<(Binding, Option<String>)>,
}

/// The route to a custom provider. The Copilot subscription has none.
pub struct ProviderLink(Option<OpenRoute>);

impl ProviderLink {
    pub async fn lasting_fault(&mut self) -> Option<Problem> {
        self.0.as_mut()?.lasting_fault().await
    }
}

/// Everything that is settled before the runtime is asked for anything.
struct Plan<'a> {
    services: &'a Services,
    turn: &'a Turn,
    model: ModelChoice,
    process: ProcessSpec,
    system_prompt: String,
}

impl<'a> Conversation<'a> {
    pub async fn open(services: &'a Services, claim: &'a Claim, binding: &mut Option<Binding>) -> Result<Self> {
        let mut plan = Plan::new(services, claim).await?;
        let why_not = match binding {
            None => "the runtime had no record of the conversation".into(),
            Some(binding) if binding.home != plan.process.home => "the agent's `copilotHome` changed".into(),
            Some(binding) if binding.resume_crashes >= MOST_RESUME_CRASHES => {
                "resuming the conversation kept crashing the runtime".into()
            }
            Some(binding) => match plan.resume(binding).await {
                Err(problem @ Problem { code: Code::RuntimeError, .. }) => problem.detail,
                resumed => return resumed,
            },
        };
        plan.process.only_for = None;
        plan.create(why_not).await
    }

    /// Sends the turn's own prompt.
    pub fn begin(&mut self) -> Sending {
        let prompt = std::mem::take(&mut self.first_prompt);
        self.send(&prompt, "enqueue")
    }

    pub fn steer(&mut self, prompt: &str) -> Sending {
        self.send(prompt, "immediate")
    }

    fn send(&mut self, prompt: &str, mode: &str) -> Sending {
        self.lease.begin_work();
        Box::pin(self.lease.call("session.send", json!({ "prompt": prompt, "mode": mode })))
    }

    /// Makes a new conversation the session's own. It waits for the first prompt to be taken, since that holds the seed.
    pub async fn bind(&mut self) {
        let Some((binding, reason)) = self.unbound.take() else { return };
        self.lease.mark_bound();
        let (session, turn_id) = (self.turn.session_id.clone(), self.turn.id.clone());
        let bind = self.core.db.write_surely(move |tx| {
            bindings::add(tx, &session, &binding)?;
            reason.iter().try_for_each(|reason| {
                events::append(tx, &session, &Event::SessionRebound { turn_id: &turn_id, reason })
            })
        });
        bind.await;
    }

    /// Leaves the idle conversation loaded for the next turn.
    pub fn end(mut self) {
        self.lease.come_to_rest();
    }

    /// The proxy has seen what the provider really said, where the runtime has only seen the proxy.
    pub fn explain(&mut self, failure: Failure) -> Problem {
        let message = self
            .auth
            .token()
            .into_iter()
            .chain([&self.lease.route()])
            .fold(failure.message, |text, secret| secret.mask(text));
        self.provider.0.as_ref().and_then(OpenRoute::last_fault).unwrap_or_else(|| Code::RuntimeError.because(message))
    }
}

type Sending = futures_util::future::LocalBoxFuture<'static, Result<Value>>;

impl<'a> Plan<'a> {
    async fn new(services: &'a Services, Claim { turn, session, .. }: &'a Claim) -> Result<Self> {
        let Core { config, state, .. } = &services.core;
        let (agent, model) = (config.agents.get(&session.agent)?, config.models.choose(&turn.model)?);
        let process = ProcessSpec {
            home: agent.copilot_home(state),
            auth: Auth::choose(&model, Secret::from_env),
            only_for: None,
        };
        let folder = session.workspace.clone();
        let instructions =
            off_thread(move || workspace::ensure(&folder).and_then(|()| workspace::instructions(&folder))).await?;
        let system_prompt =
            prompt::system(agent.setting(|agent| &agent.system_prompt).map(String::as_str), &instructions);
        Ok(Self { services, turn, model, process, system_prompt })
    }

    async fn resume(&mut self, binding: &mut Binding) -> Result<Conversation<'a>> {
        self.process.only_for = (binding.resume_crashes > 0).then(|| self.turn.session_id.clone());
        let resumed = self.load(self.acquire().await?, Opening::Resume, binding).await;
        let crashes = match &resumed {
            Ok(_) => 0,
            Err(problem) => binding.resume_crashes + u32::from(problem.code == Code::RuntimeCrashed),
        };
        if std::mem::replace(&mut binding.resume_crashes, crashes) != crashes {
            let (session, binding) = (self.turn.session_id.clone(), binding.clone());
            self.services.core.db.write_surely(move |tx| bindings::set_resume_crashes(tx, &session, &binding)).await;
        }
        resumed
    }

    async fn create(&self, reason: String) -> Result<Conversation<'a>> {
        let (session, turn) = (self.turn.session_id.clone(), self.turn.id.clone());
        let history =
            self.services.core.db.read(move |connection| transcript::before(connection, &session, &turn)).await?.items;
        let binding =
            Binding { runtime_id: RuntimeSessionId::generate(), home: self.process.home.clone(), resume_crashes: 0 };
        let mut conversation = self.load(self.acquire().await?, Opening::Create, &binding).await?;
        if !history.is_empty() {
            conversation.first_prompt = prompt::seeded(&self.turn.prompt, &history);
        }
        conversation.unbound = Some((binding, (!history.is_empty()).then_some(reason)));
        Ok(conversation)
    }

    async fn acquire(&self) -> Result<Lease> {
        let lease = loop {
            match self
                .services
                .pool
                .ask(Acquire { session: self.turn.session_id.clone(), process: self.process.clone() })
                .await?
            {
                Some(lease) => break lease,
                None => tokio::time::sleep(POOL_FULL_PAUSE).await,
            }
        };
        if matches!(self.process.auth, Auth::LoggedInUser)
            && lease.connection.call("auth.getStatus", json!({})).await?["isAuthenticated"] != true
        {
            return Err(Code::CopilotAuthMissing
                .because("no GitHub token is set, and nobody is logged in to Copilot for this agent"));
        }
        Ok(lease)
    }

    async fn load(&self, mut lease: Lease, opening: Opening, binding: &Binding) -> Result<Conversation<'a>> {
        let Self { services, turn, model, process, system_prompt } = self;
        let route =
            model.provider.as_ref().map(|provider| services.proxy.open(lease.route(), &model.provider_id, provider));
        let options = SessionOptions {
            process,
            model,
            system_prompt,
            provider_url: route.as_ref().map(|route| route.url.as_str()),
        };
        let lease = lease.load(opening, binding.clone(), options.to_params()).await?;
        Ok(Conversation {
            events: lease.connection.listen(&binding.runtime_id),
            provider: ProviderLink(route),
            lease,
            core: &services.core,
            turn,
            auth: process.auth.clone(),
            first_prompt: turn.prompt.clone(),
            unbound: None,
        })
    }
}
