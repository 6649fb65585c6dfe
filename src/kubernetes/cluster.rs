//! Calling `kubectl`.

use std::process::{Output, Stdio};
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;

use super::manifest::Owner;
use super::refusal::explain;
use super::status::{PodStatus, image_remedy};
use crate::config::KubernetesSettings;
use crate::limits::{LARGEST_FILE, describe_json_error};
use crate::problem::{Problem, ProblemKind, Result};
use crate::process::Environment;
use crate::text::one_line;

const PATIENCE: Duration = Duration::from_secs(45);
const CHECK_KUBECTL: &str = "Check that `kubectl get pods --output=json` prints only JSON.";
/// Each call is a large process, and hundreds of runs may wait for their pods.
static CALLS: Semaphore = Semaphore::const_new(6);

#[derive(Clone)]
pub struct Cluster {
    /// With the flags that choose the context and the namespace.
    kubectl: Vec<String>,
    environment: Environment,
}

impl Cluster {
    /// All that Foredeck needs, as `kubectl auth can-i` takes it. `kubernetes/rbac.yaml` grants the same.
    pub const RIGHTS: [&str; 5] =
        ["create pods", "get pods", "list pods", "delete pods", "create pods --subresource=exec"];

    pub fn new(settings: &KubernetesSettings, environment: &Environment) -> Self {
        let flags = [("context", &settings.context), ("namespace", &settings.namespace)].into_iter();
        let flags = flags.filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)));
        Self { kubectl: std::iter::once("kubectl".to_owned()).chain(flags).collect(), environment: environment.clone() }
    }

    /// The command that gives the pod's supervisor on stdio.
    pub fn relay(&self, pod: &str) -> Vec<String> {
        let exec = ["exec", "--stdin", "--container=run", pod, "--", "foredeck", "relay"];
        self.kubectl.iter().cloned().chain(exec.map(str::to_owned)).collect()
    }

    pub fn wrong_image(cause: impl Into<String>) -> Problem {
        Problem::new(cause, image_remedy())
    }

    /// Gives what it printed. `auth can-i` fails when it says no, which is an answer all the same.
    async fn call(&self, arguments: &[&str], input: &str) -> Result<String> {
        let _turn = CALLS.acquire().await;
        let mut command = tokio::process::Command::new(&self.kubectl[0]);
        command.args(&self.kubectl[1..]).args(arguments).env_clear().envs(&self.environment.0).kill_on_drop(true);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(|error| {
                Problem::new(format!("`kubectl` cannot be run: {error}"), "Install it, and put it on your PATH.")
            })?;
        let finished = async {
            if let Some(mut stdin) = child.stdin.take() {
                // If it has ended, its own words say why.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
            let (stdout, stderr) =
                tokio::try_join!(read_output(child.stdout.take()), read_output(child.stderr.take()))?;
            Ok::<_, Problem>(Output { status: child.wait().await.map_err(Problem::internal)?, stdout, stderr })
        };
        let output = tokio::time::timeout(PATIENCE, finished).await.map_err(|_| {
            let cause = format!("the cluster has not answered for {} seconds", PATIENCE.as_secs());
            Problem::new(cause, "Check the network, and that `kubectl` asks for no login.")
                .of_kind(ProblemKind::HostUnreachable)
        })??;
        let said = String::from_utf8_lossy(&output.stderr);
        if output.status.success() || output.stdout.starts_with(b"no") {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let unknown = || Problem::new(format!("kubectl failed: {}", one_line(&said, 400)), "Run `foredeck doctor`.");
        Err(explain(&said).unwrap_or_else(unknown))
    }

    pub async fn create(&self, manifest: &Value) -> Result<()> {
        self.call(&["create", "--filename=-"], &manifest.to_string()).await.map(drop)
    }

    /// Fails where [`Self::create`] would.
    pub async fn rehearse(&self, manifest: &Value) -> Result<()> {
        self.call(&["create", "--filename=-", "--dry-run=server"], &manifest.to_string()).await.map(drop)
    }

    pub async fn status(&self, pod: &str) -> Result<PodStatus> {
        match self.call(&["get", "pod", pod, "--ignore-not-found", "--output=json"], "").await?.trim() {
            "" => Ok(PodStatus::Absent),
            text => serde_json::from_str(text).map(|pod| PodStatus::of(&pod)).map_err(|error| {
                Problem::new(format!("kubectl's answer cannot be read: {}", describe_json_error(&error)), CHECK_KUBECTL)
            }),
        }
    }

    /// Returns before it is gone. Nothing in it is needed any more, so it gets little time to end.
    pub async fn delete(&self, pod: &str) -> Result<()> {
        self.call(&["delete", "pod", pod, "--ignore-not-found", "--wait=false", "--grace-period=1"], "").await.map(drop)
    }

    pub async fn pods_of(&self, owner: &Owner) -> Result<Vec<String>> {
        let listed = self.call(&["get", "pods", "--output=name", "--selector", &owner.selector()], "").await?;
        Ok(listed.lines().filter_map(|line| line.strip_prefix("pod/")).map(str::to_owned).collect())
    }

    pub async fn has_right(&self, right: &str) -> Result<bool> {
        let arguments: Vec<_> = ["auth", "can-i"].into_iter().chain(right.split(' ')).collect();
        Ok(self.call(&arguments, "").await?.starts_with("yes"))
    }
}

async fn read_output(stream: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        stream.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes).await.map_err(Problem::internal)?;
    }
    let cause = || format!("kubectl printed more than the limit of {} MiB", LARGEST_FILE >> 20);
    if bytes.len() <= LARGEST_FILE { Ok(bytes) } else { Err(Problem::new(cause(), CHECK_KUBECTL)) }
}
