//! The console's files, which are part of the binary, and the policy under which a browser runs them.

use actix_web::http::StatusCode;
use actix_web::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, ETAG, IF_NONE_MATCH, REFERRER_POLICY};
use actix_web::web::{self, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};

use crate::error::{Code, Result};
use crate::secret::digest;

/// Only Hangar's own files run or load, and only the `markdown` policy can turn text into elements.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types markdown";

macro_rules! embed {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed!(
    "index.html" "console.css" "icon.svg" "main.js" "api.js" "dom.js" "icons.js" "words.js" "markdown.js" "previews.js"
    "sign-in.js" "start.js" "new-session.js" "sessions.js" "session.js" "timeline.js" "blocks.js" "composer.js"
    "waits.js" "changes.js" "publishing.js" "inbox.js" "github.js" "connecting.js" "actors.js"
);

pub fn routes(config: &mut ServiceConfig) {
    config.route("/", web::get().to(serve)).route("/console/{name}", web::get().to(serve));
}

async fn serve(request: HttpRequest) -> Result<HttpResponse> {
    let name = request.match_info().get("name").unwrap_or("index.html");
    let found = FILES.iter().find(|file| file.0 == name);
    let (_, content) = found.ok_or_else(|| Code::NotFound.because(format!("the console has no file {name}")))?;
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let version = format!("\"{}\"", &digest([content])[..16]);
    let is_cached = request.headers().get(IF_NONE_MATCH).is_some_and(|cached| *cached == version);
    Ok(HttpResponse::build(if is_cached { StatusCode::NOT_MODIFIED } else { StatusCode::OK })
        .content_type(content_type)
        .insert_header((ETAG, version))
        .insert_header((CACHE_CONTROL, "no-cache"))
        .insert_header((CONTENT_SECURITY_POLICY, POLICY))
        .insert_header((REFERRER_POLICY, "no-referrer"))
        .insert_header(("cross-origin-opener-policy", "same-origin"))
        .body(if is_cached { "" } else { content }))
}
