//! Gives each target of a build tool its place in the summary.

use crate::shell::{Build, Deed, Meaning, Risk, Role, Word};

/// Replaces the table's clause if a target has a known meaning.
pub fn describe(words: &[Word], meaning: &mut Meaning) {
    let Some(build) = Build::read(&words.iter().map(|word| word.text.clone()).collect::<Vec<_>>()) else { return };
    let name = if build.tool == "mvn" { "Maven" } else { &build.tool };
    let mut deeds: Vec<Deed> = Vec::new();
    let mut is_known = false;
    for target in &build.targets {
        let (role, phrase) = match build.risk(target) {
            Risk::Publish => (Role::Effect, "publish the project with "),
            Risk::Install if build.tool == "mvn" => (Role::Effect, "install the project with "),
            _ if build.runs_tests(target) => (Role::Tests, "run the tests with "),
            _ => {
                match deeds.last_mut().filter(|deed| !deed.names.is_empty()) {
                    Some(deed) => deed.names.push(target.clone()),
                    None => {
                        let mut deed = Deed::new(Role::Effect, "run {}", vec![target.clone()]);
                        deed.object.insert_str(0, &format!("{} ", build.tool));
                        deeds.push(deed);
                    }
                }
                continue;
            }
        };
        is_known = true;
        deeds.push_mut(Deed::new(role, phrase, Vec::new())).add(name);
    }
    if is_known {
        if let Some(last) = deeds.last_mut().filter(|_| !build.source.is_empty()) {
            last.add(format!(" ({})", build.source.join(" ")));
        }
        meaning.deeds.splice(..1, deeds);
    }
}
