//! Locks by key, which exist only while they are in use.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{Mutex as Queue, OwnedMutexGuard};

pub type Guard = OwnedMutexGuard<()>;

pub struct KeyedLocks<K>(Mutex<HashMap<K, Weak<Queue<()>>>>);

impl<K> Default for KeyedLocks<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash> KeyedLocks<K> {
    /// First come, first served.
    pub fn lock(&self, key: K) -> impl Future<Output = Guard> + use<K> {
        let mut queues = self.0.lock();
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue: Arc<Queue<()>> = queues.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(key, Arc::downgrade(&queue));
        queue.lock_owned()
    }
}
