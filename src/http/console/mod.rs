//! The web console: static pages over the REST API, and the few calls that only a browser needs.
//!
//! Those calls are under `/console/api`. They are no part of the public API, and change nothing but who is signed in.

mod assets;
mod history;
mod markdown;
pub(super) mod pass;
mod sign_in;
mod views;

use actix_web::http::header::CACHE_CONTROL;
use actix_web::middleware::DefaultHeaders;
use actix_web::web::{self, ServiceConfig};

pub fn routes(config: &mut ServiceConfig) {
    let calls = web::scope("/console/api").wrap(DefaultHeaders::new().add((CACHE_CONTROL, "no-store")));
    config.service(calls.configure(sign_in::routes).configure(views::routes).configure(history::routes));
    config.configure(assets::routes);
}
