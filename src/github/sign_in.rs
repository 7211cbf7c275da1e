//! Making and removing connections, by the device flow or with a personal access token.
//!
//! A device flow lives in memory, since nothing has been granted until it ends. Each slot has at most one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::Instant;

use super::managed::Managed;
use super::oauth::{Answer, DeviceCode, Grant, Holder};
use super::{Fault, Github, profile};
use crate::error::{Code, OrProblem, Problem, Result};
use crate::files::off_thread;
use crate::records::{
    ConnectionId, ConnectionScope, ConnectionSlot, CredentialKind, GithubConnection, RefreshGrant, RequestDigests,
    SignIn, SignInStatus, UserId,
};
use crate::secret::Secret;
use crate::store::connections;

const USUAL_INTERVAL: u32 = 5;
/// What each `slow_down` adds, where it names no new interval.
const SLOW_DOWN: u32 = 5;

#[derive(Clone)]
pub struct Connect {
    pub scope: ConnectionScope,
    pub by: UserId,
    /// None asks for the device flow.
    pub token: Option<Secret>,
    pub digests: Option<RequestDigests>,
}

#[derive(Clone)]
pub struct Flow {
    pub by: UserId,
    pub progress: watch::Sender<SignIn>,
    digests: Option<RequestDigests>,
}

#[derive(Default)]
pub struct SignIns {
    flows: parking_lot::Mutex<HashMap<ConnectionSlot, Flow>>,
    /// Keeps the database, memory and each flow's status changing in one order.
    changing: tokio::sync::Mutex<()>,
    /// Makes a repeated request wait for the first.
    keyed: tokio::sync::Mutex<()>,
}

/// How a flow ended, if not in a connection.
type Ending = (SignInStatus, Option<Problem>);

impl Flow {
    fn is_pending(&self) -> bool {
        self.progress.borrow().status == SignInStatus::Pending
    }

    fn end(&self, (status, error): Ending) {
        if self.is_pending() {
            self.progress.send_modify(|sign_in| *sign_in = SignIn { error, ..bare(sign_in.id.clone(), status) });
        }
    }

    pub async fn ended(&self) {
        self.progress.subscribe().wait_for(|sign_in| sign_in.status != SignInStatus::Pending).await.ok();
    }
}

impl Github {
    pub async fn connect(&self, request: Connect) -> Result<SignIn> {
        self.bound_host()
            .map_err(|problem| Code::GithubSignInUnavailable.because(problem.detail).hint(problem.hint))?;
        let github = self.clone();
        self.to_the_end(async move {
            let _first = match &request.digests {
                Some(_) => Some(github.0.sign_ins.keyed.lock().await),
                None => None,
            };
            match (github.repeated(request.digests.as_ref())?, &request.token) {
                (Some(earlier), _) => Ok(earlier),
                (None, Some(token)) => github.connect_token(&request, Secret::new(token.expose().trim())).await,
                (None, None) => github.start_flow(request).await,
            }
        })
        .await
    }

    /// Forgets the connection and its refresh token. Its profile stays for the turns that have it, until the next start.
    /// False if there was none.
    pub async fn disconnect(&self, scope: ConnectionScope, by: UserId) -> Result<bool> {
        // One from before the scope was pinned would otherwise come back when the pin goes.
        let had_earlier = self.empty(ConnectionSlot::Scope(scope.clone()), by.clone()).await?;
        Ok(self.empty(self.slot(&scope), by).await? || had_earlier)
    }

    /// Disconnects whatever fills a slot, even one that the configuration no longer names.
    pub async fn empty(&self, slot: ConnectionSlot, by: UserId) -> Result<bool> {
        let github = self.clone();
        self.to_the_end(async move {
            let _order = github.0.sign_ins.changing.lock().await;
            github.replace_flow(&slot, None);
            let old = github.0.connections.read().get(&slot).map(|managed| managed.record());
            let Some(old) = old else { return Ok(false) };
            github.commit(move |tx| connections::remove(tx, &old, &by)).await?;
            github.select(slot, None);
            Ok(true)
        })
        .await
    }

    pub fn flow(&self, id: &ConnectionId) -> Option<Flow> {
        self.0.sign_ins.flows.lock().values().find(|flow| flow.progress.borrow().id == *id).cloned()
    }

    /// The sign-in that made a present connection, and whom that connection serves.
    pub fn connected(&self, id: &ConnectionId) -> Option<(SignIn, ConnectionSlot)> {
        let record = self.all().iter().map(|managed| managed.record()).find(|record| record.id == *id)?;
        Some((success(&record), record.slot))
    }

