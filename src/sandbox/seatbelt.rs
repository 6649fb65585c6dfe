//! A sandbox from macOS's Seatbelt. It has never run on a Mac, so the self-test alone decides whether it is used.
//!
//! Seatbelt mounts nothing. So HOME names the private folder, and links in it stand for the mounts below it.

use std::fmt::Write;
use std::path::Path;

use super::layout::Mount;
use super::plan::Plan;

const START: &str = r#"(version 1)
(allow default)
(deny file-write* network* appleevent-send lsopen job-creation signal)
(allow signal (target same-sandbox))
(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/ptmx" "/dev/dtracehelper") (regex #"^/dev/(fd/|ttys)"))
(allow network-bind network-inbound (local ip "localhost:*"))
"#;

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
}

/// The last rule that matches wins.
fn profile(plan: &Plan) -> String {
    let mut rules: Vec<(&Path, &str)> = Vec::new();
    const OPEN: &str = "allow file-read* file-write* network*";
    for (path, mount) in plan.layout.mounts() {
        match mount {
            Mount::ReadOnly(source) => {
                rules.extend(["allow file-read*", "deny file-write* network*"].map(|rule| (&**source, rule)))
            }
            Mount::Writable(source) if source == path => rules.push((path, OPEN)),
            Mount::Writable(source) | Mount::Private(source) => {
                // Git could not work without its settings.
                let is_read = path.ends_with("trusted") || path.ends_with("hooks");
                rules.push((path, if is_read { "allow file-read*" } else { "deny file-read-data" }));
                rules.extend([(path, "deny file-write* network*"), (source, OPEN)]);
            }
            Mount::Hidden => rules.push((path, "deny file-read-data file-write* network*")),
            Mount::Pinned => rules.push((path, "deny file-write*")),
            Mount::Link(_) => {}
        }
    }
    rules.sort_by_key(|(path, _)| *path);
    let mut profile = START.to_owned();
    for (path, rule) in rules {
        let _ = writeln!(profile, "({rule} (subpath {}))", quoted(path));
    }
    for port in &plan.ports {
        let _ = writeln!(profile, "(allow network-outbound (remote ip \"localhost:{port}\"))");
    }
    profile
}

/// Returns only if the program could not be started.
#[cfg(not(target_os = "linux"))]
pub fn enter(plan: &Plan, command: std::process::Command) -> std::io::Result<u8> {
    use std::os::unix::process::CommandExt;
    for (path, mount) in plan.layout.mounts() {
        if let Mount::ReadOnly(target) | Mount::Writable(target) | Mount::Link(target) = mount
            && let Some(link) = super::private::PrivateFile::below_mount(&plan.layout, path)
        {
            let _ = link.link_to(target);
        }
    }
    let mut contained = std::process::Command::new("/usr/bin/sandbox-exec");
    contained.args(["-p", &profile(plan), "--"]).arg(command.get_program()).args(command.get_args());
    Err(contained.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?)))).exec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deeper_rule_comes_later_and_a_name_stays_text() {
        let mut plan = Plan { ports: vec![20010], ..Plan::default() };
        plan.layout.set("/Users/a", Mount::Private("/Users/a/state/1/home".into()));
        plan.layout.set("/Users/a/state", Mount::Hidden);
        plan.layout.share(r#"/Users/a/state/1/x") (allow default"#.as_ref());
        let profile = profile(&plan);
        let position = |text: &str| profile.find(text).unwrap_or_else(|| panic!("{text} is not in {profile}"));
        let hidden = position(r#"(deny file-read-data file-write* network* (subpath "/Users/a/state"))"#);
        assert!(hidden < position(r#"network* (subpath "/Users/a/state/1/home"))"#));
        assert!(hidden < position(r#"(subpath "/Users/a/state/1/x\") (allow default"))"#));
        position(r#"(remote ip "localhost:20010")"#);
    }
}
