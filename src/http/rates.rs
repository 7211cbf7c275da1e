//! Limits the rate of each person's requests, across all of their tokens. The owner has no limit.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use actix_web::http::Method;
use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;

use crate::access::Caller;
use crate::config::LiveConfig;
use crate::error::{Code, Problem, Result};
use crate::records::UserId;

/// A bucket that has been left for this long is full, and so the same as none.
const REFILL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Rates(Mutex<Buckets>);

#[derive(Default)]
struct Buckets {
    /// By person, setting and its value, so that a new value holds at once.
    all: HashMap<(UserId, &'static str, NonZeroU32), Bucket>,
    swept_at: Option<Instant>,
}

struct Bucket {
    limiter: DefaultDirectRateLimiter,
    used_at: Instant,
}

impl Rates {
    pub fn admit(&self, caller: Caller, method: &Method, config: &LiveConfig) -> Result<Caller> {
        if caller.is_owner() {
            return Ok(caller);
        }
        let (allowance, now) = (config.now().limits.allowance(&caller), Instant::now());
        let mut buckets = self.0.lock();
        // Writes first, so that a flood of them which is refused leaves the person able to read.
        if !method.is_safe() {
            buckets.take(&caller.id, "writesPerMinute", allowance.writes_per_minute, now)?;
        }
        buckets.take(&caller.id, "requestsPerMinute", allowance.requests_per_minute, now).map(|()| caller)
    }
}

impl Buckets {
    fn take(&mut self, person: &UserId, setting: &'static str, rate: NonZeroU32, now: Instant) -> Result<()> {
        if self.swept_at.is_none_or(|swept_at| now - swept_at >= REFILL) {
            self.all.retain(|_, bucket| now - bucket.used_at < REFILL);
            self.swept_at = Some(now);
        }
        let full = || Bucket { limiter: RateLimiter::direct(Quota::per_minute(rate)), used_at: now };
        let Bucket { limiter, used_at } = self.all.entry((person.clone(), setting, rate)).or_insert_with(full);
        *used_at = now;
        limiter.check().map_err(|refusal| {
            let seconds = refusal.wait_time_from(limiter.clock().now()).as_secs_f64().ceil().max(1.0);
            let problem = Code::RateLimited.because(format!("`limits.{setting}` is {rate} for you"));
            Problem { retry_after: Some(seconds as u16), ..problem }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_those_who_called_lately_are_remembered() {
        let (mut buckets, start) = (Buckets::default(), Instant::now());
        for second in 0..1000 {
            let person = second.to_string().as_str().into();
            buckets.take(&person, "", NonZeroU32::MIN, start + Duration::from_secs(second)).unwrap();
            assert!(buckets.all.len() <= 120);
        }
    }
}
