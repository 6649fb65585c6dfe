//! A rollback or a sync that does not finish must never make the user's work look like the run's.

use std::process::Stdio;

use crate::checkpoints::commands;
use crate::support::fault::hash_of;
use crate::support::{World, assert_contains, files, read, write};

const FILES: usize = 3000;

/// A finished run, and a checkout that has gained many files since.
fn diverged() -> World {
    let world = World::new();
    world.finish("a", commands(&["echo work > new.txt; git add new.txt; git commit -qm work"]));
    (0..FILES).for_each(|number| write(&world.project.join(format!("mine/{number}")), number.to_string()));
    world
}

fn kill_half_way(world: &World, arguments: &[&str]) {
    let folder = world.workspace("a").join("mine");
    let mut command = world.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let present = || std::fs::read_dir(&folder).map_or(0, Iterator::count);
    while !(1..FILES).contains(&present()) && command.try_wait().unwrap().is_none() {}
    world.kill_supervisor();
    command.wait().unwrap();
}

#[track_caller]
fn assert_accept_brings_only_the_work(world: &World) {
    let before = files(&world.project);
    world.ok(&["accept", "a"]);
    assert_eq!(read(&world.project.join("new.txt")), "work\n");
    std::fs::remove_file(world.project.join("new.txt")).unwrap();
    assert!(files(&world.project) == before);
}

#[test]
fn a_crash_in_a_rollback_past_a_sync() {
    let world = diverged();
    world.ok(&["sync", "a"]);
    kill_half_way(&world, &["rollback", "a", "--to", "1"]);
    assert_accept_brings_only_the_work(&world);
}

#[test]
fn a_crash_in_a_sync() {
    let world = diverged();
    kill_half_way(&world, &["sync", "a"]);
    world.shell("rm -r mine");
    assert_accept_brings_only_the_work(&world);
}

#[test]
fn a_path_that_cannot_be_restored_in_a_rollback_past_a_sync() {
    let world = diverged();
    write(&world.project.join("notes.txt"), "edited\n");
    world.ok(&["sync", "a"]);
    let path = world.workspace("a").join("notes.txt");
    let obstacle = format!(".foredeck-{:.32}.tmp/.git", hash_of(&path));
    std::fs::create_dir_all(path.with_file_name(&obstacle)).unwrap();
    assert_contains(world.fails(1, &["rollback", "a", "--to", "1"]), "notes.txt");
    std::fs::remove_dir_all(path.with_file_name(obstacle).parent().unwrap()).unwrap();
    assert_accept_brings_only_the_work(&world);
}

#[test]
fn a_rollback_to_a_commit_that_went_with_the_freed_workspace() {
    let world = diverged();
    world.shell("foredeck land a; foredeck gc");
    assert_eq!(world.json(&["rollback", "a", "--to", "1"])["not_covered"][0], ".git");
    let before = files(&world.project);
    world.ok(&["accept", "a"]);
    assert!(files(&world.project) == before);
}
