//! The device flow and the refreshing of tokens, whose errors come with status 200.

use std::time::Duration;

use actix_web::HttpResponse;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{GitHub, Request, World};

/// The one app that is registered.
pub const CLIENT_ID: &str = "Ov23liHangarTests";
const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";

pub struct OAuth {
    flows: Vec<Flow>,
    interval: Duration,
    code_life: Duration,
    /// Of an access token and of its refresh token.
    token_lives: Option<(Duration, Duration)>,
}

impl Default for OAuth {
    fn default() -> Self {
        let [interval, code_life, access, refresh] = [1, 900, 28_800, 15_897_600].map(Duration::from_secs);
        Self { flows: vec![], interval, code_life, token_lives: Some((access, refresh)) }
    }
}

struct Flow {
    device_code: String,
    user_code: String,
    scopes: Vec<String>,
    expires: Timestamp,
    interval: Duration,
    next_poll: Timestamp,
    decision: Decision,
}

#[derive(Clone)]
enum Decision {
    Pending,
    Approved(String),
    Denied,
    Spent,
}

pub fn is_poll(request: &Request) -> bool {
    request.parameter("grant_type").as_deref() == Some(DEVICE_GRANT)
}

pub fn is_refresh(request: &Request) -> bool {
    request.parameter("grant_type").as_deref() == Some("refresh_token")
}

impl World {
    pub fn begin_device_flow(&mut self, request: &Request) -> HttpResponse {
        for_the_app(request, || {
            let OAuth { interval, code_life, .. } = self.oauth;
            let scopes = request.parameter("scope").unwrap_or_default();
            let flow = Flow {
                device_code: format!("{:040x}", uuid::Uuid::new_v4().as_u128()),
                user_code: format!("WDJB-{:04}", self.oauth.flows.len()),
                scopes: scopes.split_whitespace().map(Into::into).collect(),
                expires: self.now() + code_life,
                interval,
                next_poll: self.now(),
                decision: Decision::Pending,
            };
            let flow = self.oauth.flows.push_mut(flow);
            json!({
                "device_code": flow.device_code,
                "user_code": flow.user_code,
                "verification_uri": format!("{}/login/device", self.origin),
                "expires_in": code_life.as_secs(),
                "interval": interval.as_secs(),
            })
        })
    }

    pub fn grant_token(&mut self, request: &Request) -> HttpResponse {
        let parameter = |name| request.parameter(name).unwrap_or_default();
        for_the_app(request, || match parameter("grant_type").as_str() {
            DEVICE_GRANT => self.poll(&parameter("device_code")),
            "refresh_token" => self.refresh(&parameter("refresh_token")),
            _ => refusal("unsupported_grant_type"),
        })
    }

    fn poll(&mut self, device_code: &str) -> Value {
        let now = self.now();
        let Some(flow) = self.oauth.flows.iter_mut().find(|flow| flow.device_code == device_code) else {
            return refusal("incorrect_device_code");
        };
        if now >= flow.expires {
            return refusal("expired_token");
        }
        if now < flow.next_poll {
            flow.interval += Duration::from_secs(5);
            flow.next_poll = now + flow.interval;
            return json!({ "error": "slow_down", "interval": flow.interval.as_secs() });
        }
        flow.next_poll = now + flow.interval;
        match flow.decision.clone() {
            Decision::Pending => refusal("authorization_pending"),
            Decision::Denied => refusal("access_denied"),
            Decision::Spent => refusal("incorrect_device_code"),
            Decision::Approved(login) => {
                flow.decision = Decision::Spent;
                // An OAuth app's tokens expire only if it asks, with something that is not kept as a scope.
                let (offline, scopes): (Vec<_>, Vec<_>) =
                    flow.scopes.iter().cloned().partition(|scope| scope == "offline_access");
                self.issue_pair(&login, &scopes, self.oauth.token_lives.filter(|_| !offline.is_empty()))
            }
        }
    }

    fn refresh(&mut self, refresh_token: &str) -> Value {
        let Some(old) = self.live_token(refresh_token).filter(|token| token.refreshes.is_some()) else {
            return refusal("bad_refresh_token");
        };
        self.revoke(|token| token.value == old.value || Some(&token.value) == old.refreshes.as_ref());
        self.issue_pair(&old.login, &old.scopes, self.oauth.token_lives)
    }

    fn issue_pair(&mut self, login: &str, scopes: &[String], lives: Option<(Duration, Duration)>) -> Value {
        let access = self.issue_token("gho_", login, scopes, lives.map(|lives| lives.0)).value.clone();
        let mut reply = json!({ "access_token": access, "token_type": "bearer", "scope": scopes.join(",") });
        if let Some((access_life, refresh_life)) = lives {
            let refresh = self.issue_token("ghr_", login, scopes, Some(refresh_life));
            refresh.refreshes = Some(access);
            reply["refresh_token"] = json!(refresh.value);
            reply["expires_in"] = json!(access_life.as_secs());
            reply["refresh_token_expires_in"] = json!(refresh_life.as_secs());
        }
        reply
    }
}

fn refusal(code: &str) -> Value {
    json!({ "error": code, "error_description": code.replace('_', " ") })
}

/// Checks the client id, and answers as a form unless JSON was asked for.
fn for_the_app(request: &Request, answer: impl FnOnce() -> Value) -> HttpResponse {
    let is_known = request.parameter("client_id").as_deref() == Some(CLIENT_ID);
    let fields = if is_known { answer() } else { refusal("incorrect_client_credentials") };
    if request.header("accept").is_some_and(|accept| accept.contains("application/json")) {
        return HttpResponse::Ok().json(fields);
    }
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    for (name, value) in fields.as_object().unwrap() {
        form.append_pair(name, &value.as_str().map_or_else(|| value.to_string(), Into::into));
    }
    HttpResponse::Ok().content_type("application/x-www-form-urlencoded").body(form.finish())
}

impl GitHub {
    fn change_flow(&self, user_code: &str, change: impl FnOnce(&mut Flow)) {
        let mut world = self.world();
        change(world.oauth.flows.iter_mut().find(|flow| flow.user_code == user_code).expect("a known user code"));
    }

    pub fn approve(&self, user_code: &str, login: &str) {
        self.change_flow(user_code, |flow| flow.decision = Decision::Approved(login.into()));
    }

    pub fn deny(&self, user_code: &str) {
        self.change_flow(user_code, |flow| flow.decision = Decision::Denied);
    }

    pub fn expire_code(&self, user_code: &str) {
        self.change_flow(user_code, |flow| flow.expires = Timestamp::MIN);
    }

    /// Treats the next poll as too early.
    pub fn slow_down(&self, user_code: &str) {
        self.change_flow(user_code, |flow| flow.next_poll = Timestamp::MAX);
    }

    pub fn set_poll_interval(&self, seconds: u64) {
        self.world().oauth.interval = Duration::from_secs(seconds);
    }

    /// For pairs issued from now on.
    pub fn set_token_life(&self, seconds: u64) {
        self.world().oauth.token_lives.as_mut().expect("tokens expire").0 = Duration::from_secs(seconds);
    }

    pub fn set_refresh_token_life(&self, seconds: u64) {
        self.world().oauth.token_lives.as_mut().expect("tokens expire").1 = Duration::from_secs(seconds);
    }

    /// As an Enterprise server may.
    pub fn ignore_offline_access(&self) {
        self.world().oauth.token_lives = None;
    }
}
