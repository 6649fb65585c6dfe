//! GitHub, by its REST API. It knows nothing of the supervisor.

mod api;
mod limits;
mod shapes;
mod site;
mod token;
mod transport;

pub use api::{Api, NewPullRequest};
pub use shapes::*;
pub use site::Site;
pub use token::Token;
