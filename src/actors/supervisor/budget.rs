//! How often a child may be restarted, and how long each restart waits.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(30);
const RESTARTS_IN_WINDOW: usize = 20;
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Budget {
    recent: VecDeque<Instant>,
}

impl Budget {
    /// The pause before this restart, or None where the budget is spent.
    pub fn spend(&mut self, now: Instant) -> Option<Duration> {
        self.recent.retain(|restart| now - *restart < WINDOW);
        let earlier = self.recent.len();
        self.recent.push_back(now);
        (earlier < RESTARTS_IN_WINDOW).then(|| (FIRST_PAUSE * (1 << earlier)).min(LONGEST_PAUSE))
    }
}
