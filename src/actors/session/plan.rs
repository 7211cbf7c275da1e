//! Gets a turn's conversation loaded in a runtime process: resumed where it can be, and otherwise rebuilt from the transcript.

use std::time::Duration;

use serde_json::{Value, json};

use super::Services;
use super::conversation::{Conversation, ProviderLink};
use crate::actors::credentials;
use crate::config::HookEvent;
use crate::copilot::binding::misfit;
use crate::copilot::connection::HookServer;
use crate::copilot::lease::{Lease, Opening};
use crate::copilot::options::{self, SessionOptions};
use crate::copilot::process::ProcessSpec;
use crate::copilot::{event_log, prompt, refusal, tuning};
use crate::error::{Code, Problem, Result};
use crate::files::off_thread;
use crate::github::Hold;
use crate::messages::Ask;
use crate::messages::pool::Acquire;
use crate::records::{Binding, RuntimeSessionId, SessionId, Turn};
use crate::store::turns::Claim;
use crate::store::{attachments, bindings, transcript};
use crate::tools::{Gate, TurnContext, TurnGate, hooks, presentation};
use crate::workspace;

const POOL_FULL_PAUSE: Duration = Duration::from_millis(25);

/// Everything that is settled before the runtime is asked for anything.
pub struct Plan<'a> {
    services: &'a Services,
    turn: &'a Turn,
    context: &'a TurnContext,
    /// The name that the pool knows the conversation by.
    seat: SessionId,
    process: ProcessSpec,
    _connection: Option<Hold>,
    system_prompt: String,
    tools: presentation::Shown<'a>,
    hook_server: Option<HookServer>,
    /// The prompt with what hooks added to it.
    advised: Option<String>,
    /// Sent in place of the prompt, where a parked turn goes on.
    continuation: Option<String>,
}

impl<'a> Plan<'a> {
    /// With no system prompt, tools or hooks.
    pub async fn bare(services: &'a Services, Claim { turn, .. }: &'a Claim, context: &'a TurnContext) -> Result<Self> {
        let process = credentials::for_model(&services.core, context.agent(), &turn.settings, &context.model).await?;
        Ok(Self {
            services,
            turn,
            context,
            seat: turn.session_id.clone(),
            _connection: credentials::hold(&services.core, context.agent(), &process),
            process,
            system_prompt: String::new(),
            tools: presentation::Shown::nothing(),
            hook_server: None,
            advised: None,
            continuation: None,
        })
    }

    pub async fn new(
        services: &'a Services,
        claim: &'a Claim,
        gate: &'a TurnGate,
        advised: Option<String>,
    ) -> Result<Self> {
        let (context, agent) = (&gate.turn, gate.turn.agent());
        let folder = claim.session.workspace.clone();
        let mut instructions =
            off_thread(move || workspace::ensure(&folder).and_then(|()| workspace::instructions(&folder))).await?;
        if presentation::is_lean(context) {
            instructions.iter_mut().for_each(|(_, text)| prompt::make_lean(text));
        }
        let added = agent.setting(|agent| &agent.system_prompt).into_iter().chain(&claim.turn.settings.instructions);
        let system_prompt = prompt::system(added.map(String::as_str), &instructions);
        let tools = presentation::shown(context, &gate.permitted());
        Ok(Self {
            system_prompt: context.secrets.mask(system_prompt),
            tools,
            hook_server: hooks::runtime_hooks(context),
            advised,
            ..Self::bare(services, claim, context).await?
        })
    }

    pub fn continue_with(&mut self, message: String) {
        self.continuation = Some(message);
    }

    /// Tells the hooks what the model is about to get.
    pub fn announce(&self) {
        hooks::observe(self.context, HookEvent::LlmInput, || {
            let tools: Vec<_> = self.tools.tools.iter().map(|tool| &tool.name).collect();
            json!({ "systemPrompt": self.system_prompt, "prompt": self.message(), "tools": tools })
        });
    }

    fn message(&self) -> &str {
        self.continuation.as_ref().or(self.advised.as_ref()).unwrap_or(&self.turn.prompt)
    }

