//! The paths that have changed, as a tree of names.

use std::collections::HashMap;

/// The paths that events have named, as a tree.
#[derive(Default)]
pub struct Changed {
    /// A folder that is named may be another one altogether, so nothing below it can be relied on.
    pub is_named: bool,
    pub below: HashMap<Box<[u8]>, Changed>,
}
