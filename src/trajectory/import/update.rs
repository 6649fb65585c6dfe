//! What a piece of a log adds to its run.

use crate::run::Event;

/// What is new about one of the file's runs.
pub struct Update {
    /// Which run, from 0. Each is over before the next begins.
    pub index: usize,
    pub instance: Option<String>,
    pub task: Option<String>,
    pub events: Vec<Event>,
}
