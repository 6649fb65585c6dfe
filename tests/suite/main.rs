//! Tests of the real binary, with scripted agents. One test binary keeps builds quick.

mod accept;
mod accounts;
mod audit;
mod bad_input;
mod builtin_actions;
mod builtin_files;
mod builtin_models;
mod builtin_sessions;
mod checkpoints;
mod cleanup;
mod dashboard;
mod demo;
mod goals;
mod goals_items;
mod goals_verifiers;
mod inbox;
mod landing;
mod lifecycle;
mod oversight;
mod planning;
mod policy;
mod preparation;
mod redirect;
mod skills;
mod support;
mod toolchains;
