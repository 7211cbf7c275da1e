//! A session's part in publishing: it takes requests, from the API and from its turn's tool, and freezes between turns.

use actix::prelude::*;
use async_trait::async_trait;

use super::SessionActor;
use super::host::TurnHost;
use crate::access::{Caller, Scope};
use crate::error::{Code, Result};
use crate::messages::publisher::{EditPullRequest, InspectPullRequest, LandPullRequest, Publish};
use crate::messages::session::{RequestPublication, Wake};
use crate::messages::{Accepts, Ask};
use crate::publish::requests::{self, Origin};
use crate::records::{
    Inspection, Landing, LandingAction, NewPublication, Publication, PublicationId, PullRequestText, SessionId, Synced,
};
use crate::store::{publications, sessions};
use crate::tools::TurnContext;
use crate::tools::github_publish::{Offer, Publishing};
use crate::{checkouts, publish};

impl SessionActor {
    pub(super) async fn freeze(&self, publication: Publication) {
        publish::freeze(&self.services.core, publication).await;
        // If this is lost, the coordinator's sweep finds the publication.
        self.services.publisher.post(Publish(self.id.clone()), None).ok();
    }
}

impl Handler<RequestPublication> for SessionActor {
    type Result = ResponseActFuture<Self, Result<Publication>>;

    fn handle(&mut self, message: RequestPublication, _: &mut Context<Self>) -> Self::Result {
        let (core, RequestPublication { target, request, idempotency }) = (&self.services.core, message);
        let request =
            self.services.slots.admit().and_then(|()| requests::admit(core, target, request, Origin::Api(idempotency)));
        let stored = request.map(|request| core.db.write(|tx| publications::request(tx, request)));
        self.signals.wake.notify_one();
        self.answer(async { stored?.await })
    }
}

impl Handler<Wake> for SessionActor {
    type Result = Result<()>;

    fn handle(&mut self, _: Wake, _: &mut Context<Self>) -> Self::Result {
        self.signals.wake.notify_one();
        Ok(())
    }
}

impl TurnHost {
    fn sender(&self) -> Caller {
        self.context.sender.clone()
    }
}

#[async_trait(?Send)]
impl Publishing for TurnHost {
    async fn offer(&self) -> Offer {
        let TurnContext { session, sender, github, .. } = &self.context;
        let connected = requests::has_shared_account(github, session);
        let drafting = connected && requests::checkout_of(session).is_ok();
        let child_published = async || {
            let id = session.id.clone();
            self.services.core.db.read(move |connection| publications::any_below(connection, &id)).await == Ok(true)
        };
        Offer { drafting, landing: connected && sender.has(Scope::Write) && (drafting || child_published().await) }
    }

    async fn request(&self, request: NewPublication, follow_up: Option<String>) -> Result<Publication> {
        let (core, TurnContext { session, sender, turn_id, .. }) = (&self.services.core, &self.context);
        let origin = Origin::Tool { turn: turn_id.clone(), follow_up };
        let request = requests::admit(core, sender.write_in(session.clone())?, request, origin)?;
        self.context.rejoin_worker().await?;
        core.db.write(|tx| publications::request(tx, request)).await
    }

    async fn sync(&self) -> Result<Synced> {
        let TurnContext { github, state, session, worker, .. } = &self.context;
        let sync = checkouts::sync(github, state, session, std::future::ready(Ok(())));
        let Some(seat) = worker else { return sync.await };
        seat.rejoin().await?;
        seat.reconcile().await?;
        let synced = sync.await;
        seat.refresh().await.and(synced)
    }

    async fn published(&self, child: Option<SessionId>) -> Result<Publication> {
        let own = self.context.session.id.clone();
        let published = self.services.core.db.read(move |connection| {
            let session = child.unwrap_or_else(|| own.clone());
            if !sessions::is_within(connection, &session, &own)? {
                let hint = "Name a session that this conversation started.";
                return Err(Code::NotFound.because(format!("this session has no child {session}")).hint(hint));
            }
            let hint = "A publication runs after its turn, so look again in a later turn or a `followUp`.";
            let none = || Code::LandingRefused.because("the session has published no pull request").hint(hint);
            publications::last_shared(connection, &session)?.ok_or_else(none)
        });
        published.await
    }

    async fn edit(&self, publication: PublicationId, text: PullRequestText) -> Result<()> {
        self.services.publisher.ask(EditPullRequest { caller: self.sender(), publication, text }).await
    }

    async fn inspect(&self, publication: PublicationId) -> Result<Inspection> {
        self.services.publisher.ask(InspectPullRequest { caller: self.sender(), publication }).await
    }

    async fn land(&self, publication: PublicationId, action: LandingAction, how: Landing) -> Result<Inspection> {
        self.services.publisher.ask(LandPullRequest { caller: self.sender(), publication, action, how }).await
    }
}
