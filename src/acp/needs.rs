//! What an agent needs in a sandbox, beyond what its preset spells out.

use std::path::Path;

use crate::config::AgentNeeds;

/// In a preset's hosts or variables, stands for those of the common providers of models.
const PROVIDERS: &str = "{providers}";
const PROVIDER_HOSTS: &str = "api.anthropic.com api.openai.com auth.openai.com chatgpt.com openrouter.ai api.x.ai \
                              generativelanguage.googleapis.com api.groq.com api.mistral.ai api.deepseek.com";
const PROVIDER_KEYS: &str = "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN OPENAI_API_KEY OPENROUTER_API_KEY XAI_API_KEY \
                             GEMINI_API_KEY GOOGLE_GENERATIVE_AI_API_KEY GROQ_API_KEY MISTRAL_API_KEY DEEPSEEK_API_KEY";

/// An agent without a list of its own gets the files and the variables that bear its name, and the common providers.
fn guess(name: &str) -> AgentNeeds {
    let is_plain = name.chars().all(|next| next.is_ascii_alphanumeric() || "-_".contains(next));
    let folders: Vec<_> =
        ["~/.", "~/.config/"].iter().filter(|_| is_plain).map(|start| format!("{start}{name}")).collect();
    AgentNeeds {
        copied: folders.iter().map(|folder| format!("{folder}/{{*.json,*.toml,*.yaml,*.yml,*.md,.env}}")).collect(),
        folders,
        hosts: vec![PROVIDERS.to_owned()],
        variables: vec![format!("{}_*", name.to_ascii_uppercase().replace('-', "_")), PROVIDERS.to_owned()],
        ..AgentNeeds::default()
    }
}

pub fn complete(listed: Option<AgentNeeds>, name: &str, files: &Path) -> AgentNeeds {
    let mut needs = listed.unwrap_or_else(|| guess(name));
    for (list, common) in [(&mut needs.hosts, PROVIDER_HOSTS), (&mut needs.variables, PROVIDER_KEYS)] {
        if list.pop_if(|last| last == PROVIDERS).is_some() {
            list.extend(common.split_whitespace().map(str::to_owned));
        }
    }
    let files = files.to_string_lossy();
    needs.writable.iter_mut().for_each(|path| *path = path.replace("{files}", &files));
    needs.readable.push(files.into_owned());
    needs
}
