//! The pod that a run gets.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::inside::VARIABLE;
use crate::config::{Folders, KubernetesSettings};
use crate::problem::{FileContext, Problem, Result};
use crate::process::Environment;

/// Of a template. An alias counts as all that it stands for.
const MOST_NODES: usize = 50_000;
const DEEPEST: usize = 64;
const USER: u32 = 1000;
const HOME: &str = "/home/foredeck";
const STATE: &str = "/var/lib/foredeck";

/// One project of one state folder. Its pods carry it as a label, and no others are ever touched.
pub struct Owner(String);

impl Owner {
    const LABEL: &str = "foredeck/owner";

    pub fn new(identity: &str, project: &Path) -> Self {
        Self(blake3::hash(format!("{identity} {}", project.display()).as_bytes()).to_hex()[..32].to_owned())
    }

    pub(super) fn selector(&self) -> String {
        format!("app.kubernetes.io/managed-by=foredeck,{}={}", Self::LABEL, self.0)
    }

    /// The same again after a crash, so that a pod that was made just before is found.
    pub fn pod_name(&self, run: &str, trip: u32) -> String {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '-' };
        let stem: String = run.chars().map(plain).take(40).collect();
        format!("foredeck-{stem}-{}", &blake3::hash(format!("{} {run} {trip}", self.0).as_bytes()).to_hex()[..10])
    }
}

pub fn manifest(
    settings: &KubernetesSettings,
    folders: &Folders,
    environment: &Environment,
    owner: &Owner,
    name: &str,
) -> Result<Value> {
    let amounts = [("cpu", &settings.cpu), ("memory", &settings.memory)].into_iter();
    let amounts: Map<_, _> =
        amounts.filter_map(|(name, amount)| Some((name.to_owned(), amount.as_ref()?.to_string().into()))).collect();
    let volumes = [("foredeck-home", HOME), ("foredeck-state", STATE), ("foredeck-tmp", "/tmp")];
    let variables =
        [("HOME", HOME), ("FOREDECK_HOME", STATE)].map(|(name, value)| json!({"name": name, "value": value}));
    let mut pod = json!({"spec": {
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": {
            "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumes": volumes.map(|(name, _)| json!({"name": name, "emptyDir": {}})),
        "containers": [{
            "name": "run",
            "image": settings.image,
            "command": ["foredeck", "supervisor", "--foreground"],
            "env": variables,
            "envFrom": Vec::from_iter(settings.secret.iter().map(|name| json!({"secretRef": {"name": name}}))),
            "resources": {"requests": amounts, "limits": amounts},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": volumes.map(|(name, path)| json!({"name": name, "mountPath": path})),
        }],
    }});
    if let Some(listed) = &settings.template {
        merge(
            &mut pod,
            read_template(&environment.expand_path(listed).unwrap_or_else(|| folders.config.join(listed)))?,
        );
    }
    // Foredeck relies on these, whatever the template says.
    let labels = json!({"app.kubernetes.io/managed-by": "foredeck", Owner::LABEL: owner.0});
    let container = json!({"name": "run", "env": [{"name": VARIABLE, "value": name}]});
    merge(
        &mut pod,
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": null, "labels": labels},
            "spec": {"restartPolicy": "Never", "containers": [container]},
        }),
    );
    Ok(pod)
}

fn read_template(path: &Path) -> Result<Value> {
    let bytes = crate::limits::read_whole(crate::file::open(path).at("read the template", path)?, path)?;
    parse_template(&crate::encoding::decode(&bytes).lines())
        .map_err(|problem| problem.during(&path.display().to_string()))
}

