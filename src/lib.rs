//! Foredeck is a program, not a library: its interface is the command line.
//! `docs/architecture.md` describes these modules and the order in which they may import each other.

mod acp;
mod builtin;
mod cli;
mod config;
mod demo;
mod encoding;
mod fault;
mod file;
mod forge;
#[cfg(test)]
mod fuzz;
mod goal;
mod grammar;
mod journal;
mod json;
mod kubernetes;
mod limits;
mod lines;
mod narrate;
mod policy;
mod problem;
mod process;
mod protocol;
mod review;
mod run;
mod sandbox;
mod secrets;
mod shell;
mod skills;
mod supervisor;
mod text;
mod toolbox;
mod trajectory;
mod tui;
mod watchdog;
mod web;
mod workspace;

#[doc(hidden)]
pub use cli::main;
