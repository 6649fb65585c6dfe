//! What a supervisor knows of the pod that it runs in.

/// Set in the pods that Foredeck makes.
pub(super) const VARIABLE: &str = "FOREDECK_POD";

pub fn is_in_pod() -> bool {
    std::env::var_os(VARIABLE).is_some()
}

/// Whether the kernel has killed one of the pod's processes for passing the memory limit.
pub fn ran_out_of_memory() -> bool {
    let counters = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];
    let has_killed = |text: String| text.lines().filter_map(|line| line.strip_prefix("oom_kill ")).any(|it| it != "0");
    is_in_pod() && counters.into_iter().flat_map(std::fs::read_to_string).any(has_killed)
}
