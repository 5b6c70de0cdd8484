//! Private children. Only a function reads their answers, so they must not work on once it has died.

use std::{
    mem,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use crate::agent::{Agent, Sender};

/// The private children of one running function.
#[derive(Clone, Default)]
pub struct PrivateChildren(Arc<Mutex<Vec<Weak<Agent>>>>);

/// Kills the children that are still listed when it is dropped.
struct Guard(PrivateChildren);

impl PrivateChildren {
    pub fn add(&self, child: &Arc<Agent>) {
        self.0.lock().push(Arc::downgrade(child));
    }

    /// Moves the children to a new list, for another function.
    pub fn take(&self) -> Self {
        Self(Arc::new(mem::take(&mut *self.0.lock()).into()))
    }

    /// Awaits the function, and kills its children if it fails or is dropped. If it returns, they go on, since a
    /// later call may wait for them.
    pub async fn guard<T, E>(self, function: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let guard = Guard(self);
        function.await.inspect(|_| guard.0.0.lock().clear())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let children = mem::take(&mut *self.0.0.lock());
        children.iter().filter_map(Weak::upgrade).for_each(|child| child.kill(Sender::Program));
    }
}
