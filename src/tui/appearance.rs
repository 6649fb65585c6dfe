//! Loading the theme and the keymap, and noticing when their files change.

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc::UnboundedSender;

use super::keymap::Keymap;
use super::theme::{Theme, ThemeFile};
use super::update::Message;
use crate::config::{Folders, Settings, TomlFile};
use crate::problem::{Problem, Result};

const THEMES: &[(&str, &str)] =
    &[("default", include_str!("../../themes/default.toml")), ("light", include_str!("../../themes/light.toml"))];
const KEYMAPS: &[(&str, &str)] = &[("default", include_str!("../../keymaps/default.toml"))];
const SETTLING: std::time::Duration = std::time::Duration::from_millis(150);
const DEEPEST_INHERITANCE: usize = 8;

#[derive(Clone, Debug)]
pub struct Appearance {
    pub theme: Theme,
    pub keymap: Keymap,
}

/// The shipped file of this name, then the user's own.
fn layers(folders: &Folders, kind: &str, shipped: &[(&str, &str)], name: &str) -> Result<Vec<TomlFile>> {
    let path = folders.config.join(format!("{kind}s/{name}.toml"));
    let embedded = shipped.iter().find(|(known, _)| *known == name).map(|(_, text)| TomlFile::embedded(name, text));
    let layers: Vec<_> = embedded.into_iter().chain(TomlFile::read(&path)?).collect();
    if layers.is_empty() {
        let names: Vec<_> = shipped.iter().map(|(name, _)| *name).collect();
        return Err(Problem::new(
            format!("there is no {kind} named `{name}`"),
            format!("Choose from {}, or write {}.", names.join(", "), path.display()),
        ));
    }
    Ok(layers)
}

impl Appearance {
    /// Every theme and keymap lies over the default one, so it need only say what differs.
    pub fn load(folders: &Folders, settings: &Settings) -> Result<Self> {
        let (mut themes, mut name) = (Vec::new(), settings.theme.clone());
        for _ in 0..DEEPEST_INHERITANCE {
            let own = layers(folders, "theme", THEMES, &name)?;
            let parents = own.iter().map(|file| Ok(file.parse::<ThemeFile>()?.inherits)).collect::<Result<Vec<_>>>()?;
            themes.splice(..0, own);
            if name == "default" {
                let mut keymaps = layers(folders, "keymap", KEYMAPS, "default")?;
                if settings.keymap != "default" {
                    keymaps.extend(layers(folders, "keymap", KEYMAPS, &settings.keymap)?);
                }
                return Ok(Self { theme: Theme::from_layers(&themes)?, keymap: Keymap::from_layers(&keymaps)? });
            }
            name = parents.into_iter().flatten().next_back().unwrap_or_else(|| "default".to_owned());
        }
        Err(Problem::new(format!("the theme `{name}` inherits from itself"), "Remove its `inherits` line."))
    }

    /// Sends a new appearance whenever a settings file is saved. Without a watcher, changes need a restart.
    pub fn watch(folders: &Folders, messages: UnboundedSender<Message>) -> Option<RecommendedWatcher> {
        let (own, (saved, saves)) = (folders.clone(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            while saves.recv().is_ok() {
                // Saving in place first empties the file, and an empty file would pass for a good one.
                while saves.recv_timeout(SETTLING).is_ok() {}
                let _ = messages
                    .send(Message::Restyled(Settings::load(&own).and_then(|settings| Self::load(&own, &settings))));
            }
        });
        let reload = move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| {
                event.paths.iter().any(|path| path.extension().is_some_and(|extension| extension == "toml"))
            }) {
                let _ = saved.send(());
            }
        };
        let mut watcher =
            RecommendedWatcher::new(reload, Config::default().with_event_kinds(EventKindMask::CORE)).ok()?;
        for folder in ["", "themes", "keymaps"].map(|name| folders.config.join(name)) {
            // Not recursive: under FOREDECK_HOME the workspaces lie in this folder too.
            let _ = std::fs::create_dir_all(&folder).map(|()| watcher.watch(&folder, RecursiveMode::NonRecursive));
        }
        Some(watcher)
    }
}

#[cfg(test)]
mod tests {
    use super::super::intent::Intent;
    use super::super::keymap::Context;
    use super::*;

    #[test]
    fn every_shipped_theme_loads_and_every_action_has_a_key() {
        let folders = Folders { config: "/nonexistent".into(), state: "/nonexistent".into() };
        for (name, _) in THEMES {
            let keymap = Appearance::load(&folders, &Settings { theme: (*name).to_owned(), ..Settings::default() })
                .unwrap()
                .keymap;
            for &intent in Intent::ALL {
                let contexts = [Context::Dashboard, Context::Changes, Context::Inbox, Context::Dialog];
                assert!(contexts.into_iter().any(|context| keymap.key(context, intent).is_some()), "{intent:?}");
            }
        }
    }
}
