//! What `kubectl` says when it fails, as a cause and a remedy. It gives no code for that, only these words.

use crate::problem::{Problem, ProblemKind};
use crate::text::one_line;

const LOGIN: &[&str] = &["Unauthorized", "must be logged in", "getting credentials", "provide credentials"];
const NETWORK: &[&str] = &[
    "Unable to connect to the server",
    "connection to the server",
    "dial tcp",
    "deadline exceeded",
    "Timeout",
    "ServiceUnavailable",
    "TooManyRequests",
    "InternalError",
];

/// Nothing if the words are none that Kubernetes uses. What may pass by itself is [`ProblemKind::HostUnreachable`].
pub fn explain(said: &str) -> Option<Problem> {
    // Lines of its own log come first, each with the time.
    let start = ["Error from server", "error: ", "The "].iter().filter_map(|lead| line_starting(said, lead)).min();
    let words = &said[start.or_else(|| said.trim_end().rfind('\n')).unwrap_or(0)..];
    let (detail, has) = (one_line(words, 400), |marks: &[&str]| marks.iter().any(|mark| words.contains(mark)));
    let after = |mark: &str| detail.split_once(mark).map_or(&*detail, |(_, rest)| rest).to_owned();
    let passing = |problem: Problem| problem.of_kind(ProblemKind::HostUnreachable);
    let problem = match () {
        () if has(LOGIN) => Problem::new(
            format!("your login to the cluster has expired or was refused: {detail}"),
            "Log in again, so that `kubectl get pods` works.",
        ),
        () if has(&["exceeded quota"]) => passing(Problem::new(
            format!("the namespace's quota has no room for its pod: {}", after("exceeded quota: ")),
            "It starts when there is room. Lower `cpu` or `memory`, or have the quota raised.",
        )),
        () if has(&["failed quota"]) => Problem::new(
            format!("the namespace's quota refuses its pod: {}", after("failed quota: ")),
            "Set `cpu` and `memory` for the host in config.toml.",
        ),
        () if has(&[" cannot "]) && has(&["orbidden"]) => Problem::new(
            format!("this is forbidden to your account: {}", after("is forbidden: ")),
            "Ask for the role in Foredeck's kubernetes/rbac.yaml. `foredeck doctor` lists the verbs that are missing.",
        ),
        () if has(NETWORK) => passing(Problem::new(
            format!("the cluster cannot be reached: {detail}"),
            "Check the network, and the host's `context`. Foredeck keeps trying.",
        )),
        () if has(&["Error from server", "is invalid", "error: context", "error loading config"]) => Problem::new(
            format!("Kubernetes refuses: {detail}"),
            "Correct the host's settings in config.toml, or its template.",
        ),
        () => return None,
    };
    Some(if problem.is(ProblemKind::Other) { problem.of_kind(ProblemKind::Cluster) } else { problem })
}

fn line_starting(text: &str, lead: &str) -> Option<usize> {
    text.match_indices(lead).map(|(at, _)| at).find(|&at| at == 0 || text[..at].ends_with('\n'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_quota_and_the_network_are_waited_for() {
        let forbidden = |why: &str| format!("Error from server (Forbidden): pods \"a\" is forbidden: {why}");
        for (said, cause, passes) in [
            (forbidden("exceeded quota: team, requested: pods=1"), "quota has no room for its pod: team,", true),
            (forbidden("User \"me\" cannot create resource \"pods\""), "forbidden to your account: User", false),
            (forbidden("violates PodSecurity \"restricted\""), "Kubernetes refuses", false),
            ("E1 12:00 dial tcp\nerror: You must be logged in to the server (Unauthorized)".into(), "login", false),
            ("E1 12:00 x\nThe connection to the server a:1 was refused\n".into(), "cannot be reached: The", true),
        ] {
            let problem = explain(&said).unwrap();
            assert!(problem.cause.contains(cause), "{problem}");
            assert_eq!(problem.is(ProblemKind::HostUnreachable), passes, "{problem}");
        }
        assert_eq!(explain("command terminated with exit code 2"), None);
    }
}
