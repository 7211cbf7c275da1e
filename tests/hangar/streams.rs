//! What a reader of a session's events sees: live, replayed, in a burst, and when it falls behind.

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use crate::support::model::reply::numbered;
use crate::support::{Event, Hangar, Reply, Site, TOKEN, deltas, in_time, stored_ids};

fn stored(events: &[Event]) -> Vec<&Event> {
    events.iter().filter(|event| event.id.is_some()).collect()
}

#[tokio::test]
async fn a_turn_streams_its_start_messages_deltas_and_end() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let mut stream = session.events().await;

    let turn = session.ask("stream 2").await;

    let events = stream.turns(1).await;
    let shape: Vec<_> = events.iter().map(|e| (&*e.name, e.id.is_some())).collect();
    assert_eq!(
        shape,
        [
            ("turn.started", true),
            ("message", true),
            ("message.delta", false),
            ("message.delta", false),
            ("message", true),
            ("turn.finished", true),
        ]
    );
    assert!(events.iter().all(|event| event.data["turnId"] == *turn.id));
    assert!(stored_ids(&events).is_sorted_by(|a, b| a < b));
    assert_eq!(events[4].data, session.transcript().await[1]);
    assert_eq!(events[5].data["text"], "[0][1]");
    assert_eq!(events[5].data["usage"], turn.json["usage"]);
}

#[tokio::test]
async fn twelve_sessions_stream_three_thousand_deltas_each_and_no_reader_misses_one() {
    let hangar = Hangar::start().await;
    let mut readers = Vec::new();
    for _ in 0..12 {
        let session = hangar.session().await;
        readers.push((session.events().await, session.events().await, session));
    }
    let expected = numbered(3000);

    join_all(readers.iter_mut().map(async |(first, second, session)| {
        let (answer, first, second) = tokio::join!(session.say("stream 3000"), first.turns(1), second.turns(1));
        assert!(answer == expected.concat(), "the answer differs");
        for events in [first, second] {
            let seen = deltas(&events);
            assert!(seen == expected, "a reader saw {} deltas", seen.len());
        }
    }))
    .await;
}

#[tokio::test]
async fn a_stream_with_no_cursor_starts_from_now() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    session.say("before").await;
    let mut stream = session.events().await;

    let after = session.ask("after").await;

    let events = stream.turns(1).await;
    assert!(events.iter().all(|event| event.data["turnId"] == *after.id), "{events:?}");
}

#[tokio::test]
async fn a_cursor_replays_exactly_what_came_after_it() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let mut stream = session.events().await;
    session.say("one").await;
    session.say("two").await;
    let live = stream.turns(2).await;
    let live = stored(&live);

    let all = session.events_after(0).await.turns(2).await;
    let later = session.events_after(live[1].id.unwrap()).await.turns(2).await;

    assert_eq!(Vec::from_iter(&all), live);
    assert_eq!(Vec::from_iter(&later), live[2..]);
}

#[tokio::test]
async fn readers_that_join_a_busy_session_see_no_gap_and_no_duplicate() {
    let hangar = Hangar::start().await;
    let session = hangar.session().await;
    let mut streams = Vec::new();
    for turn in 0..25 {
        session.submit(&format!("turn {turn}")).await;
        streams.push(session.events_after(0).await);
    }
    session.say("last").await;

    let truth = stored_ids(&session.events_after(0).await.turns(26).await);
    assert_eq!(truth.len(), 26 * 4);
    for mut stream in streams {
        assert_eq!(stored_ids(&stream.turns(26).await), truth);
    }
}

#[tokio::test]
async fn a_stalled_reader_is_dropped_and_holds_up_nobody() {
    // Each turn puts its text on the stream three times; together they outgrow the 4 MiB allowance
    // and the kernel's buffers.
    const TURNS: usize = 8;
    let pieces = || (0..64).map(|n| format!("{n:03} word ").repeat(1000));
    let hangar = Site::scripted(move |_| Reply::deltas(pieces())).serve().await;
    let session = hangar.session().await;
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let address = hangar.url().trim_start_matches("http://").to_owned();
    let mut stalled = socket.connect(address.parse().unwrap()).await.unwrap();
    let request = format!(
        "GET {} HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {TOKEN}\r\nConnection: close\r\n\r\n",
        session.path("/events")
    );
    stalled.write_all(request.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    stalled.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    let mut attentive = session.events().await;

    for _ in 0..TURNS {
        let (_, events) = tokio::join!(session.say("go"), attentive.turns(1));
        assert!(deltas(&events).concat() == pieces().collect::<String>());
    }

    let mut received = Vec::new();
    // A reset ends the stream as well as a close does.
    in_time("the stalled stream to end", stalled.read_to_end(&mut received)).await.ok();
    assert!(String::from_utf8_lossy(&received).matches("turn.finished").count() < TURNS);
    let replayed = session.events_after(0).await.turns(TURNS).await;
    assert_eq!(replayed.len(), TURNS * 4);
}
