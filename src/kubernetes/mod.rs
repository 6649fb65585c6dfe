//! Pods for runs, through the user's own `kubectl`, which knows their kubeconfig and how they log in.

mod cluster;
mod inside;
mod manifest;
mod refusal;
mod status;

pub use cluster::Cluster;
pub use inside::{is_in_pod, ran_out_of_memory};
pub use manifest::{Owner, manifest};
pub use refusal::explain;
pub use status::PodStatus;
