//! What the services work with.

use std::sync::Arc;

use crate::supervisor::github::Github;
use crate::supervisor::hosts::Hosts;
use crate::supervisor::hub::Hub;
use crate::supervisor::registry::Registry;
use crate::supervisor::start::Starter;

#[derive(Clone)]
pub struct Services {
    pub hub: Arc<Hub>,
    pub registry: Arc<Registry>,
    pub hosts: Arc<Hosts>,
    pub starter: Starter,
    pub github: Arc<Github>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    User,
    /// Also a check, or anything else that descends from the supervisor.
    Agent,
}
