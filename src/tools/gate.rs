//! The one gate: policy, loop detection, hooks, approval, and only then the launch.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::OptionFuture;
use serde_json::{Value, json};
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::ask_user::AskUser;
use super::github_publish::GithubPublish;
use super::hooks;
use super::host::{Host, report};
use super::loops::{History, Signature, Verdict};
use super::placement::Placement;
use super::policy::{self, Policy};
use super::session_status::SessionStatus;
use super::sessions_spawn::SessionsSpawn;
use super::{
    Call, Clearance, Effect, Gate, Group, Remember, Tool, ToolError, ToolOutput, ToolResult, ToolSpec, Toolbox,
    TurnContext,
};
use crate::config::HookEvent;
use crate::records::{CallOutcome, ProposedRule, RuleScope, ToolCall, ToolChoice, Wait, WaitStatus, WorkspaceKind};
use crate::traces::Place;

/// Past this, one result would crowd the rest of the conversation out of the model's context.
const LONGEST_RESULT: usize = 128 << 10;

const LOOP_WARNING: &str =
    "\n\n[You have made this same call many times. Try another approach, or stop and say what is in the way.]";
const LOOP_BLOCK: &str =
    "Blocked: this call keeps giving the same result. Do something else, or stop and say what is in the way.";

/// The gate for one turn.
pub struct TurnGate {
    pub turn: TurnContext,
    /// Cancelled when the model has looped for so long that the turn must end.
    pub looping: CancellationToken,
    host: Rc<dyn Host>,
    choice: ToolChoice,
    tools: Vec<Rc<dyn Tool>>,
    history: RefCell<History>,
    /// How many calls `tool_call` and `run_code` have made.
    inner_calls: Cell<usize>,
    /// Calls that only read run together. Any other runs alone, in the order that the model made them.
    order: RwLock<()>,
}

impl TurnGate {
    pub async fn open(turn: TurnContext, choice: &ToolChoice, toolbox: &Toolbox, host: Rc<dyn Host>) -> Self {
        let mut tools = toolbox.offered(&turn).await;
        tools.push(Rc::new(AskUser::new(host.clone())));
        tools.push(Rc::new(SessionStatus::new(host.clone())));
        tools.push(Rc::new(SessionsSpawn::new(host.clone(), &turn)));
        tools.extend(GithubPublish::offered(host.clone()).await);
        tools.retain(|tool| permits(&turn, choice, tool.spec()));
        Self {
            turn,
            looping: CancellationToken::new(),
            host,
            choice: choice.clone(),
            tools,
            history: RefCell::default(),
            inner_calls: Cell::new(0),
            order: RwLock::new(()),
        }
    }

    /// Keeps only the tools that match one of these patterns.
    pub fn narrow(&mut self, allowed: &[String]) {
        let is_allowed = |tool: &ToolSpec| allowed.iter().any(|pattern| policy::matches(pattern, tool));
        self.tools.retain(|tool| tool.spec().group == Group::Meta || is_allowed(tool.spec()));
    }

    /// Takes a call through every check. The result holds no secret, and is never too long for a model.
    pub async fn pass(&self, call: ToolCall) -> ToolResult {
        let tool = self.find(&call.tool);
        // These only wait for other calls or sessions, which must be free to run.
        let ordered =
            tool.iter().map(|tool| tool.spec()).find(|tool| !matches!(tool.group, Group::Meta | Group::Sessions));
        let _shared =
            OptionFuture::from(ordered.filter(|tool| tool.effect == Effect::Reads).map(|_| self.order.read())).await;
        let _alone =
            OptionFuture::from(ordered.filter(|tool| tool.effect != Effect::Reads).map(|_| self.order.write())).await;

        // Judged in its turn, so that it follows the results of the calls made with it.
        let signature = Signature::of(&call.tool, &call.arguments);
        let verdict = self.judge(signature);
        if verdict >= Verdict::Block {
            self.history.borrow_mut().record(signature, None);
            return Err(LOOP_BLOCK.into());
        }
        let (may_wrap, before) =
            (tool.as_ref().is_ok_and(|tool| tool.spec().group == Group::Meta), self.inner_calls.get());
        let mut result = self.tidy(async { self.admit(tool?, call).await }.await);
        let (Ok(ToolOutput { text, .. }) | Err(ToolError(text))) = &mut result;
        // A wrapper would crowd the calls that it makes out of the history, and so hide their loop.
        if !may_wrap || self.inner_calls.get() == before {
            self.history.borrow_mut().record(signature, Some(text));
        }
        if verdict == Verdict::Warn {
            text.push_str(LOOP_WARNING);
        }
        result
    }

