//! A checkout on a disk that ignores case, as a Mac's does. These need root, exfat-fuse and exfatprogs.

use std::path::Path;
use std::process::Command;

use crate::checkpoints::commands;
use crate::support::fault::{STAGES, crash_at, hold_at};
use crate::support::{World, assert_contains};

/// A world whose project is on exFAT.
struct Disk {
    world: World,
    device: String,
}

fn as_root(folder: &Path, script: &str) -> String {
    let output =
        Command::new("sh").args(["-ec", script]).env("PATH", "/usr/sbin:/usr/bin").current_dir(folder).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

impl Disk {
    /// `files` is a script that makes the first commit's files.
    fn with(files: &str) -> Self {
        let mut world = World::without_commit();
        let device =
            as_root(&world.root, "truncate -s 64M disk; mkfs.exfat disk > /dev/null; losetup --find --show disk");
        world.project = world.root.join("mounted");
        let disk = Self { world, device };
        as_root(&disk.world.root, &format!("mkdir mounted; mount.exfat-fuse {} mounted", disk.device));
        disk.world.shell("git init -qb main; git config user.name T; git config user.email t@example.com");
        disk.world.shell(&format!("{files}; git add -A; git commit -qm start"));
        disk
    }

    /// Each file as the disk spells it, with its content.
    fn listing(&self) -> String {
        self.world.shell("grep -r . --exclude-dir=.git --exclude=.gitignore | LC_ALL=C sort")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = self.world.command(&["shutdown"]).output();
        as_root(&self.world.root, &format!("umount -l mounted || true; losetup -d {}", self.device));
    }
}

const FILES: &str = "echo button > Button.js; mkdir Parts; echo a > Parts/a; echo b > Parts/b";
const RENAMES: &str = "mv Button.js button.js; mv Parts parts; echo more >> parts/b";
const BEFORE: &str = "Button.js:button\nParts/a:a\nParts/b:b\n";
const AFTER: &str = "button.js:button\nparts/a:a\nparts/b:b\nparts/b:more\n";

#[test]
#[ignore = "mounts a disk"]
fn a_rename_of_case_alone_renames_the_file_or_folder_and_undo_renames_it_back() {
    let disk = Disk::with(FILES);
    disk.world.finish("r", commands(&[RENAMES]));
    disk.world.ok(&["accept", "r"]);
    assert_eq!(disk.listing(), AFTER);
    disk.world.ok(&["accept", "r", "--undo"]);
    assert_eq!(disk.listing(), BEFORE);
}

#[test]
#[ignore = "mounts a disk"]
fn such_a_rename_is_whole_or_absent_after_a_crash() {
    let disk = Disk::with(FILES);
    disk.world.finish("r", commands(&[RENAMES]));
    for stage in STAGES {
        crash_at(&disk.world, stage, &["accept", "r"]);
        disk.world.ok(&["rollback", "r", "--to", "0", "--dry-run"]);
        assert_eq!(disk.listing(), if stage == "recorded" { AFTER } else { BEFORE }, "{stage}");
    }
}

#[test]
#[ignore = "mounts a disk"]
fn two_names_that_the_disk_takes_for_one_are_refused() {
    let disk = Disk::with(FILES);
    disk.world.finish("r", commands(&["echo other > button.js"]));
    assert_contains(disk.world.fails(1, &["accept", "r"]), "button.js");
    assert_eq!(disk.listing(), BEFORE);
}

#[test]
#[ignore = "mounts a disk"]
fn ignore_rules_ignore_case_where_the_disk_does() {
    let disk = Disk::with("echo secret.txt > .gitignore; echo key > Secret.TXT");
    disk.world.finish("r", commands(&["true"]));
    assert!(!disk.world.workspace("r").join("Secret.TXT").exists());
}

#[test]
#[ignore = "mounts a disk"]
fn a_save_during_an_accept_is_kept_on_a_disk_that_cannot_exchange_files() {
    let disk = Disk::with("seq 5 > a");
    disk.world.finish("r", commands(&["sed -i s/1/one/ a"]));
    let output = hold_at(&disk.world, "staged", &["accept", "r"], || drop(disk.world.shell("echo MINE >> a")));
    assert!(output.status.success(), "{output:?}");
    assert_eq!(disk.world.shell("ls -A; cat a"), ".git\na\none\n2\n3\n4\n5\nMINE\n");
}
