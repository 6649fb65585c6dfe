//! The tools: SWE-agent's viewer, search and guarded edits; a shell, Python and the web; and MCP servers.

mod child;
mod edit;
mod fetch;
mod gate;
mod guard;
mod mcp;
mod place;
mod plan;
mod python;
mod request;
mod result;
mod search;
mod shell;
mod syntax;
mod text_file;
mod view;

use serde_json::Value;

pub use gate::Gate;
pub use place::Place;
pub use request::Request;

use super::conversation::{Call, Observation};
use super::model::ToolDescription;
use crate::config::Settings;
use crate::problem::Result;
use edit::Change;
pub use edit::Seen;
use result::ToolResult;

pub struct Tools {
    pub place: Place,
    pub descriptions: Vec<ToolDescription>,
    pub seen: Seen,
    shell: shell::Shell,
    python: python::Python,
    searches: search::Searches,
    guard: guard::Guard,
    fetcher: fetch::Fetcher,
    servers: mcp::Servers,
}

impl Tools {
    /// `offered` are the client's MCP servers.
    pub async fn start(place: Place, settings: &Settings, offered: &Value) -> Result<Self> {
        let mut descriptions = request::own_tools()?;
        Ok(Self {
            servers: mcp::Servers::start(&place, offered, &settings.mcp_servers, &mut descriptions).await,
            shell: shell::Shell::new(&place),
            python: python::Python::default(),
            searches: search::Searches::default(),
            guard: guard::Guard::new(settings.linters.clone()),
            fetcher: fetch::Fetcher::default(),
            seen: Seen::new(),
            descriptions,
            place,
        })
    }

    /// Forgets what earlier calls left in memory, and ends what they left running.
    pub fn restart(&mut self) {
        self.shell = shell::Shell::new(&self.place);
        self.python = python::Python::default();
        self.searches = search::Searches::default();
    }

    /// About MCP servers that could not be started.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.servers.warnings)
    }

    pub fn understand(&self, call: &Call) -> Result<Request, String> {
        Request::read(call, &self.descriptions, self.servers.has(&call.tool))
    }

    pub async fn run(&mut self, request: Request, gate: &mut Gate) -> Observation {
        let place = &self.place;
        let outcome = match request {
            Request::Bash { command, timeout } => self.shell.run(place, &command, timeout, gate).await,
            Request::Python { code, timeout } => self.python.run(place, &code, timeout, gate).await,
            Request::View { path, line } => view::view(place, &path, line, gate).await,
            Request::Search { pattern, path, page } => self.searches.search(place, pattern, path, page, gate).await,
            Request::FindFile { pattern } => search::find_file(place, pattern, gate).await,
            Request::Edit { path, start_line, end_line, text } => {
                self.edit(&path, Change::Lines { first: start_line, last: end_line, text }, gate).await
            }
            Request::Replace { path, old, new } => self.edit(&path, Change::Text { old, new }, gate).await,
            Request::Create { path, text } => self.edit(&path, Change::Whole { text }, gate).await,
            Request::Fetch { url, page } => self.fetcher.fetch(&url, page, gate).await,
            Request::Plan { steps } => Ok(plan::plan(&steps, &gate.client)),
            Request::Mcp { tool, arguments } => self.servers.call(&tool, arguments, gate).await,
        };
        outcome.unwrap_or_else(|observation| observation)
    }

    async fn edit(&mut self, path: &str, change: Change, gate: &mut Gate) -> ToolResult {
        edit::Editor { place: &self.place, seen: &self.seen, guard: &mut self.guard }.edit(path, &change, gate).await
    }
}
