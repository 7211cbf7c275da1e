//! Notices a model that is going round in circles.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

const WINDOW: usize = 30;
const WARN_AT: usize = 10;
const BLOCK_AT: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Verdict {
    Fine,
    Warn,
    Block,
    EndTurn,
}

/// A call, whatever the order of its keys.
#[derive(Clone, Copy, PartialEq)]
pub struct Signature(u64);

impl Signature {
    pub fn of(tool: &str, arguments: &Value) -> Self {
        Self(hash((tool, arguments)))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The latest calls and their results, newest first.
#[derive(Default)]
pub struct History(VecDeque<(Signature, u64)>);

impl History {
    pub fn judge(&self, call: Signature) -> Verdict {
        // Until it runs, the call is taken to give what it gave last time.
        let calls: Vec<_> = [(call, self.last_result(call))].into_iter().chain(self.0.iter().copied()).collect();
        let signatures: Vec<_> = calls.iter().map(|call| call.0).collect();
        match repeats(&calls) {
            WINDOW.. => Verdict::EndTurn,
            BLOCK_AT.. => Verdict::Block,
            _ if repeats(&signatures) >= WARN_AT => Verdict::Warn,
            _ => Verdict::Fine,
        }
    }

    /// A call that was blocked has no result, and made no progress.
    pub fn record(&mut self, call: Signature, result: Option<&str>) {
        self.0.push_front((call, result.map_or_else(|| self.last_result(call), hash)));
        self.0.truncate(WINDOW - 1);
    }

    fn last_result(&self, call: Signature) -> u64 {
        self.0.iter().find(|earlier| earlier.0 == call).map_or(0, |earlier| earlier.1)
    }
}

/// How often the newest item occurs, or how long it has alternated with another.
fn repeats<T: PartialEq>(newest_first: &[T]) -> usize {
    let identical = newest_first.iter().filter(|item| **item == newest_first[0]).count();
    let alternating =
        newest_first.iter().enumerate().take_while(|(index, item)| **item == newest_first[index % 2]).count();
    identical.max(alternating)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The numbers of the first calls that are warned, blocked and end the turn.
    fn thresholds(calls: impl Iterator<Item = (usize, usize)>) -> [Option<usize>; 3] {
        let mut history = History::default();
        let judge = |(call, result): (usize, usize)| {
            let call = Signature::of("tool", &call.into());
            let verdict = history.judge(call);
            history.record(call, (verdict < Verdict::Block).then_some(&result.to_string()).map(String::as_str));
            verdict
        };
        let verdicts: Vec<_> = calls.map(judge).collect();
        [Verdict::Warn, Verdict::Block, Verdict::EndTurn]
            .map(|wanted| Some(verdicts.iter().position(|verdict| *verdict == wanted)? + 1))
    }

    #[test]
    fn identical_and_alternating_calls_are_warned_blocked_and_ended() {
        assert_eq!(thresholds((0..40).map(|_| (0, 0))), [Some(10), Some(20), Some(30)]);
        assert_eq!(thresholds((0..40).map(|n| (n % 2, n % 2))), [Some(10), Some(20), Some(30)]);
        assert_eq!(thresholds((0..40).map(|n| (n, 0))), [None; 3]);
    }

    #[test]
    fn the_order_of_keys_does_not_make_another_call() {
        let signature = |text| Signature::of("tool", &serde_json::from_str(text).unwrap());
        assert!(signature(r#"{"a":1,"b":2}"#) == signature(r#"{"b":2,"a":1}"#));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn calls_that_make_progress_are_never_blocked(calls in prop::collection::vec(0..3_usize, 0..80)) {
            assert_eq!(thresholds(calls.into_iter().zip(0..))[1..], [None, None]);
        }
    }
}