    /// Counts, for loop detection, a call that the runtime refused by itself.
    pub fn count_stray_call(&self, refusal: &str) {
        let signature = Signature::of(refusal, &Value::Null);
        self.judge(signature);
        self.history.borrow_mut().record(signature, None);
    }

    fn judge(&self, call: Signature) -> Verdict {
        let verdict = match self.turn.setting(|tools| &tools.loop_detection.enabled) {
            Some(false) => Verdict::Fine,
            _ => self.history.borrow().judge(call),
        };
        if verdict == Verdict::EndTurn {
            self.looping.cancel();
        }
        verdict
    }

    /// Goes on with a call whose wait was settled while no conversation was loaded.
    pub async fn resume(&self, wait: &Wait) -> ToolResult {
        let launch = async {
            // The policy may have changed since the call was frozen.
            let tool = self.find(&wait.call.tool)?;
            tool.clearance(&self.turn, &wait.call.arguments).await?;
            self.launch(tool, wait.call.clone(), true).await
        };
        let result = if wait.status == WaitStatus::Allowed { launch.await } else { report(wait) };
        self.host.end(&wait.call, outcome(&result));
        self.tidy(result)
    }

    /// Whether the runtime may do something of its own. Only a person can say yes, and only for the kinds that the agent names.
    pub async fn permits_runtime(&self, id: String, request: Value) -> bool {
        let kind = request["kind"].as_str().unwrap_or_default().to_owned();
        let kinds = self.turn.agent().setting(|agent| &agent.permission_policy);
        if !kind.parse().is_ok_and(|kind| kinds.is_some_and(|kinds| kinds.contains(&kind))) {
            return false;
        }
        let call = ToolCall { call_id: id, tool: format!("runtime:{kind}"), arguments: request };
        self.consent(
            &self.masked(&call),
            format!("The Copilot runtime asks for the {kind} permission."),
            Remember::Nothing,
        )
        .await
        .is_ok()
    }

    fn find(&self, name: &str) -> Result<&dyn Tool, ToolError> {
        let tool = self.tools.iter().find(|tool| tool.spec().name == name).map(Rc::as_ref);
        tool.ok_or_else(|| {
            format!("There is no tool {name:?} in this turn. Use one of those that you were given.").into()
        })
    }

