//! Drives the turn's state machine with arbitrary steps.

use proptest::prelude::*;

use super::*;
use crate::records::{Ending, NewTurn, TokenId, TurnMode, TurnStatus};
use crate::store::{Tx, Writer, events, sessions};

#[derive(Clone, Copy, Debug)]
enum Step {
    Submit(TurnMode),
    Claim,
    Join,
    Cancel(usize),
    Finish,
}

fn step() -> impl Strategy<Value = Step> {
    let mode = prop_oneof![Just(TurnMode::Followup), Just(TurnMode::Steer), Just(TurnMode::Interrupt)];
    prop_oneof![3 => mode.prop_map(Step::Submit), 2 => Just(Step::Claim), 1 => Just(Step::Join), 1 => (0..9_usize).prop_map(Step::Cancel), 1 => Just(Step::Finish)]
}

fn take(tx: &mut Tx, session: &SessionId, step: Step) -> Result<Vec<Turn>> {
    let before = list(tx, session, Paging::default())?.items;
    match (step, running(tx, session)?) {
        (Step::Submit(mode), _) => {
            let request = NewTurn { mode, ..NewTurn::default() };
            accept(
                tx,
                &Submission {
                    session: session.clone(),
                    sender: crate::access::Caller::owner(),
                    settings: Default::default(),
                    kind: crate::records::TurnKind::Prompt,
                    request,
                    model: "m".into(),
                    idempotency: None,
                    traceparent: None,
                },
                100,
            )?;
        }
        (Step::Claim, _) => drop(claim(tx, session, true, &Default::default())?),
        (Step::Join, Some(host)) => drop(join_steers(tx, &host)?),
        (Step::Cancel(index), _) => drop(abort(tx, session, before.get(index).map(|turn| &turn.id))?),
        (Step::Finish, Some(host)) => finish(tx, session, &host.id, &Ending::Completed.into())?,
        (_, None) => {}
    }
    let after = list(tx, session, Paging::default())?.items;
    assert!(
        before.iter().zip(&after).all(|(before, after)| !before.status.is_final() || before.status == after.status)
    );
    assert!(
        after.iter().filter(|turn| turn.status == TurnStatus::Running && turn.joined_turn_id.is_none()).count() <= 1
    );
    Ok(after)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::seeded() })]
    #[test]
    fn one_turn_runs_at_a_time_and_each_ends_exactly_once(steps in prop::collection::vec(step(), 1..24)) {
        let (mut writer, _folder) = Writer::scratch();
        let (turns, events) = writer.write(move |tx| {
            let session = sessions::for_tests(tx)?;
            let drain = [Step::Claim, Step::Finish].repeat(steps.len());
            let mut turns = Vec::new();
            for step in steps.into_iter().chain(drain) {
                turns = take(tx, &session, step)?;
            }
            Ok((turns, events::after(tx, &session, 0)?))
        }).unwrap();

        assert!(events.iter().map(|event| event.seq).eq(1..=events.len() as i64));
        for turn in &turns {
            let own = format!("{{\"turnId\":\"{}\"", turn.id);
            assert_eq!(events.iter().filter(|event| event.kind == "turn.finished" && event.data.starts_with(&own)).count(), 1);
        }
        let followups = turns.iter().filter(|turn| turn.mode == TurnMode::Followup && turn.started_at.is_some());
        assert!(followups.map(|turn| events.iter().position(|event| event.data.contains(turn.id.as_str()))).is_sorted());
    }
}

#[test]
fn a_person_never_steers_a_turn_that_a_webhook_began_for_them() {
    let (mut writer, _folder) = Writer::scratch();
    let turns = writer.write(|tx| {
        let session = sessions::for_tests(tx)?;
        take(tx, &session, Step::Submit(TurnMode::Followup))?;
        tx.run("UPDATE turns SET token_id = ?", [TokenId::relayed(&"owner".into())])?;
        take(tx, &session, Step::Claim)?;
        take(tx, &session, Step::Submit(TurnMode::Steer))?;
        take(tx, &session, Step::Join)
    });
    assert_eq!(turns.unwrap()[1].status, TurnStatus::Queued);
}
