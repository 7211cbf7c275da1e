//! The argument through which a handler declares its scope and gets its caller.

use std::future::{Ready, ready};
use std::marker::PhantomData;

use actix_web::dev::Payload;
use actix_web::{FromRequest, HttpMessage, HttpRequest};

use super::App;
use crate::access::{Caller, Scope, Writable};
use crate::error::{Problem, Result};
use crate::records::{Session, SessionId};
use crate::store::{sessions, turns};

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

    needs!(See => SessionsRead, Read => Read, Write => SessionsWrite, WriteAnywhere => Write, Approve => Approvals, Monitor => Metrics, Administer => Admin);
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
            caller_of(request)
                .and_then(|caller| caller.require(N::SCOPE).map(|()| Self { caller, _scope: PhantomData })),
        )
    }
}

/// A caller with any role at all.
pub struct SignedIn(pub Caller);

impl FromRequest for SignedIn {
    type Error = Problem;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(caller_of(request).map(Self))
    }
}

fn caller_of(request: &HttpRequest) -> Result<Caller> {
    request.extensions().get::<Result<Caller>>().expect("every request is authenticated first").clone()
}

impl<N: Needs> Allowed<N> {
    /// The session, if the caller may see it.
    pub async fn session(&self, app: &App, id: &SessionId) -> Result<Session> {
        let (id, viewer) = (id.clone(), self.caller.limited_to());
        app.core.db.read(move |connection| sessions::get_visible(connection, &id, viewer.as_ref())).await
    }
}

impl Allowed<to::Write> {
    /// For work on the conversation so far, which must go to the model that has it and to no other provider.
    pub async fn conversation(&self, app: &App, id: &SessionId) -> Result<Writable> {
        let (mut target, id) = (self.writable(app, id).await?, id.clone());
        let last = app.core.db.read(move |connection| turns::last_model(connection, &id)).await?;
        if let Some((model, settings)) = last {
            (target.session.model, target.follows) = (Some(model), Some(settings));
        }
        Ok(target)
    }

    pub async fn writable(&self, app: &App, id: &SessionId) -> Result<Writable> {
        self.caller.write_in(self.session(app, id).await?)
    }
}
