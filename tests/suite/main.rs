//! Tests of the real binary, with scripted agents. One test binary keeps builds quick.

mod accept;
mod bad_input;
mod checkpoints;
mod cleanup;
mod dashboard;
mod dashboard_terminal;
mod goals;
mod goals_items;
mod goals_verifiers;
mod inbox;
mod lifecycle;
mod oversight;
mod policy;
mod redirect;
mod support;
