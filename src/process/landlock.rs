//! `--sandbox`: confines where a process tree may write, with Linux's Landlock. Reading and the network stay open.

use std::path::PathBuf;

use crate::run::Confinement;

/// Confines this thread, and all that it starts from now on, to writing below these paths.
#[cfg(target_os = "linux")]
pub fn confine(writable: &[PathBuf]) -> Confinement {
    use landlock::{
        ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus, path_beneath_rules,
    };
    // Version 3 is the first that also governs truncation.
    let writes = AccessFs::from_write(ABI::V3);
    let restrict = || -> Result<_, RulesetError> {
        Ruleset::default()
            .handle_access(writes)?
            .create()?
            .add_rules(path_beneath_rules(writable, writes))?
            .restrict_self()
    };
    match restrict().map(|status| status.ruleset) {
        Ok(RulesetStatus::FullyEnforced) => Confinement::Writes,
        Ok(RulesetStatus::PartiallyEnforced) => Confinement::MostWrites,
        _ => Confinement::Unavailable,
    }
}

#[cfg(not(target_os = "linux"))]
pub fn confine(_writable: &[PathBuf]) -> Confinement {
    Confinement::Unavailable
}

/// What this machine really enforces, found by trying it on a thread that then ends.
pub fn probe() -> Confinement {
    std::thread::spawn(|| confine(&[])).join().unwrap_or(Confinement::Unavailable)
}
