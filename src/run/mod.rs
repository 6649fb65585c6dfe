//! Events, and the [`Run`] and [`Feed`] that they fold into. Pure: no I/O and no clock.

mod action;
mod brief;
mod budget;
mod change;
mod checkout;
mod closing;
mod conversation;
mod custody;
mod event;
mod evidence;
mod feed;
mod finding;
mod github;
mod goal;
mod history;
mod host;
mod ids;
mod item;
mod ledger;
mod origin;
mod parents;
mod progress;
mod ranking;
mod request;
mod review;
mod shards;
mod state;
mod step;
mod surroundings;
mod ticket;
mod verdict;

pub use action::*;
pub use brief::*;
pub use budget::*;
pub use change::*;
pub use checkout::*;
pub use closing::*;
pub use conversation::*;
pub use custody::*;
pub use event::*;
pub use evidence::*;
pub use feed::*;
pub use finding::*;
pub use github::*;
pub use goal::*;
pub use history::*;
pub use host::*;
pub use ids::*;
pub use item::*;
pub use ledger::*;
pub use origin::*;
pub use parents::*;
pub use progress::*;
pub use ranking::*;
pub use request::*;
pub use review::*;
pub use shards::*;
pub use state::*;
pub use step::*;
pub use surroundings::*;
pub use ticket::*;
pub use verdict::*;

/// Lets serde leave out fields that hold nothing, which keeps the journal small.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
