//! The argument through which a handler declares its scope and gets its caller.

use std::future::{Ready, ready};
use std::marker::PhantomData;

use actix_web::dev::Payload;
use actix_web::http::header::AUTHORIZATION;
use actix_web::{FromRequest, HttpRequest};

use super::{App, Hangar};
use crate::access::{Caller, Scope, Writable};
use crate::error::{Code, Problem, Result};
use crate::records::{Session, SessionId};
use crate::secret::Secret;
use crate::store::sessions;

pub trait Needs {
    const SCOPE: Scope;
}

/// A type for each scope.
pub mod to {
    macro_rules! needs {
        ($($name:ident => $scope:ident),*) => {$(
            pub struct $name;

            impl super::Needs for $name {
                const SCOPE: super::Scope = super::Scope::$scope;
            }
        )*};
    }

    needs!(Read => Read, Write => SessionsWrite, Approve => Approvals, Monitor => Metrics, Administer => Admin);
}

/// A caller who has the scope.
pub struct Allowed<N: Needs> {
    pub caller: Caller,
    _scope: PhantomData<N>,
}

impl<N: Needs> FromRequest for Allowed<N> {
    type Error = Problem;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(
            authenticate(request)
                .and_then(|caller| caller.require(N::SCOPE).map(|()| Self { caller, _scope: PhantomData })),
        )
    }
}

fn authenticate(request: &HttpRequest) -> Result<Caller> {
    let app = request.app_data::<Hangar>().expect("the server registers the app");
    let credentials = request.headers().get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_once(' '));
    let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Err(Code::Unauthorized.because("the request has no bearer token"));
    };
    match app.owner.matches(&Secret::new(token.trim())) {
        true => Ok(Caller::owner()),
        false => Err(Code::Unauthorized.because("the bearer token is not valid")),
    }
}

impl<N: Needs> Allowed<N> {
    /// The session, if the caller may see it.
    pub async fn session(&self, app: &App, id: &SessionId) -> Result<Session> {
        let id = id.clone();
        app.core.db.read(move |connection| sessions::get(connection, &id)).await
    }
}

impl Allowed<to::Write> {
    pub async fn writable(&self, app: &App, id: &SessionId) -> Result<Writable> {
        self.caller.write_in(self.session(app, id).await?)
    }
}
