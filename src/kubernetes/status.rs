//! How a pod stands, as far as its run cares.

use serde_json::Value;

use crate::problem::Problem;
use crate::text::one_line;

#[derive(Debug, PartialEq, Eq)]
pub enum PodStatus {
    Absent,
    Starting,
    Running,
    /// It is being deleted.
    Ending,
    /// It starts by itself once this is mended.
    Stuck(Problem),
    /// The kubelet keeps trying, although that seldom helps.
    Unpulled(Problem),
    /// It was stopped through no fault of the run's, for this reason.
    Evicted(String),
    Failed(Problem),
}

impl PodStatus {
    pub fn out_of_memory() -> Problem {
        Problem::new("its pod ran out of memory", "Raise `memory` for the host in config.toml, then resume the run.")
    }

    pub(super) fn of(pod: &Value) -> Self {
        let (status, text) = (&pod["status"], |value: &Value| one_line(value.as_str().unwrap_or_default(), 400));
        let list = |name: &str| status[name].as_array().into_iter().flatten();
        let own = list("containerStatuses").find(|it| it["name"] == "run").map_or(&Value::Null, |it| &it["state"]);
        let states = || list("initContainerStatuses").chain(list("containerStatuses")).map(|it| &it["state"]);
        let condition =
            |kind: &str, value: &str| list("conditions").find(|it| it["type"] == kind && it["status"] == value);
        if pod["metadata"]["deletionTimestamp"].is_string() {
            return Self::Ending;
        }
        if status["phase"] == "Failed" && status["reason"].is_string() {
            return Self::Evicted(format!("{}: {}", text(&status["reason"]), text(&status["message"])));
        }
        if own["running"].is_object() {
            return Self::Running;
        }
        if let Some(ended) =
            states().map(|it| &it["terminated"]).find(|it| it["exitCode"].as_i64().is_some_and(|code| code != 0))
        {
            return match (condition("DisruptionTarget", "True"), ended["reason"] == "OOMKilled") {
                (_, true) => Self::Failed(Self::out_of_memory()),
                (Some(disruption), _) => Self::Evicted(text(&disruption["message"])),
                _ => Self::Failed(Problem::new(
                    format!("its pod ended with exit code {}: {}", ended["exitCode"], text(&ended["message"])),
                    image_remedy(),
                )),
            };
        }
        if own["terminated"].is_object() {
            return Self::Evicted("its supervisor was told to stop".to_owned());
        }
        if let Some(unscheduled) = condition("PodScheduled", "False") {
            return Self::Stuck(Problem::new(
                format!("its pod is pending, and unschedulable: {}", text(&unscheduled["message"])),
                "It starts when a node has room. Lower `cpu` or `memory`, or check the template's node selector.",
            ));
        }
        let waiting = states().map(|it| &it["waiting"]).find(|it| it["message"].is_string()).unwrap_or(&Value::Null);
        let pull = || {
            Problem::new(
                format!("the image cannot be pulled: {}", text(&waiting["message"])),
                "Check `image` in config.toml. A private registry needs `imagePullSecrets` in the template.",
            )
        };
        match waiting["reason"].as_str() {
            None | Some("ContainerCreating" | "PodInitializing") => Self::Starting,
            Some("ErrImagePull" | "ImagePullBackOff") => Self::Unpulled(pull()),
            Some("InvalidImageName" | "ErrImageNeverPull") => Self::Failed(pull()),
            Some(_) => Self::Stuck(Problem::new(
                format!("its pod cannot start: {}", text(&waiting["message"])),
                "It starts by itself once that is mended. Check the host's `secret` and its template.",
            )),
        }
    }
}

pub(super) fn image_remedy() -> String {
    format!(
        "The image needs git and Foredeck {} on its PATH. Build it again, then resume the run.",
        env!("CARGO_PKG_VERSION")
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with(state: Value, more: Value) -> PodStatus {
        let mut status = more;
        status["containerStatuses"] = json!([{"name": "run", "state": state}]);
        PodStatus::of(&json!({"status": status}))
    }

    #[test]
    fn a_pod_that_was_stopped_from_outside_is_not_the_runs_failure() {
        let killed = |reason: &str| json!({"terminated": {"exitCode": 137, "reason": reason}});
        let evicted = json!({"phase": "Failed", "reason": "Evicted", "message": "low on memory"});
        let disrupted = json!({"conditions": [{"type": "DisruptionTarget", "status": "True", "message": "drained"}]});
        assert_eq!(with(killed("Error"), evicted), PodStatus::Evicted("Evicted: low on memory".into()));
        assert_eq!(with(killed("Error"), disrupted), PodStatus::Evicted("drained".into()));
        assert_eq!(with(killed("OOMKilled"), json!({})), PodStatus::Failed(PodStatus::out_of_memory()));
        assert!(matches!(with(killed("Error"), json!({})), PodStatus::Failed(_)));
        assert_eq!(with(json!({"waiting": {"reason": "ContainerCreating"}}), json!({})), PodStatus::Starting);
    }

    #[test]
    fn mutated_output_of_kubectl_gives_a_status_or_an_explanation() {
        let samples = [
            r#"{"metadata":{},"status":{"phase":"Failed","containerStatuses":[{"name":"run","state":{"terminated":{"exitCode":2,"message":"No"}}}]}}"#,
            r#"{"status":{"conditions":[{"type":"PodScheduled","status":"True"}],"containerStatuses":[{"state":{"waiting":{"reason":"ErrImagePull","message":"No"}}}]}}"#,
            "E1 12:00 dial tcp\nError from server (Forbidden): pods \"a\" is forbidden: exceeded quota: team\n",
            "E1 12:00 x\nThe connection to the server a:1 was refused\n",
        ];
        crate::fuzz::survives(samples, |input| {
            crate::kubernetes::explain(&String::from_utf8_lossy(input)).iter().for_each(crate::fuzz::assert_explained);
            if let Ok(PodStatus::Stuck(problem) | PodStatus::Unpulled(problem) | PodStatus::Failed(problem)) =
                serde_json::from_slice(input).map(|pod| PodStatus::of(&pod))
            {
                crate::fuzz::assert_explained(&problem);
            }
        });
    }
}
