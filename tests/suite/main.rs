//! Tests of the real binary, with scripted agents. One test binary keeps builds quick.

mod accept;
mod accounts;
mod attach;
mod audit;
mod bad_input;
mod batch;
mod builtin_actions;
mod builtin_files;
mod builtin_models;
mod builtin_sessions;
mod checkpoints;
mod cleanup;
mod commits;
mod conversation;
mod custody;
mod custody_model;
mod dashboard;
mod dashboard_repositories;
mod dashboard_terminal;
mod dashboard_work;
mod demo;
mod endings;
mod faults;
#[cfg(target_os = "linux")]
mod faults_disk;
#[cfg(target_os = "linux")]
mod faults_kills;
mod git_states;
mod github;
mod github_watcher;
mod goals;
mod goals_broken;
mod goals_items;
mod goals_verifiers;
mod groups;
mod guards;
mod hosts;
mod inbox;
mod landing;
mod left_out;
mod lifecycle;
mod limits;
#[cfg(target_os = "linux")]
mod names;
mod odd_agents;
mod oversight;
mod parents;
mod planning;
mod pods;
mod policy;
mod preparation;
mod redirect;
mod restarts;
mod review;
mod review_experiments;
mod rewrites;
mod rules;
#[cfg(target_os = "linux")]
mod sandbox;
mod skills;
mod spares;
mod stored;
mod support;
mod surroundings;
mod toolchains;
mod typed_files;
