//! What the provider proxy alone adds: the bare runtime through it, against the bare runtime direct.

use hangar::config::{Api, Provider};
use hangar::copilot::proxy::Proxy;
use hangar::net::GuardedClient;
use hangar::secret::Secret;

use super::warm_turn::WarmTurns;
use crate::floor::Floor;
use crate::report::{Row, Target};
use crate::rig::{Rig, alternate};

pub async fn run(rig: &Rig) -> Vec<Row> {
    let mut provider = Provider::new(rig.model_url().parse().unwrap(), Api::OpenaiCompletions);
    provider.api_key = Some(Secret::generate("sk-"));
    provider.request.allow_private_network = true;
    let (proxy, server) = Proxy::bind(GuardedClient::default()).unwrap();
    let handle = server.handle();
    tokio::spawn(server);
    let route = proxy.open(Secret::generate(""), "fake", &provider.into());
    let (direct, proxied) = (rig.floor().await, Floor::start(&route.url, &rig.hangar_request).await);

    let (floor, hangar) = alternate(20, WarmTurns, &direct, &proxied).await;

    direct.stop().await;
    proxied.stop().await;
    handle.stop(false).await;
    let target = Some(Target::RatioAtMost(1.1));
    vec![Row { measure: "Warm turn through the proxy alone, median (ms)", floor: Some(floor), hangar, target }]
}