    pub async fn open(&mut self, binding: &mut Option<Binding>) -> Result<Conversation<'a>> {
        let why_not = match binding {
            None => "the runtime had no record of the conversation".into(),
            Some(binding) => match misfit(binding, &self.process.home, &self.context.model) {
                Some(why) => why.into(),
                None => match self.resume(binding).await {
                    Err(problem @ Problem { code: Code::RuntimeError, .. }) => problem.detail,
                    resumed => return resumed,
                },
            },
        };
        self.process.only_for = None;
        self.create(why_not).await
    }

    async fn resume(&mut self, binding: &mut Binding) -> Result<Conversation<'a>> {
        self.process.only_for = (binding.resume_crashes > 0).then(|| self.turn.session_id.clone());
        let mut lease = self.acquire().await?;
        if !lease.holds(binding) {
            self.check_log(binding.clone()).await?;
        }
        let resumed = self.load(lease, Opening::Resume, binding).await;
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

    async fn check_log(&self, binding: Binding) -> Result<()> {
        let session = self.turn.session_id.clone();
        let last =
            self.services.core.db.read(move |connection| transcript::last_answer_origin(connection, &session)).await?;
        let damaged = || Code::RuntimeError.because("the runtime's record of the conversation is missing or damaged");
        off_thread(move || event_log::is_intact(&binding, last.as_deref()).then_some(()).ok_or_else(damaged)).await
    }

    async fn create(&self, reason: String) -> Result<Conversation<'a>> {
        let (session, unsent) =
            (self.turn.session_id.clone(), self.continuation.is_none().then(|| self.turn.id.clone()));
        let history = self
            .services
            .core
            .db
            .read(move |connection| transcript::before(connection, &session, unsent.as_ref()))
            .await?
            .items;
        let binding = self.new_binding();
        let mut conversation = self.load(self.acquire().await?, Opening::Create, &binding).await?;
        if !history.is_empty() {
            conversation.first_prompt =
                prompt::seeded(&conversation.first_prompt, &history, self.context.model.model.prompt_budget());
        }
        conversation.unbound = Some((binding, (!history.is_empty()).then_some(reason)));
        Ok(conversation)
    }

    /// A conversation in a seat of its own, which is never bound to the session.
    pub async fn open_blank(self, seat: SessionId) -> Result<Conversation<'a>> {
        let plan = Self { seat, ..self };
        plan.load(plan.acquire().await?, Opening::Create, &plan.new_binding()).await
    }

    fn new_binding(&self) -> Binding {
        Binding {
            runtime_id: RuntimeSessionId::generate(),
            home: self.process.home.clone(),
            fingerprint: self.context.model.fingerprint(),
            resume_crashes: 0,
        }
    }

    /// A parked turn has sent its attachments already.
    async fn attachments(&self) -> Result<Vec<Value>> {
        if self.turn.attachments.is_empty() || self.continuation.is_some() {
            return Ok(Vec::new());
        }
        let (turn, labels) = (self.turn.id.clone(), self.turn.attachments.clone());
        let read =
            move |connection: &_| Ok(attachments::load(connection, &turn, labels)?.iter().map(options::blob).collect());
        self.services.core.db.read(read).await
    }

    async fn acquire(&self) -> Result<Lease> {
        let lease = loop {
            match self.services.pool.ask(Acquire { session: self.seat.clone(), process: self.process.clone() }).await? {
                Some(lease) => break lease,
                None => tokio::time::sleep(POOL_FULL_PAUSE).await,
            }
        };
        self.process.auth.confirm(&lease.connection).await?;
        Ok(lease)
    }

    async fn load(&self, mut lease: Lease, opening: Opening, binding: &Binding) -> Result<Conversation<'a>> {
        let Self { services, turn, context: TurnContext { model, .. }, process, system_prompt, tools, .. } = self;
        let attachments = self.attachments().await?;
        let hook_server = self.hook_server.clone();
        let route =
            model.provider.as_ref().map(|provider| services.proxy.open(lease.route(), &model.provider_id, provider));
        let options = SessionOptions {
            process,
            model,
            system_prompt,
            hooks: hook_server.is_some(),
            provider_url: route.as_ref().map(|route| route.url.as_str()),
        };
        let mut params = options.to_params();
        tuning::apply(&mut params, self.context.agent(), &turn.settings, model);
        let definitions = || {
            tools
                .definitions()
                .map(|tool| options::bridged_tool(&tool.name, &tool.description, &tool.parameters))
                .collect()
        };
        let lease = lease.load(opening, binding.clone(), params, (tools.digest(), definitions)).await;
        let lease = lease.map_err(|problem| refusal::explain(problem, None, &process.auth))?;
        lease.connection.serve_hooks(&binding.runtime_id, hook_server);
        Ok(Conversation {
            events: lease.connection.listen(&binding.runtime_id),
            provider: ProviderLink(route),
            lease,
            core: &services.core,
            turn,
            first_prompt: self.message().into(),
            attachments,
            auth: process.auth.clone(),
            rate_limited: false,
            unbound: None,
        })
    }
}
