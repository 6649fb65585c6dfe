//! One inotify instance for the whole process, since a user gets only 128 of them by default.

use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::changed::Changed;
use crate::run::FilePath;

/// Past this many names for one scanner, it is told that everything has changed.
const MOST_NAMES: usize = 4096;
/// The rest of the user's watches are left to their editor and to what agents start.
const SHARE_OF_WATCHES: usize = 4;
/// A writer that outpaces the reading must not hold up every scan.
const MOST_EVENTS_AT_ONCE: usize = 100_000;

#[derive(Default)]
struct Heard {
    changed: Changed,
    names: usize,
}

/// Collects the events of one scanner's watches.
#[derive(Clone, Default)]
pub struct Listener(Arc<Mutex<Heard>>);

impl Listener {
    /// All that has changed since the last call.
    pub fn take(&self) -> Changed {
        read_events();
        std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner)).changed
    }
}

/// ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS, ZFS and bcachefs.
const LOCAL_FILE_SYSTEMS: [u32; 8] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0xf2f5_2010, 0x2fc1_2fc1, 0xca45_1a4e];

static INSTANCE: Mutex<Option<Instance>> = Mutex::new(None);

struct Instance {
    queue: OwnedFd,
    /// The kernel has one watch for a folder, however often it is asked and under whatever name.
    subscribers: HashMap<i32, Vec<Arc<Subscriber>>>,
    most_watches: usize,
}

struct Subscriber {
    listener: Listener,
    folder: FilePath,
}

/// Reports changes to one folder and the names directly in it, until it is dropped.
pub struct Watch {
    descriptor: i32,
    subscriber: Arc<Subscriber>,
}

/// Whether every change there passes through this kernel, and a folder's times follow its names.
pub fn is_local(folder: &Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|found| LOCAL_FILE_SYSTEMS.contains(&(found.f_type as u32)))
}

fn instance() -> MutexGuard<'static, Option<Instance>> {
    INSTANCE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Instance {
    fn open() -> Option<Self> {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok();
        let limit: usize = limit.and_then(|text| text.trim().parse().ok()).unwrap_or(8192);
        Some(Self { queue, subscribers: HashMap::new(), most_watches: limit / SHARE_OF_WATCHES })
    }

    /// Says whether all events were there to be read.
    fn deliver(&self) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut reader, mut is_complete) = (inotify::Reader::new(&self.queue, &mut buffer), true);
        for _ in 0..MOST_EVENTS_AT_ONCE {
            match reader.next() {
                Ok(event) => {
                    is_complete &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                    let name = event.file_name().map_or(&[][..], |name| name.to_bytes());
                    self.subscribers.get(&event.wd()).into_iter().flatten().for_each(|it| it.tell(name));
                }
                Err(Errno::INTR) => {}
                Err(error) => return is_complete && error == Errno::AGAIN,
            }
        }
        false
    }
}

/// Hands each queued event to its listener.
fn read_events() {
    if let Some(instance) = instance().as_ref().filter(|instance| !instance.deliver()) {
        instance.subscribers.values().flatten().for_each(|subscriber| subscriber.heard().changed.is_named = true);
    }
}

impl Subscriber {
    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.listener.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An empty name stands for the folder itself.
    fn tell(&self, name: &[u8]) {
        let Heard { changed, names } = &mut *self.heard();
        if *names >= MOST_NAMES {
            changed.is_named = true;
            return;
        }
        let path = self.folder.0.split(|&byte| byte == b'/').chain([name]).filter(|name| !name.is_empty());
        let named = path.fold(changed, |above: &mut Changed, name| above.below.entry(name.into()).or_default());
        *names += usize::from(!std::mem::replace(&mut named.is_named, true));
    }
}

impl Watch {
    /// Nothing if a limit has been reached.
    pub fn add(listener: &Listener, full: &Path, folder: &FilePath) -> Option<Self> {
        let mut instance = instance();
        *instance = instance.take().or_else(Instance::open);
        let instance = instance.as_mut().filter(|instance| instance.subscribers.len() < instance.most_watches)?;
        // Closing is the only sign of what was written through a memory mapping.
        let content = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let itself = WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF | WatchFlags::ONLYDIR;
        let descriptor = inotify::add_watch(&instance.queue, full, content | names | itself).ok()?;
        let subscriber = Arc::new(Subscriber { listener: listener.clone(), folder: folder.clone() });
        instance.subscribers.entry(descriptor).or_insert_with(|| Vec::with_capacity(1)).push(Arc::clone(&subscriber));
        Some(Self { descriptor, subscriber })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut instance = instance();
        let Some(Instance { queue, subscribers, .. }) = instance.as_mut() else { return };
        let remaining = subscribers.entry(self.descriptor).or_default();
        remaining.retain(|other| !Arc::ptr_eq(other, &self.subscriber));
        if remaining.is_empty() {
            subscribers.remove(&self.descriptor);
            // It has gone already if its folder has.
            let _ = inotify::remove_watch(&*queue, self.descriptor);
        }
    }
}