    /// The turn under the configuration now in force, so that a long one cannot outlast a tightened policy.
    fn present(&self, tool: &dyn Tool) -> Result<Cow<'_, TurnContext>, ToolError> {
        let config = self.host.config();
        if Arc::ptr_eq(&config, &self.turn.config) {
            return Ok(Cow::Borrowed(&self.turn));
        }
        let turn = TurnContext { config, ..self.turn.clone() };
        let has_agent = turn.config.agents.get(&turn.session.agent).is_ok();
        match has_agent && tool.is_offered(&turn) && permits(&turn, &self.choice, tool.spec()) {
            true => Ok(Cow::Owned(turn)),
            false => Err("Not run: the operator has changed this tool, or taken it away, since the turn began.".into()),
        }
    }

    async fn admit(&self, tool: &dyn Tool, call: ToolCall) -> ToolResult {
        let name = &tool.spec().name;
        let span = Place::current().span(format_args!("execute_tool {name}"));
        span.label("gen_ai.operation.name", "execute_tool").label("gen_ai.tool.name", name);
        span.around(self.clear_and_launch(tool, call)).await.inspect_err(|_| span.fail("tool_error"))
    }

    async fn clear_and_launch(&self, tool: &dyn Tool, mut call: ToolCall) -> ToolResult {
        let turn = self.present(tool)?;
        let demand = hooks::before_tool_call(&turn, &call.call_id, &call.tool, &mut call.arguments).await?;
        let (reason, remember) = match (demand, tool.clearance(&turn, &call.arguments).await?) {
            (None, Clearance::Granted) => return self.launch(tool, call, false).await,
            (None, Clearance::Ask { reason, remember }) => (reason, remember),
            // No rule can answer for a hook's demand.
            (Some(demand), Clearance::Granted) => (demand, Remember::Nothing),
            (Some(demand), Clearance::Ask { reason, .. }) => (format!("{demand} {reason}"), Remember::Nothing),
        };
        // What runs is exactly what the person saw.
        call = self.masked(&call);
        self.consent(&call, reason, remember).await?;
        self.launch(tool, call, true).await
    }

    async fn consent(&self, call: &ToolCall, reason: String, remember: Remember) -> Result<(), ToolError> {
        let TurnContext { session, sender, secrets, .. } = &self.turn;
        let rule = |subject, launcher, lasts_the_session| {
            let workspace = &session.workspace;
            let folder = (workspace.kind == WorkspaceKind::InPlace).then(|| workspace.path.display().to_string());
            let repository = workspace.checkout.clone().map_or(folder, |it| it.repository.or(it.source));
            let (tool, agent, role) = (call.tool.clone(), session.agent.clone(), sender.role.clone());
            ProposedRule {
                scope: RuleScope { tool, subject: secrets.mask(subject), agent, repository, launcher, role },
                lasts_the_session,
            }
        };
        let rule = match remember {
            Remember::Nothing => None,
            Remember::IfAlways { subject, launcher } => Some(rule(subject, Some(launcher), false)),
            Remember::ForSession { subject } => Some(rule(subject, None, true)),
        };
        match self.host.seek_approval(call, secrets.mask(reason), rule).await? {
            Some(wait) if wait.status != WaitStatus::Allowed => report(&wait).map(drop),
            _ => Ok(()),
        }
    }

    async fn launch(&self, tool: &dyn Tool, call: ToolCall, approved: bool) -> ToolResult {
        // An approval may have taken hours.
        let (turn, shown) = (self.present(tool)?, self.masked(&call));
        let _running = self.host.begin(&shown, tool.spec()).await?;
        let mut result = tool.run(&Call { turn: &turn, id: &call.call_id, approved, gate: self }, call.arguments).await;
        if let Some(seat) = turn.worker.as_ref().filter(|_| matches!(tool.spec().group, Group::Fs | Group::Runtime)) {
            result = seat.note_call(tool.spec().has_effects()).map_err(ToolError::from).and(result);
        }
        self.host.end(&shown, outcome(&result));
        hooks::observe(&turn, HookEvent::AfterToolCall, || {
            let (key, text) =
                result.as_ref().map_or_else(|error| ("error", &error.0), |output| ("result", &output.text));
            json!({ "toolCallId": shown.call_id, "toolName": shown.tool, "params": shown.arguments, key: text })
        });
        result
    }

    fn masked(&self, call: &ToolCall) -> ToolCall {
        let mut call = call.clone();
        self.turn.secrets.mask_json(&mut call.arguments);
        call
    }

    fn tidy(&self, mut result: ToolResult) -> ToolResult {
        let (Ok(ToolOutput { text, .. }) | Err(ToolError(text))) = &mut result;
        *text = self.turn.secrets.mask(std::mem::take(text));
        if text.len() > LONGEST_RESULT {
            let cut =
                text.floor_char_boundary(LONGEST_RESULT / 2)..text.ceil_char_boundary(text.len() - LONGEST_RESULT / 2);
            text.replace_range(cut.clone(), &format!("\n[{} bytes left out. Ask for less at a time.]\n", cut.len()));
        }
        // Some providers refuse a message with no text.
        if text.is_empty() {
            text.push_str("(no output)");
        }
        result
    }
}

fn permits(turn: &TurnContext, choice: &ToolChoice, tool: &ToolSpec) -> bool {
    let policy = Policy { layers: &turn.layers(), turn: choice, sender_is_owner: turn.sender.is_owner() };
    policy.permits(tool) && (!Placement::of(turn).narrows_tools() || policy.permits_in_sandbox(tool))
}

fn outcome(result: &ToolResult) -> CallOutcome {
    if result.is_ok() { CallOutcome::Succeeded } else { CallOutcome::Failed }
}

#[async_trait(?Send)]
impl Gate for TurnGate {
    fn permitted(&self) -> Vec<&ToolSpec> {
        self.tools.iter().map(|tool| tool.spec()).collect()
    }

    async fn call(&self, name: &str, arguments: Value) -> ToolResult {
        self.inner_calls.update(|count| count + 1);
        self.pass(ToolCall {
            call_id: format!("inner_{}", uuid::Uuid::now_v7().simple()),
            tool: name.into(),
            arguments,
        })
        .await
    }
}
