//! What a browser holds in place of a token: an HttpOnly cookie, and a key that the page sends in a header.
//!
//! Neither is any use alone. Another site can make the browser send the cookie, but cannot add the key. And a browser
//! gives cookies to every port of a host, where a server that an agent wrote may be listening, but keeps the key for
//! this origin.

use actix_web::HttpRequest;
use actix_web::cookie::{Cookie, SameSite, time};
use actix_web::http::header::ORIGIN;
use jiff::{SignedDuration, Timestamp};

use crate::access::{Caller, OwnerToken};
use crate::error::{Code, Result};
use crate::http::App;
use crate::secret::{Secret, digest};
use crate::store::{passes, users};

const KEY_HEADER: &str = "x-hangar-key";
pub const LIFE: SignedDuration = SignedDuration::from_hours(14 * 24);

pub struct BrowserPass {
    cookie: Secret,
    pub key: Secret,
}

impl BrowserPass {
    pub fn generate() -> Self {
        Self { cookie: Secret::generate(""), key: Secret::generate("") }
    }

    pub fn of(request: &HttpRequest) -> Option<Self> {
        let key = Secret::new(request.headers().get(KEY_HEADER)?.to_str().ok()?);
        // `HttpRequest::cookie` finds nothing once any program on this host has set a cookie that it cannot parse.
        let lines = request.headers().get_all("cookie").map(|line| String::from_utf8_lossy(line.as_bytes()));
        let (pairs, prefix) = (lines.collect::<Vec<_>>().join(";"), format!("{}=", cookie_name(&key)));
        let cookie = pairs.split(';').find_map(|pair| pair.trim().strip_prefix(&prefix))?;
        Some(Self { cookie: Secret::new(cookie), key })
    }

    /// The owner's token is part of it, so changing that signs every browser out.
    pub fn digest(&self, owner: &OwnerToken) -> String {
        digest(["browser", self.cookie.expose(), self.key.expose(), owner.0.expose()])
    }

    pub fn cookie(&self, request: &HttpRequest) -> Cookie<'static> {
        let over_tls = request.headers().get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"));
        Cookie::build(cookie_name(&self.key), self.cookie.expose().to_owned())
            .path("/")
            .http_only(true)
            .same_site(SameSite::Strict)
            .secure(over_tls)
            .max_age(time::Duration::seconds(LIFE.as_secs()))
            .finish()
    }
}

/// Two Hangars on one host share a browser's cookies, and must not replace each other's.
fn cookie_name(key: &Secret) -> String {
    format!("hangar_{}", &key.fingerprint()[..8])
}

/// Whom the pass with this digest stands for, and until when.
pub async fn holder(app: &App, digest: String) -> Result<(Caller, Timestamp)> {
    let config = app.core.config();
    let found = app.core.db.read(move |connection| {
        let ended = || Code::Unauthorized.because("this browser's sign-in has ended").hint("Sign in again.");
        let pass = passes::find(connection, &digest)?.ok_or_else(ended)?;
        Ok((users::caller(connection, pass.token.as_ref(), &config.gateway.roles)?, pass.expires_at))
    });
    found.await
}
