//! Copying a checkout to another machine's store, and making a checkout of it there.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use super::checkpoint::Checkpoint;
use super::cleanup::objects_of;
use super::effort::Effort;
use super::git::finish;
use super::ignored::paths;
use super::replace::tidy;
use super::repository::{excludes, refresh_index};
use super::restore::Restoration;
use super::transaction::Operation;
use super::tree::Scope;
use super::working_copy::Workspace;
use crate::problem::{FileContext, Problem, Result};
use crate::run::{Bytes, FilePath, Head, ObjectId, Parcel, ParcelFile};
use crate::text::name_some;

const PACK_PIECE: u64 = 1 << 20;
/// An object travels in one frame.
const LARGEST_FILE: u64 = 256 << 20;

impl Workspace {
    fn scratch_file(&self) -> Result<File> {
        tempfile::tempfile_in(&self.state).at("write in", &self.state)
    }

    /// Gives the parcel and every object of it. `known` is a commit that the host has, and `also` one that it needs.
    pub fn ship(&mut self, known: Option<&str>, also: Option<&str>) -> Result<(Parcel, Vec<ObjectId>)> {
        self.limits.untracked_bytes = LARGEST_FILE;
        let (tree, notes) = self.scan_upstream(None, &Effort::default())?;
        let large =
            |path: &&FilePath| self.checkout.join(path.as_path()).metadata().is_ok_and(|it| it.len() > LARGEST_FILE);
        let large: Vec<_> = notes.not_covered.iter().filter(large).collect();
        if !large.is_empty() {
            let cause = format!("files above 256 MiB are not sent to a host: {}", name_some(&large, 3));
            return Err(Problem::new(cause, "Have git ignore them, or run on this machine."));
        }
        let (git, checkout) = (&self.git, &self.checkout);
        let (commit, known) = (git.commit(checkout, "HEAD"), known.and_then(|known| git.commit(checkout, known)));
        let wanted: Vec<_> =
            commit.as_deref().into_iter().chain(also).filter(|&commit| Some(commit) != known.as_deref()).collect();
        let pack = self.pack(checkout, &wanted, known.as_deref())?;
        let ignored = self.store_ignored()?;
        let objects = objects_of(&self.store, &[], &[], &[tree])?.into_iter();
        let objects = objects.chain(pack.iter().copied()).chain(ignored.iter().map(|file| file.content)).collect();
        let forced = git.run(checkout, &["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"])?;
        let parcel = Parcel {
            excludes: String::from_utf8_lossy(&excludes(git, checkout, git.own_path(checkout, "info/exclude")?))
                .into_owned(),
            forced: paths(&forced).map(|path| Bytes(path.as_os_str().as_encoded_bytes().to_vec())).collect(),
            tree,
            commit,
            branch: git.line(checkout, &["symbolic-ref", "--quiet", "HEAD"]).ok(),
            pack,
            ignored,
            shallow: fs::read_to_string(git.own_path(checkout, "shallow")?).ok(),
            object_format: git.line(checkout, &["rev-parse", "--show-object-format"])?,
        };
        Ok((parcel, objects))
    }

    /// Stores a git pack of the `wanted` commits, less what `known` has.
    fn pack(&self, repository: &Path, wanted: &[&str], known: Option<&str>) -> Result<Vec<ObjectId>> {
        let mut pieces = Vec::new();
        if wanted.is_empty() {
            return Ok(pieces);
        }
        let (mut revisions, mut packed) = (self.scratch_file()?, self.scratch_file()?);
        let excluded = known.map(|known| format!("^{known}\n")).unwrap_or_default();
        write!(revisions, "{}\n{excluded}", wanted.join("\n"))
            .and_then(|()| revisions.rewind())
            .at("write in", &self.state)?;
        let output = packed.try_clone().at("write in", &self.state)?;
        let arguments = ["pack-objects", "--revs", "--stdout", "-q"];
        finish(self.git.command(repository).args(arguments).stdin(revisions).stdout(output), "pack-objects")?;
        packed.rewind().at("read in", &self.state)?;
        let mut piece = Vec::new();
        while (&packed).take(PACK_PIECE).read_to_end(&mut piece).at("read in", &self.state)? > 0 {
            pieces.push(self.store.put(&std::mem::take(&mut piece))?);
        }
        Ok(pieces)
    }

    pub(super) fn unpack(&self, repository: &Path, pieces: &[ObjectId]) -> Result<()> {
        if pieces.is_empty() {
            return Ok(());
        }
        let mut packed = self.scratch_file()?;
        pieces.iter().try_for_each(|&piece| self.store.copy_to(piece, &mut packed, &self.state))?;
        packed.rewind().at("read in", &self.state)?;
        finish(self.git.command(repository).args(["index-pack", "--stdin"]).stdin(packed), "index-pack").map(drop)
    }