    /// A flow that has already ended stays as it is.
    pub async fn cancel(&self, flow: &Flow) {
        let _order = self.0.sign_ins.changing.lock().await;
        flow.end((SignInStatus::Cancelled, None));
    }

    /// Whoever has a code could otherwise still enter it after losing the right to connect.
    pub async fn cancel_all_by(&self, person: &UserId) {
        let _order = self.0.sign_ins.changing.lock().await;
        for flow in self.0.sign_ins.flows.lock().values().filter(|flow| flow.by == *person) {
            flow.end((SignInStatus::Cancelled, None));
        }
    }

    /// A caller that hangs up must not leave a change half made.
    async fn to_the_end<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        self.0.runtime.spawn(work).await.or_problem(Code::OutcomeUnknown, "the change ended early")?
    }

    fn repeated(&self, request: Option<&RequestDigests>) -> Result<Option<SignIn>> {
        let Some(request) = request else { return Ok(None) };
        let flows: Vec<_> = self.0.sign_ins.flows.lock().values().cloned().collect();
        let flows = flows.into_iter().map(|flow| (flow.progress.borrow().clone(), flow.digests));
        let stored = self.all().into_iter().map(|managed| managed.record()).map(|made| (success(&made), made.request));
        match flows.chain(stored).find(|(_, earlier)| earlier.as_ref().is_some_and(|it| it.key == request.key)) {
            Some((_, Some(earlier))) if earlier.body != request.body => {
                Err(Code::IdempotencyConflict.because("the key was used with another body"))
            }
            found => Ok(found.map(|(sign_in, _)| sign_in)),
        }
    }

    async fn connect_token(&self, request: &Connect, token: Secret) -> Result<SignIn> {
        if !profile::is_token(token.expose()) {
            return Err(
                Code::InvalidRequest.because("`token` is not a GitHub token, which is letters, digits and `_-.`")
            );
        }
        let holder = self.api().holder(&super::dotcom(token.clone())).await?;
        let _order = self.0.sign_ins.changing.lock().await;
        let managed = self.draft(ConnectionId::generate(), request, CredentialKind::Token, holder);
        let sign_in = self.install(managed, token, &request.by).await?;
        self.replace_flow(&self.slot(&request.scope), None);
        Ok(sign_in)
    }

    async fn start_flow(&self, request: Connect) -> Result<SignIn> {
        let unavailable = |why: String| Code::GithubSignInUnavailable.because(why);
        let client_id = self.0.setup.config.now().gateway.github.oauth_client_id.clone();
        let client_id = client_id.ok_or_else(|| unavailable("`gateway.github.oauthClientId` is not set".into()))?;
        let code = match self.api().device_code(&client_id).await {
            Ok(Answer::Given(code)) => code,
            Ok(Answer::Refusal { error, .. }) => {
                return Err(unavailable(format!("GitHub refused the app ({error:.60})")));
            }
            Err(Fault::NotFound | Fault::Unauthorized) => {
                return Err(unavailable("GitHub does not know the app".into()));
            }
            Err(fault) => return Err(fault.into()),
        };
        let sign_in = SignIn {
            user_code: Some(code.user_code.clone()),
            // Never the reply's own, which a proxy could point anywhere.
            verification_uri: Some(self.api().web_url("/login/device")),
            ..bare(ConnectionId::generate(), SignInStatus::Pending)
        };
        let progress = watch::Sender::new(sign_in.clone());
        let flow = Flow { by: request.by.clone(), progress, digests: request.digests.clone() };
        let _order = self.0.sign_ins.changing.lock().await;
        self.replace_flow(&self.slot(&request.scope), Some(flow.clone()));
        tokio::spawn(self.clone().follow(flow, request, client_id, code));
        Ok(sign_in)
    }

    fn replace_flow(&self, slot: &ConnectionSlot, new: Option<Flow>) {
        let mut flows = self.0.sign_ins.flows.lock();
        flows.remove(slot).inspect(|old| old.end((SignInStatus::Cancelled, None)));
        flows.extend(new.map(|flow| (slot.clone(), flow)));
    }

    async fn follow(self, flow: Flow, request: Connect, client_id: String, code: DeviceCode) {
        let outcome = tokio::select! {
            () = flow.ended() => return,
            outcome = self.poll(&client_id, &code) => outcome,
        };
        let _order = self.0.sign_ins.changing.lock().await;
        let (grant, issued_at, holder) = match outcome {
            Ok(granted) if flow.is_pending() => granted,
            Ok(_) => return,
            Err(ending) => return flow.end(ending),
        };
        let managed = self.draft(flow.progress.borrow().id.clone(), &request, CredentialKind::Oauth, holder);
        let token = grant.refresh_token.as_ref().map(|token| self.seal(&managed, token));
        managed.state.send_modify(|state| {
            (state.record.issued_at, state.record.expires_at) = (issued_at, grant.expiry(issued_at));
            state.record.refresh = token.is_some().then_some(RefreshGrant { client_id, token, undelivered: None });
        });
        match self.install(managed, grant.access_token, &request.by).await {
            Ok(sign_in) => drop(flow.progress.send_replace(sign_in)),
            Err(problem) => flow.end((SignInStatus::Failed, Some(problem))),
        }
    }

    /// Asks until the person has answered and GitHub has said who they are, or the code's time is up.
    async fn poll(&self, client_id: &str, code: &DeviceCode) -> Result<(Grant, Timestamp, Holder), Ending> {
        let ending = |status, why: &str| (status, Some(Code::GithubSignInFailed.because(why)));
        let expired = || ending(SignInStatus::Expired, "the code expired before the sign-in was complete");
        let deadline = Instant::now() + Duration::from_secs(code.expires_in.into());
        let mut interval = code.interval.unwrap_or(USUAL_INTERVAL);
        let rest = async |interval: u32, after: Option<Fault>| {
            let asked = match after {
                None | Some(Fault::Transport(_)) => Duration::ZERO,
                Some(Fault::RateLimited { wait }) => wait,
                Some(fault) => return Err((SignInStatus::Failed, Some(fault.into()))),
            };
            // A little slower than asked, since GitHub's clock is not ours.
            let pause = Duration::from_millis(u64::from(interval.max(1)) * 1100).max(asked);
            tokio::time::timeout_at(deadline, tokio::time::sleep(pause)).await.map_err(|_| expired())
        };
        let mut fault = None;
        let (grant, issued_at) = loop {
            rest(interval, fault.take()).await?;
            let asked_at = self.now();
            match self.api().redeem(client_id, &code.device_code).await {
                Ok(Answer::Given(grant)) => break (grant, asked_at),
                Ok(Answer::Refusal { error, interval: stated }) => match &*error {
                    "authorization_pending" => {}
                    "slow_down" => interval = stated.unwrap_or(interval.saturating_add(SLOW_DOWN)),
                    "expired_token" | "token_expired" => return Err(expired()),
                    "access_denied" => return Err(ending(SignInStatus::Denied, "the sign-in was denied at GitHub")),
                    _ => return Err(ending(SignInStatus::Failed, &format!("GitHub answered {error:.60}"))),
                },
                Err(other) => fault = Some(other),
            }
        };
        loop {
            match self.api().holder(&super::dotcom(grant.access_token.clone())).await {
                Ok(holder) => return Ok((grant, issued_at, holder)),
                Err(fault) => rest(interval, Some(fault)).await?,
            }
        }
    }

    fn draft(&self, id: ConnectionId, request: &Connect, kind: CredentialKind, holder: Holder) -> Arc<Managed> {
        let record = GithubConnection {
            id,
            slot: self.slot(&request.scope),
            kind,
            account: holder.account,
            scopes: holder.scopes,
            version: 0,
            issued_at: self.now(),
            expires_at: holder.expires_at,
            refresh: None,
            lost: None,
            request: request.digests.clone(),
        };
        self.manage(record, Ok(()))
    }

    /// The profile comes first: after a crash, one without a record is merely retired.
    async fn install(&self, managed: Arc<Managed>, token: Secret, by: &UserId) -> Result<SignIn> {
        managed.mask(&token, &self.0.setup.secrets);
        let (record, folder, by) = (managed.record(), managed.folder.clone(), by.clone());
        let (sign_in, slot, login) = (success(&record), record.slot.clone(), record.account.login.clone());
        off_thread(move || profile::write(&folder, &login, &token)).await?;
        self.commit(move |tx| connections::put(tx, &record, &by)).await?;
        self.select(slot, Some(managed));
        Ok(sign_in)
    }
}

fn bare(id: ConnectionId, status: SignInStatus) -> SignIn {
    SignIn { id, status, user_code: None, verification_uri: None, login: None, error: None }
}

fn success(record: &GithubConnection) -> SignIn {
    SignIn { login: Some(record.account.login.clone()), ..bare(record.id.clone(), SignInStatus::Connected) }
}
