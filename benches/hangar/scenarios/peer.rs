//! Hangar against the peer, both through the same OpenAI-compatible calls.

use super::memory::tree_pss;
use super::throughput::Crowd;
use super::warm_turn::WarmTurns;
use crate::history::Seeded;
use crate::model::{Model, Reply};
use crate::peer::{self, Peer};
use crate::report::{Row, Target};
use crate::rig::{ANSWER, Rig, Side, alternate, median};

const STARTS: usize = 3;

pub async fn run(rig: &Rig) -> Vec<Row> {
    let Some(script) = peer::installed() else {
        eprintln!("the peer is left out: `scripts/bench` runs it");
        return Vec::new();
    };
    let row = |measure, (peer, hangar), target| Row { measure, floor: Some(peer), hangar, target: Some(target) };

    let recorder = Model::start(|_| Reply::text(ANSWER));
    let mut peer = Peer::start(&script, &recorder.base_url()).await;
    peer.chat.turn(&peer.chat.session().await).await;
    let request_bytes = recorder.requests().iter().map(|request| request.body.len()).max().unwrap();
    let request = (request_bytes as f64 / 1e3, rig.hangar_request.body.len() as f64 / 1e3);

    // Its first start also creates its state and compiles its code, so only restarts count.
    let (mut hangar, mut large) = (rig.hangar().await, Seeded::large(rig).await.hangar);
    let (mut of_peer, mut of_hangar, mut of_large) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..STARTS {
        let stopped = peer.stop().await;
        hangar = hangar.restart().await;
        large = large.restart().await;
        peer = Peer::start_in(stopped, &script, &rig.model_url()).await;
        for (samples, startup) in
            [(&mut of_peer, peer.startup), (&mut of_hangar, hangar.startup), (&mut of_large, large.startup)]
        {
            samples.push(startup.as_secs_f64() * 1e3);
        }
    }
    large.stop().await;
    let [of_peer, of_hangar, of_large] = [of_peer, of_hangar, of_large].map(median);

    let chat = hangar.chat();
    peer.chat.turn(&peer.chat.session().await).await;
    chat.turn(&chat.session().await).await;
    let memory = (tree_pss(peer.pid()), tree_pss(hangar.pid()));
    let warm = alternate(5, WarmTurns, &peer.chat, &chat).await;
    let rate = alternate(3, Crowd { turns: 8 }, &peer.chat, &chat).await;
    peer.stop().await;
    hangar.stop().await;
    vec![
        row("Warm turn, median (ms)", warm, Target::TimesLess(15.0)),
        row("Turns a second, 16 sessions", rate, Target::RatioAtLeast(25.0)),
        row("Start to ready (ms)", (of_peer, of_hangar), Target::TimesLess(50.0)),
        row("Start, Hangar with 100,000 sessions (ms)", (of_peer, of_large), Target::TimesLess(50.0)),
        row("Memory after one turn, PSS (MiB)", memory, Target::TimesLess(8.0)),
        row("First model request (KB)", request, Target::TimesLess(3.0)),
    ]
}
