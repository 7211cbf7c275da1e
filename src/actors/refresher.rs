//! The TokenRefresher: keeps GitHub tokens fresh, and each agent's identity prepared.
//!
//! It only keeps time. A refresh runs outside it, so that a restart of this actor cannot lose GitHub's reply.

use std::time::Duration;

use actix::prelude::*;

use super::supervisor::Child;
use crate::github::Github;

/// A check can run `gh` and load the CA bundle, which must not compete with the start.
const FIRST_CHECK: Duration = Duration::from_secs(1);
const BETWEEN_CHECKS: Duration = Duration::from_secs(120);

pub struct TokenRefresher(pub Github);

async fn keep_fresh(github: Github) {
    loop {
        github.refresh_and_rest().await;
    }
}

async fn keep_prepared(github: Github) {
    let mut pause = FIRST_CHECK;
    loop {
        tokio::time::timeout(pause, github.selection_changed()).await.ok();
        github.prepare().await;
        pause = BETWEEN_CHECKS;
    }
}

impl Actor for TokenRefresher {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(keep_fresh(self.0.clone()).into_actor(self));
        context.spawn(keep_prepared(self.0.clone()).into_actor(self));
    }
}

impl Child for TokenRefresher {
    const NAME: &'static str = "TokenRefresher";
}
