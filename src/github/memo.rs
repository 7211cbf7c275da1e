//! Lookups that concurrent readers share. A success is kept for a minute, and a failure not at all.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::time::Instant;

const KEPT: Duration = Duration::from_secs(60);

type Lookup<T, E> = Shared<BoxFuture<'static, Result<T, E>>>;
/// With the time at which it started.
type Entry<T, E> = (Instant, Lookup<T, E>);

pub struct Memo<T, E>(Mutex<HashMap<String, Entry<T, E>>>);

impl<T, E> Default for Memo<T, E> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone + Send + Sync + 'static, E: Clone + Send + Sync + 'static> Memo<T, E> {
    pub fn get(&self, key: String, look: impl Future<Output = Result<T, E>> + Send + 'static) -> Lookup<T, E> {
        let mut entries = self.0.lock();
        entries.retain(|_, (started, lookup)| started.elapsed() < KEPT && lookup.peek().is_none_or(Result::is_ok));
        let start = || {
            let lookup = look.boxed().shared();
            // It runs to its end even if every reader gives up.
            tokio::spawn(lookup.clone());
            (Instant::now(), lookup)
        };
        entries.entry(key).or_insert_with(start).1.clone()
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn readers_share_a_lookup_and_only_a_success_is_kept() {
        let memo = Memo::<u8, u8>::default();
        let get = |result| memo.get("key".into(), async move { result });
        assert_eq!(tokio::join!(get(Err(1)), get(Ok(2))), (Err(1), Err(1)));
        assert_eq!([get(Ok(3)).await, get(Ok(4)).await], [Ok(3), Ok(3)]);
        tokio::time::advance(KEPT).await;
        assert_eq!(get(Ok(5)).await, Ok(5));
        memo.clear();
        assert_eq!(get(Ok(6)).await, Ok(6));
    }
}