    /// Adds the agent's commits to the checkpoint, so that a workspace that is made from it elsewhere has them too.
    pub fn with_commits(&mut self, now: Head) -> Result<Head> {
        let checkpoint = self.load_head(now)?;
        let origin = checkpoint.base.origin.as_deref().and_then(|origin| self.git.commit(&self.top, origin));
        let Some(tip) = checkpoint.head.commit.as_deref().filter(|&tip| Some(tip) != origin.as_deref()) else {
            return Ok(now);
        };
        let commits = self.pack(&self.top, &[tip], origin.as_deref())?;
        self.save(&Checkpoint { commits, ..checkpoint })
    }

    fn store_ignored(&self) -> Result<Vec<ParcelFile>> {
        let wanted = self.copy.as_ref().map(|patterns| self.ignored_to_copy(patterns)).transpose()?;
        let store = |path: &PathBuf| {
            let full = self.checkout.join(path);
            let (file, metadata) = (File::open(&full).at("read", &full)?, full.metadata().at("read", &full)?);
            let (content, _) = self.store.put_file(file, metadata.len(), &full)?;
            Ok(ParcelFile { path: Bytes(path.as_os_str().as_encoded_bytes().to_vec()), mode: metadata.mode(), content })
        };
        wanted.iter().flatten().filter(|path| self.checkout.join(path).is_file()).map(store).collect()
    }

    fn write_ignored(&self, ParcelFile { path, mode, content }: &ParcelFile) -> Result<()> {
        if !path.as_path().components().all(|name| matches!(name, Component::Normal(_))) {
            return Err(Problem::internal(format!("{path} is not inside the project")));
        }
        let full = self.checkout.join(path.as_path());
        crate::file::replace(&full, &self.store.get(*content)?)?;
        fs::set_permissions(&full, fs::Permissions::from_mode(mode & 0o777)).at("write", &full)
    }

    /// Makes the checkout, which must be Foredeck's own, equal to the parcel. The store has its objects.
    pub fn receive(&mut self, parcel: &Parcel) -> Result<()> {
        self.limits.untracked_bytes = LARGEST_FILE;
        let (git, checkout) = (&self.git, &self.checkout);
        git.run(checkout, &["init", "--quiet", &format!("--object-format={}", parcel.object_format)])?;
        // The user's ignore rules hold, and not those of the account here.
        git.run(checkout, &["config", "core.excludesFile", "/dev/null"])?;
        crate::file::replace(&checkout.join(".git/info/exclude"), parcel.excludes.as_bytes())?;
        if let Some(shallow) = &parcel.shallow {
            fs::write(checkout.join(".git/shallow"), shallow).at("write in", checkout)?;
        }
        self.unpack(checkout, &parcel.pack)?;
        if let Some(branch) = &parcel.branch {
            // An earlier `fix` would be in the way of `fix/parser`, and the other way round.
            let is_below =
                |inner: &str, outer: &str| inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'));
            let earlier = git.line(checkout, &["for-each-ref", "--format=%(refname)", "refs/heads"])?;
            for name in earlier.lines().filter(|name| is_below(name, branch) || is_below(branch, name)) {
                git.run(checkout, &["update-ref", "-d", name])?;
            }
            git.run(checkout, &["symbolic-ref", "--", "HEAD", branch])?;
        }
        if let Some(commit) = &parcel.commit {
            let follow = if parcel.branch.is_some() { "--create-reflog" } else { "--no-deref" };
            git.run(checkout, &["update-ref", follow, "--", "HEAD", commit])?;
            git.run(checkout, &["read-tree", "--reset", "HEAD"])?;
        }
        // Twice, since new ignore rules may bring old files into view.
        for _ in 0..2 {
            let (present, _) = self.scan_checkout(Some(parcel.tree), &Effort::default())?;
            let writes = Restoration::plan(&self.store, present, parcel.tree, Scope::Restorable)?.differences;
            // It is only a copy, and the next update mends one that was cut short.
            self.target(Operation::Sync)
                .apply(&writes)
                .inspect_err(|_| writes.iter().for_each(|write| drop(tidy(checkout, write))))?;
        }
        parcel.ignored.iter().try_for_each(|file| self.write_ignored(file))?;
        self.track(&parcel.forced)?;
        refresh_index(git, checkout)
    }

    fn track(&self, paths: &[FilePath]) -> Result<()> {
        let is_there =
            |path: &&FilePath| self.checkout.join(path.as_path()).symlink_metadata().is_ok_and(|it| !it.is_dir());
        let listing: Vec<_> = paths.iter().filter(is_there).map(|path| path.0.as_slice()).collect();
        if listing.is_empty() {
            return Ok(());
        }
        let mut input = self.scratch_file()?;
        input.write_all(&listing.join(&0)).and_then(|()| input.rewind()).at("write in", &self.state)?;
        let add = [
            "--literal-pathspecs",
            "add",
            "--force",
            "--intent-to-add",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ];
        finish(self.git.command(&self.checkout).args(add).stdin(input), "add").map(drop)
    }
}
