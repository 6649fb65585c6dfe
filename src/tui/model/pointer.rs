//! What the mouse can point at. Drawing says where each of these is.

use ratatui::layout::Rect;

use super::{Moment, Tab};
use crate::run::{RequestId, RunId, StepNumber};
use crate::tui::intent::Intent;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Region(Region),
    Divider(Divider),
    /// Clicking it is like pressing its key.
    Action(Intent),
    Run(RunId),
    Tab(Tab),
    Step(StepNumber),
    Moment(Moment),
    DiffRow(usize),
    /// The row that begins a file or a fold.
    DiffHeading(usize),
    Request(RequestId),
    /// An entry, a field or an option of the top overlay.
    Item(usize),
}

/// What the wheel scrolls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    List,
    Tab,
    Detail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Divider {
    List,
    /// Between the feed and its step, which share this area.
    Above(Rect),
    Beside(Rect),
}
