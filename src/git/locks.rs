//! One task at a time for each git folder. The state folder's lock keeps other processes out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

pub type Held = OwnedMutexGuard<()>;

static LOCKS: parking_lot::Mutex<BTreeMap<PathBuf, Weak<Mutex<()>>>> = parking_lot::Mutex::new(BTreeMap::new());

pub async fn hold(folder: &Path) -> Held {
    let lock = {
        let mut locks = LOCKS.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(folder).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(folder.to_owned(), Arc::downgrade(&lock));
        lock
    };
    lock.lock_owned().await
}
