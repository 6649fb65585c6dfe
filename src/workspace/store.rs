//! A content-addressed store: one zstd file per object, named by the BLAKE3 hash of its content.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::status::Status;
use super::threads::in_parallel;
use crate::problem::{FileContext, Problem, ProblemKind, Result};
use crate::run::ObjectId;

const COMPRESSION_LEVEL: i32 = 1;
const FLUSHES_AT_ONCE: usize = 16;
/// Larger files are streamed instead of being read into memory.
const IN_MEMORY: u64 = 8 << 20;
/// Objects up to this size are unpacked in one piece, which spares setting up a stream.
const SMALL: usize = 128 << 10;

/// No two stores share a generation.
static NEXT_GENERATION: AtomicU64 = AtomicU64::new(1);

thread_local! {
    /// Setting one up costs more than unpacking a tree.
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

pub struct Store {
    root: PathBuf,
    /// Objects that this process wrote, read back whole, or found untouched. Any other is checked before it is
    /// relied on, so one that a power cut emptied is written again.
    sound: Mutex<HashSet<ObjectId>>,
    generation: AtomicU64,
}

pub fn hash(bytes: &[u8]) -> ObjectId {
    ObjectId(blake3::hash(bytes).into())
}

/// Copies a stream, and gives the hash and the length of what passed.
pub fn copy_hashing(mut from: impl Read, to: &mut impl Write) -> io::Result<(ObjectId, u64)> {
    let mut hasher = blake3::Hasher::new();
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok((ObjectId(hasher.finalize().into()), hasher.count())),
            Ok(length) => {
                hasher.update(&buffer[..length]);
                to.write_all(&buffer[..length])?;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// Its path below the store's root.
fn name_of(id: ObjectId) -> String {
    let digits = blake3::Hash::from_bytes(id.0).to_hex();
    [&digits[..2], "/", &digits[2..]].concat()
}

/// Writes an object's content, and gives its hash.
fn unpack(file: File, target: &mut impl Write) -> io::Result<ObjectId> {
    let mut start = Vec::with_capacity(8 << 10);
    (&file).take(SMALL as u64).read_to_end(&mut start)?;
    let size = zstd::zstd_safe::get_frame_content_size(&start).ok().flatten();
    if let Some(size) = size.filter(|&size| size <= SMALL as u64 && start.len() < SMALL) {
        let bytes = DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(&start, size as usize))?;
        return target.write_all(&bytes).map(|()| hash(&bytes));
    }
    copy_hashing(zstd::Decoder::new(start.as_slice().chain(file))?, target).map(|(id, _)| id)
}

impl Store {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            sound: Mutex::default(),
            generation: AtomicU64::new(NEXT_GENERATION.fetch_add(1, Ordering::Relaxed)),
        }
    }

    fn begin_generation(&self) {
        self.generation.store(NEXT_GENERATION.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed);
    }

    fn sound(&self) -> MutexGuard<'_, HashSet<ObjectId>> {
        self.sound.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn path(&self, id: ObjectId) -> PathBuf {
        self.root.join(name_of(id))
    }

    pub fn holds(&self, id: ObjectId) -> bool {
        let known = self.sound().contains(&id);
        known || self.check(id).is_ok()
    }

    /// Whether nothing has touched these objects since a time at which they were whole, or else they still are.
    pub fn has_kept(&self, ids: Vec<ObjectId>, since: SystemTime) -> bool {
        // Opened once, so that the path to the store is not followed for each.
        let Ok(root) = File::open(&self.root) else { return false };
        let is_untouched = |id: &ObjectId| {
            Status::within(&root, name_of(*id).as_bytes())
                .is_ok_and(|it| it.stamp.size > 0 && it.stamp.changed() < since)
        };
        let Ok((untouched, touched)) =
            in_parallel(|| Ok(ids.into_par_iter().partition::<Vec<_>, Vec<_>, _>(is_untouched)))
        else {
            return false;
        };
        self.sound().extend(untouched);
        touched.iter().for_each(|id| _ = self.sound().remove(id));
        touched.into_iter().all(|id| self.check(id).is_ok())
    }

    /// Holds the stamps of the checkout's files.
    pub fn checkout_record(&self) -> PathBuf {
        self.root.join("stamps")
    }

    /// Reads the object back, to be sure that it is whole.
    pub fn check(&self, id: ObjectId) -> Result<()> {
        self.copy_to(id, &mut io::sink(), &self.root)
    }

    /// `write` compresses the content into the file and says what it was.
    fn add(&self, write: impl FnOnce(&mut File) -> io::Result<(ObjectId, u64)>) -> Result<(ObjectId, u64)> {
        let attempt = || {
            let create = || NamedTempFile::new_in(&self.root);
            let mut temporary = create().or_else(|_| fs::create_dir_all(&self.root).and_then(|()| create()))?;
            let (id, size) = write(temporary.as_file_mut())?;
            let path = self.path(id);
            if let Err(failed) = temporary.persist(&path) {
                fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
                failed.file.persist(&path)?;
            }
            self.sound().insert(id);
            io::Result::Ok((id, size))
        };
        attempt().at("save a file in", &self.root)
    }

    pub fn put(&self, bytes: &[u8]) -> Result<ObjectId> {
        let id = hash(bytes);
        if !self.holds(id) {
            self.add(|file| {
                file.write_all(&zstd::bulk::compress(bytes, COMPRESSION_LEVEL)?)?;
                Ok((id, bytes.len() as u64))
            })?;
        }
        Ok(id)
    }

    /// Saves an open file of about this size; `path` names it in errors.
    pub fn put_file(&self, file: File, size: u64, path: &Path) -> Result<(ObjectId, u64)> {
        if size <= IN_MEMORY {
            let mut bytes = Vec::with_capacity(size as usize + 1);
            // A bare `File` would ask the system for its size again.
            file.take(u64::MAX).read_to_end(&mut bytes).at("read", path)?;
            return Ok((self.put(&bytes)?, bytes.len() as u64));
        }
        self.add(|target| {
            let mut encoder = zstd::Encoder::new(target, COMPRESSION_LEVEL)?;
            let identity = copy_hashing(file, &mut encoder)?;
            encoder.finish()?;
            Ok(identity)
        })
    }

    /// Writes an object's content to `target`, which `name` names in errors.
    pub fn copy_to(&self, id: ObjectId, target: &mut impl Write, name: &Path) -> Result<()> {
        let copied = File::open(self.path(id)).and_then(|file| unpack(file, target));
        match copied {
            Ok(found) if found == id => {
                self.sound().insert(id);
                Ok(())
            }
            Err(error) if error.raw_os_error().is_some() && error.kind() != io::ErrorKind::NotFound => {
                Err(error).at("copy a saved file to", name)
            }
            _ => {
                // What struck one that was whole may have struck others.
                let mut sound = self.sound();
                if sound.contains(&id) {
                    sound.clear();
                    self.begin_generation();
                }
                Err(self.damage(id))
            }
        }
    }

    fn damage(&self, id: ObjectId) -> Problem {
        Problem::new(
            format!("that checkpoint is damaged: {} is missing or altered", self.path(id).display()),
            "Choose another step. The workspace, and checkpoints that do not need this object, are unharmed.",
        )
        .of_kind(ProblemKind::Damaged)
    }

    /// Changes whenever objects may have gone, so that whoever remembers some can forget them.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }

    /// Deletes the other objects, and temporary files that a crash left. Gives their size.
    pub fn retain(&self, keep: impl Fn(ObjectId) -> bool, dry_run: bool) -> Result<u64> {
        let list = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut unwanted: Vec<_> = list(&self.root).filter(|path| name(path).starts_with(".tmp")).collect();
        for folder in list(&self.root) {
            unwanted
                .extend(list(&folder).filter(|path| (name(&folder) + &name(path)).parse().is_ok_and(|id| !keep(id))));
        }
        let size = unwanted.iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum();
        if !dry_run {
            self.sound().clear();
            self.begin_generation();
            unwanted.iter().try_for_each(|path| fs::remove_file(path).at("remove", path))?;
        }
        Ok(size)
    }

    pub fn get(&self, id: ObjectId) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_to(id, &mut bytes, &self.root)?;
        Ok(bytes)
    }

    /// The object as it is stored, to be sent elsewhere. Nothing if it is not here.
    pub fn compressed(&self, id: ObjectId) -> Option<Vec<u8>> {
        fs::read(self.path(id)).ok()
    }

    /// Keeps it under the hash of what it really holds.
    pub fn put_compressed(&self, compressed: &[u8]) -> Result<ObjectId> {
        let written = self.add(|file| {
            file.write_all(compressed).and_then(|()| copy_hashing(zstd::Decoder::new(compressed)?, &mut io::sink()))
        });
        written.map(|(id, _)| id)
    }

    pub fn put_json(&self, value: &impl Serialize) -> Result<ObjectId> {
        self.put(&serde_json::to_vec(value).map_err(Problem::internal)?)
    }

    pub fn get_json<T: DeserializeOwned>(&self, id: ObjectId) -> Result<T> {
        serde_json::from_slice(&self.get(id)?).map_err(Problem::internal)
    }

    /// Makes objects survive a power cut. Called before their only other copies are overwritten.
    pub fn make_durable(&self, ids: impl Iterator<Item = ObjectId>) -> Result<()> {
        let files: BTreeSet<_> = ids.map(|id| self.path(id)).collect();
        let folders: BTreeSet<_> = files.iter().filter_map(|path| path.parent()).collect();
        flush(&files.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
        flush(&Vec::from_iter(folders))
    }
}

/// From several threads, since flushes that wait together share one write of the file system's journal.
pub fn flush(paths: &[&Path]) -> Result<()> {
    let flush_each = |paths: &[&Path]| {
        paths.iter().try_for_each(|path| File::open(path).and_then(|file| file.sync_all()).at("flush", path))
    };
    std::thread::scope(|scope| {
        let mut shares = paths.chunks(paths.len().div_ceil(FLUSHES_AT_ONCE).max(1));
        let own = shares.next().unwrap_or_default();
        let spawn = |share| std::thread::Builder::new().spawn_scoped(scope, move || flush_each(share));
        let threads = shares.map(spawn).collect::<io::Result<Vec<_>>>().map_err(Problem::internal)?;
        flush_each(own)?;
        threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

/// Any other failure to read, such as a lack of file descriptors, does not show that the object is gone.
pub fn unless_damaged<T>(read: Result<T>) -> Result<Option<T>> {
    read.map(Some).or_else(|problem| if problem.is(ProblemKind::Damaged) { Ok(None) } else { Err(problem) })
}
