//! Signing a browser in, with a token or a one-time link, and signing it out.

use actix_web::web::{self, Json, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::pass::{self, BrowserPass};
use crate::access::Caller;
use crate::error::{Code, Result};
use crate::http::auth::SignedIn;
use crate::http::{App, Hangar};
use crate::secret::{Secret, digest};
use crate::store::{Tx, audit, passes, users};

const LINK_LIFE: SignedDuration = SignedDuration::from_mins(10);

pub fn routes(config: &mut ServiceConfig) {
    config.route("/links", web::post().to(make_link)).route("/links/redeem", web::post().to(redeem_link));
    config.route("/sign-in", web::post().to(sign_in)).route("/sign-out", web::post().to(sign_out));
}

/// A browser that could make its own passes would never expire.
fn require_token(request: &HttpRequest) -> Result<()> {
    match BrowserPass::of(request).is_none() {
        true => Ok(()),
        false => Err(Code::Unauthorized.because("signing in takes a token, not another sign-in")),
    }
}

fn link_digest(app: &App, code: &[u8]) -> String {
    digest([b"link", code, app.owner.0.expose().as_bytes()])
}

/// The code is in the fragment, which a browser sends to no server, proxy or log.
async fn make_link(SignedIn(caller): SignedIn, app: Hangar, request: HttpRequest) -> Result<Json<Value>> {
    require_token(&request)?;
    let code = Secret::generate("");
    let digest = link_digest(&app, code.expose().as_bytes());
    app.core.db.write(move |tx| passes::add(tx, &digest, caller.token.as_ref(), LINK_LIFE)).await?;
    let base = app.core.config().gateway.public_url.as_ref().map(|url| url.as_str().to_owned());
    Ok(Json(json!({ "base": base, "path": format!("/#/sign-in/{}", code.expose()), "minutes": LINK_LIFE.as_mins() })))
}

async fn redeem_link(app: Hangar, request: HttpRequest) -> Result<HttpResponse> {
    let spent = || {
        Code::Unauthorized.because("this link has been used, or has expired").hint("`hangar console` prints a new one.")
    };
    let code = request.headers().get("x-hangar-link").ok_or_else(spent)?;
    let (link, config) = (link_digest(&app, code.as_bytes()), app.core.config());
    // A stranger's guess is turned away without troubling the writer.
    let guess = link.clone();
    app.core.db.read(move |connection| passes::find(connection, &guess)).await?.ok_or_else(spent)?;
    admit(&app, &request, move |tx| {
        let link = passes::take(tx, &link)?.ok_or_else(spent)?;
        users::caller(tx, link.token.as_ref(), &config.gateway.roles)
    })
    .await
}

async fn sign_in(SignedIn(caller): SignedIn, app: Hangar, request: HttpRequest) -> Result<HttpResponse> {
    require_token(&request)?;
    admit(&app, &request, |_| Ok(caller)).await
}

async fn admit(
    app: &App,
    request: &HttpRequest,
    identify: impl FnOnce(&mut Tx) -> Result<Caller> + Send + 'static,
) -> Result<HttpResponse> {
    let pass = BrowserPass::generate();
    let digest = pass.digest(&app.owner);
    let stored = app.core.db.write(move |tx| {
        let caller = identify(tx)?;
        passes::add(tx, &digest, caller.token.as_ref(), pass::LIFE)?;
        audit::record(tx, &caller.id, "console.signed_in", &json!({ "tokenId": caller.token }))
    });
    stored.await?;
    Ok(HttpResponse::Ok().cookie(pass.cookie(request)).json(json!({ "key": pass.key.expose() })))
}

async fn sign_out(SignedIn(caller): SignedIn, app: Hangar, request: HttpRequest) -> Result<HttpResponse> {
    let pass = BrowserPass::of(&request).ok_or_else(|| Code::InvalidRequest.because("only a browser signs out"))?;
    let (digest, mut cookie) = (pass.digest(&app.owner), pass.cookie(&request));
    let ended = app.core.db.write(move |tx| {
        passes::take(tx, &digest)?;
        audit::record(tx, &caller.id, "console.signed_out", &json!({ "tokenId": caller.token }))
    });
    ended.await?;
    cookie.make_removal();
    Ok(HttpResponse::NoContent().cookie(cookie).finish())
}
