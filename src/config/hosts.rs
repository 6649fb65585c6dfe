//! `[hosts.NAME]`: another machine, or a cluster that gives each run a pod.

use std::num::NonZeroUsize;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub enum HostSettings {
    /// Gives `foredeck relay` on the other machine.
    Command(Vec<String>),
    Kubernetes(Box<KubernetesSettings>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    command: Option<Vec<String>>,
    kubernetes: Option<Box<KubernetesSettings>>,
}

impl TryFrom<Table> for HostSettings {
    type Error = &'static str;

    fn try_from(table: Table) -> Result<Self, Self::Error> {
        match (table.command, table.kubernetes) {
            (Some(command), None) => Ok(Self::Command(command)),
            (None, Some(kubernetes)) => Ok(Self::Kubernetes(kubernetes)),
            _ => Err("a host needs either a `command` or a `kubernetes` table"),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KubernetesSettings {
    pub image: String,
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub cpu: Option<Quantity>,
    pub memory: Option<Quantity>,
    /// Its keys become the run's environment.
    pub secret: Option<String>,
    #[serde(default = "usual_pods")]
    pub max_running: NonZeroUsize,
    /// A file that is merged into the pod.
    pub template: Option<String>,
}

/// Each pod costs this machine one `kubectl` process.
fn usual_pods() -> NonZeroUsize {
    NonZeroUsize::MIN.saturating_add(49)
}

/// As Kubernetes writes amounts: "500m", "2Gi", or a bare number.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "give a number, or text such as \"500m\" or \"2Gi\"")]
pub enum Quantity {
    Number(f64),
    Text(String),
}

impl std::fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}
