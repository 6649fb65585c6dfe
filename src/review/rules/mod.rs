//! What is looked for in a change, a file for each kind. No rule runs anything.

mod assertions;
pub mod configuration;
pub mod conflicts;
pub mod dependencies;
pub mod dropped;
pub mod leftovers;
pub mod rejected;
pub mod revived;
pub mod secrets;
pub mod skips;
pub mod special_cases;
pub mod stray;
pub mod suppressions;
pub mod tests;
mod weakening;