fn parse_template(text: &str) -> Result<Value> {
    let remedy = "Write a part of a pod in YAML or JSON, with `spec` and perhaps `metadata` at the top.";
    let unreadable = |error: serde_saphyr::Error| match error.to_string().lines().next().unwrap_or_default() {
        said if said.contains("budget breached") || said.contains("recursion limit") => Problem::new(
            format!("it is past the limit of {MOST_NODES} keys and values, or of {DEEPEST} levels"),
            remedy,
        ),
        said => Problem::new(said, remedy),
    };
    let options =
        serde_saphyr::options! { budget: serde_saphyr::budget! { max_nodes: MOST_NODES, max_depth: DEEPEST } };
    let template: Option<Map<String, Value>> =
        serde_saphyr::from_str_with_options(text, options).map_err(unreadable)?;
    let template = template.unwrap_or_default();
    match template.iter().find(|(key, value)| match key.as_str() {
        "metadata" | "spec" => !value.is_object() && !value.is_null(),
        "kind" => **value != "Pod",
        key => key != "apiVersion",
    }) {
        Some((key, _)) => Err(Problem::new(format!("its `{key}` is not that of a pod"), remedy)),
        None => Ok(Value::Object(template.into_iter().filter(|(_, value)| !value.is_null()).collect())),
    }
}

/// Tables merge, and so do the tables in a list that have the same mount path or name. A null removes.
fn merge(base: &mut Value, addition: Value) {
    let key = |item: &Value| item.get("mountPath").or(item.get("name")).cloned();
    match (base, addition) {
        (Value::Object(base), Value::Object(fields)) => {
            for (name, value) in fields {
                if value.is_null() {
                    base.remove(&name);
                } else {
                    merge(base.entry(name).or_insert(if value.is_object() { json!({}) } else { Value::Null }), value);
                }
            }
        }
        (Value::Array(base), Value::Array(items)) if items.iter().all(Value::is_object) => {
            let present = base.len();
            for item in items {
                match base[..present].iter_mut().find(|known| key(known).is_some() && key(known) == key(&item)) {
                    Some(known) => merge(known, item),
                    None => base.push(item),
                }
            }
        }
        (base, addition) => *base = addition,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_adds_to_the_container_and_replaces_a_mount() {
        let mounts = json!([{"name": "own", "mountPath": "/tmp"}]);
        let mut pod =
            json!({"spec": {"a": 1, "containers": [{"name": "run", "command": ["x"], "volumeMounts": mounts}]}});
        let text = "spec:\n  a: null\n  containers:\n  - name: run\n    command: [sh]\n    volumeMounts:\n    \
            - {name: theirs, mountPath: /tmp}\n  - name: db\n";
        merge(&mut pod, parse_template(text).unwrap());
        let run = json!({"name": "run", "command": ["sh"], "volumeMounts": [{"name": "theirs", "mountPath": "/tmp"}]});
        assert_eq!(pod, json!({"spec": {"containers": [run, {"name": "db"}]}}));
    }

    #[test]
    fn a_template_that_is_no_pod_is_refused() {
        assert_eq!(parse_template("# nothing yet\n").unwrap(), json!({}));
        assert_eq!(parse_template("{\n\t\"spec\": {\"a\": 1}\n}").unwrap(), json!({"spec": {"a": 1}}));
        for text in ["containers: []", "kind: Deployment", "spec: 3", "- a", "spec: {"] {
            assert!(parse_template(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_mutated_template_is_merged_or_refused() {
        let samples = [
            "kind: Pod\nmetadata: {labels: &l {a: b}}\nspec:\n  nodeSelector: *l\n  containers:\n  - name: run\n    args:\n    - |\n      x\n",
            r#"{"spec": {"a": null, "containers": [{"name": "run", "volumeMounts": [{"mountPath": "/tmp"}]}]}}"#,
        ];
        crate::fuzz::survives(samples, |input| match parse_template(&crate::encoding::decode(input).lines()) {
            Ok(template) => {
                let mut pod = json!({"spec": {"a": 1, "containers": [{"name": "run", "volumeMounts": []}]}});
                merge(&mut pod, template);
                assert!(pod["spec"].is_object());
            }
            Err(problem) => crate::fuzz::assert_explained(&problem),
        });
    }
}
