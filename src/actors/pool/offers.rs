//! Asks every provider for its models, all at once. Asking the subscription takes a process, but no seat.

use std::time::Duration;

use actix::fut::wrap_future;
use actix::prelude::*;
use futures_util::future::{OptionFuture, join, join_all};

use super::ClientPool;
use crate::actors::credentials;
use crate::config::COPILOT;
use crate::copilot::offers;
use crate::copilot::process::ProcessSpec;
use crate::error::{Code, Problem, Result};
use crate::messages::pool::ListOffers;
use crate::records::{OfferedModel, ProviderOffer, TurnSettings};

const PATIENCE: Duration = Duration::from_secs(10);

impl Handler<ListOffers> for ClientPool {
    type Result = ResponseActFuture<Self, Result<Vec<ProviderOffer>>>;

    fn handle(&mut self, ListOffers { agent }: ListOffers, _: &mut Context<Self>) -> Self::Result {
        let core = self.core.clone();
        let process = async move {
            let config = core.config();
            let (agent, settings) = (config.agents.get(&agent)?, TurnSettings::default());
            let is_on = config.models.choose(&format!("{COPILOT}/auto")).is_ok();
            Ok(OptionFuture::from(is_on.then(|| credentials::subscribed(&core, agent, &settings))).await)
        };
        Box::pin(process.into_actor(self).then(|process: Result<Option<_>>, pool, context| {
            let subscription = process.map(|process| process.map(|process| pool.ask_subscription(process, context)));
            let core = pool.core.clone();
            wrap_future(async move {
                let subscription = OptionFuture::from(subscription?.map(|models| offer(COPILOT, models)));
                let config = core.config();
                let custom = config.models.providers.iter();
                let custom = custom.map(|(id, provider)| offer(id, offers::of_provider(&core.client, id, provider)));
                let (subscription, custom) = join(subscription, join_all(custom)).await;
                let mut offers: Vec<_> = subscription.into_iter().chain(custom).collect();
                for error in offers.iter_mut().flat_map(|offer| &mut offer.error) {
                    error.detail = core.secrets.mask(std::mem::take(&mut error.detail));
                }
                Ok::<_, Problem>(offers)
            })
        }))
    }
}

impl ClientPool {
    fn ask_subscription(
        &mut self,
        process: Result<ProcessSpec>,
        context: &mut Context<Self>,
    ) -> impl Future<Output = Result<Vec<OfferedModel>>> + use<> {
        let found = process.and_then(|process| {
            let serving = self.roster.borrow().members.iter().find(|member| member.serves(&process)).cloned();
            let member = serving.or_else(|| self.find_room(&process, context));
            let member = member.ok_or_else(|| Code::Overloaded.because("the pool of runtime processes is full"))?;
            Ok((member.begin_use(), member))
        });
        async move {
            let (_in_use, member) = found?;
            offers::of_subscription(&*member.connection().await?, &member.spec.auth).await
        }
    }
}

async fn offer(id: &str, models: impl Future<Output = Result<Vec<OfferedModel>>>) -> ProviderOffer {
    let silent = |_| Err(Code::ProviderUnreachable.because(format!("{id} listed no models in {PATIENCE:?}")));
    ProviderOffer::new(id, tokio::time::timeout(PATIENCE, models).await.unwrap_or_else(silent))
}
