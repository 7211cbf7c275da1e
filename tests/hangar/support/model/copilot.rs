//! The fake's side as Copilot's service: the account, its models, and the routing of `auto`.
//!
//! A token's end picks its account: `_revoked`, `_stranger` (unknown to Copilot) or `_unlicensed`. Any other is subscribed.

use actix_web::{HttpRequest, HttpResponse, web};
use serde_json::{Value, json};

use super::State;

/// The model that `auto` picks.
pub const ROUTED: &str = "gpt-test";

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .route("/copilot_internal/user", web::get().to(user))
        .route("/meta", web::get().to(meta))
        .route("/models", web::get().to(async |request| licensed(&request, models())))
        .route("/auto", web::post().to(route));
}

fn account(request: &HttpRequest) -> &str {
    let header = request.headers().get("authorization").and_then(|header| header.to_str().ok());
    header.and_then(|header| header.rsplit('_').next()).unwrap_or("revoked")
}

/// What the service answers to an account that may not use it.
pub(super) fn refusal(request: &HttpRequest) -> Option<HttpResponse> {
    match account(request) {
        "revoked" => Some(HttpResponse::Unauthorized().json(json!({ "message": "Bad credentials" }))),
        "stranger" | "unlicensed" => Some(HttpResponse::Forbidden().body("unauthorized: not licensed to use Copilot")),
        _ => None,
    }
}

fn licensed(request: &HttpRequest, body: Value) -> HttpResponse {
    refusal(request).unwrap_or_else(|| HttpResponse::Ok().json(body))
}

async fn user(state: web::Data<State>, request: HttpRequest) -> HttpResponse {
    let endpoints = json!({ "api": state.origin, "telemetry": state.origin });
    let user = json!({ "login": "octocat", "copilot_plan": "individual", "endpoints": endpoints });
    match account(&request) {
        "stranger" => HttpResponse::NotFound().json(json!({ "message": "Not Found" })),
        "unlicensed" => HttpResponse::Ok().json(user),
        _ => licensed(&request, user),
    }
}

fn model(id: &str, policy: &str) -> Value {
    json!({
        "id": id,
        "name": id.to_uppercase(),
        "model_picker_enabled": true,
        "policy": { "state": policy },
        "supported_endpoints": ["/chat/completions"],
        "capabilities": {
            "type": "chat",
            "family": id,
            "limits": { "max_context_window_tokens": 128_000, "max_prompt_tokens": 100_000, "max_output_tokens": 4096 },
            "supports": { "streaming": true, "tool_calls": true, "vision": true, "reasoning_effort": ["low", "medium", "high"] },
        },
    })
}

fn models() -> Value {
    json!({ "data": [model(ROUTED, "enabled"), model("gpt-barred", "disabled")] })
}

/// The runtime offers `auto` only where a tier is enabled.
async fn meta(request: HttpRequest) -> HttpResponse {
    let tier = json!({ "id": "balance", "display_name": "Balance", "description": "Balance", "type": "auto", "status": { "enabled": true } });
    licensed(&request, json!({ "models": models(), "auto": { "default_tier": "balance", "tiers": [tier] } }))
}

async fn route(request: HttpRequest, _prompt: web::Bytes) -> HttpResponse {
    let chosen = model(ROUTED, "enabled");
    licensed(&request, json!({ "session_token": "routed", "expires_at": 4_000_000_000_u64, "selected_model": chosen }))
}
