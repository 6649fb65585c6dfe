//! What the runs of one project share.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard, OwnedRwLockReadGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::workspace::{CheckoutLock, Store};

/// Whoever needs both the store and the checkout takes the store first.
pub struct Project {
    store: Arc<Store>,
    checkout: CheckoutLock,
    sweeping: Arc<RwLock<()>>,
    receiving: RwLock<()>,
    comparing: Mutex<()>,
    landing: Mutex<()>,
}

/// Holds off a sweep of the store, for somebody who has objects in it that the journal does not name yet.
pub type StoreHold = OwnedRwLockReadGuard<()>;

impl Project {
    pub fn new(store: PathBuf) -> Self {
        let store = Arc::new(Store::new(store));
        Self {
            store,
            checkout: <_>::default(),
            sweeping: <_>::default(),
            receiving: <_>::default(),
            comparing: <_>::default(),
            landing: <_>::default(),
        }
    }

    pub fn store(&self) -> Arc<Store> {
        Arc::clone(&self.store)
    }

    pub fn checkout(&self) -> &CheckoutLock {
        &self.checkout
    }

    pub async fn hold_store(&self) -> StoreHold {
        Arc::clone(&self.sweeping).read_owned().await
    }

    /// The same for a link. Tasks that hold the store wait for their link, so it must not queue behind a sweep that
    /// waits for them.
    pub async fn hold_store_for_link(&self) -> RwLockReadGuard<'_, ()> {
        self.receiving.read().await
    }

    pub async fn begin_sweep(&self) -> [RwLockWriteGuard<'_, ()>; 2] {
        [self.sweeping.write().await, self.receiving.write().await]
    }

    /// Clients take turns to compare the checkout with the runs, so that they share one memory of it.
    pub async fn begin_comparison(&self) -> MutexGuard<'_, ()> {
        self.comparing.lock().await
    }

    /// A second accept queue waits, or each would verify against a checkout that the other is about to change.
    pub async fn begin_landing(&self) -> MutexGuard<'_, ()> {
        self.landing.lock().await
    }
}
