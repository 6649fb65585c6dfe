//! What a user can do where the system refuses the sandbox.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::problem::{Problem, Result};

const PROFILE_FILE: &str = "/etc/apparmor.d/foredeck";

fn kernel_setting(name: &str) -> Option<u64> {
    std::fs::read_to_string(Path::new("/proc/sys").join(name)).ok()?.trim().parse().ok()
}

/// Ubuntu, from 23.10 on, gives user namespaces only to programs that have an AppArmor profile for them.
pub fn needs_profile() -> bool {
    kernel_setting("kernel/apparmor_restrict_unprivileged_userns") == Some(1)
}

pub(super) fn for_this_machine(executable: &Path) -> String {
    let switch_on = |name: &str, value: u32| format!("Switch user namespaces on with `sudo sysctl {name}={value}`.");
    match () {
        () if !cfg!(target_os = "linux") => {
            "The sandbox is untested on this system. Please report this with `foredeck doctor --report`.".to_owned()
        }
        () if needs_profile() => format!(
            "AppArmor keeps user namespaces from programs without a profile. `foredeck doctor --fix sandbox` installs \
             one for {}, with sudo.",
            executable.display()
        ),
        () if kernel_setting("user/max_user_namespaces") == Some(0) => switch_on("user.max_user_namespaces", 15000),
        () if kernel_setting("kernel/unprivileged_userns_clone") == Some(0) => {
            switch_on("kernel.unprivileged_userns_clone", 1)
        }
        () => "It needs Linux 5.12 or later, with unprivileged user namespaces. Docker needs `--security-opt` with \
               `seccomp=unconfined`, `apparmor=unconfined` and `systempaths=unconfined`."
            .to_owned(),
    }
}

/// Lets this one program use user namespaces, and restricts nothing. Ubuntu ships the same for Chrome and Podman.
pub fn profile(executable: &Path) -> Result<String> {
    let is_plain = |path: &&str| !path.contains(|next: char| next.is_control() || r#""\*?[]{}^"#.contains(next));
    let path = executable.to_str().filter(is_plain).ok_or_else(|| {
        Problem::new(
            format!("AppArmor would read {} as a pattern", executable.display()),
            "Move the program to a plainer path.",
        )
    })?;
    Ok(format!(
        "abi <abi/4.0>,\ninclude <tunables/global>\n\nprofile foredeck \"{path}\" flags=(unconfined) {{\n  userns,\n}}\n"
    ))
}

/// Sudo asks for the password on the terminal.
pub fn install_profile(profile: &str) -> Result<()> {
    let script = r#"cat > "$0" && apparmor_parser --replace "$0""#;
    let install = || {
        let mut sudo = Command::new("sudo").args(["sh", "-c", script, PROFILE_FILE]).stdin(Stdio::piped()).spawn()?;
        let written = sudo.stdin.take().map_or(Ok(()), |mut input| input.write_all(profile.as_bytes()));
        sudo.wait().and_then(|status| written.map(|()| status))
    };
    let failure = match install() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Err(Problem::new(
        format!("the AppArmor profile was not installed: sudo gave {failure}"),
        format!("Have an administrator save it as {PROFILE_FILE} and run `apparmor_parser --replace {PROFILE_FILE}`."),
    ))
}
