//! Loading the theme, the keymap and the dashboard's settings, and noticing when their files change.

pub mod ascii;
mod colour;
#[cfg(test)]
mod fuzz;
pub mod keymap;
#[cfg(test)]
mod tests;
mod theme;

use std::sync::mpsc;
use std::time::Duration;

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use crate::config::{DashboardSettings, Folders, Settings, TomlFile, suggestion};
use crate::problem::{Problem, Result};
use crate::process::Environment;
use colour::Depth;
use keymap::Keymap;
use theme::ThemeFile;
pub use theme::{Role, Theme};

const THEMES: Shelf = Shelf {
    kind: "theme",
    shipped: &[
        ("default", include_str!("../../../themes/default.toml")),
        ("light", include_str!("../../../themes/light.toml")),
        ("high-contrast", include_str!("../../../themes/high-contrast.toml")),
        ("colour-blind", include_str!("../../../themes/colour-blind.toml")),
        ("ansi", include_str!("../../../themes/ansi.toml")),
    ],
};
const KEYMAPS: Shelf = Shelf {
    kind: "keymap",
    shipped: &[
        ("default", include_str!("../../../keymaps/default.toml")),
        ("vim", include_str!("../../../keymaps/vim.toml")),
        ("emacs", include_str!("../../../keymaps/emacs.toml")),
    ],
};
const SETTLING: Duration = Duration::from_millis(150);

#[derive(Clone, Debug, Default)]
pub struct Appearance {
    pub theme: Theme,
    pub keymap: Keymap,
    pub settings: DashboardSettings,
    /// Their names. They are here because this is read again whenever the settings are saved.
    pub hosts: Vec<String>,
    pub is_ascii: bool,
    pub warnings: Vec<Problem>,
}

struct Shelf {
    kind: &'static str,
    shipped: &'static [(&'static str, &'static str)],
}

impl Shelf {
    /// The shipped file of this name, then the user's own.
    fn layers(&self, folders: Option<&Folders>, name: &str) -> Result<Vec<TomlFile>> {
        let path = folders.map(|folders| folders.config.join(format!("{}s/{name}.toml", self.kind)));
        let shipped = self.shipped.iter().find(|(known, _)| *known == name);
        let own = path.as_deref().map(TomlFile::read).transpose()?.flatten();
        let layers: Vec<_> = shipped.map(|(_, text)| TomlFile::embedded(name, text)).into_iter().chain(own).collect();
        if layers.is_empty() {
            let names: Vec<_> = self.shipped.iter().map(|(name, _)| *name).collect();
            return Err(Problem::new(
                format!("there is no {} named `{name}`", self.kind),
                format!("{} Or write {}.", suggestion(name, &names), path.unwrap_or_default().display()),
            ));
        }
        Ok(layers)
    }
}

/// Every theme lies over its parent, and in the end over the default one.
fn load_theme(folders: Option<&Folders>, name: &str) -> Result<Theme> {
    let (mut layers, mut names, mut files) = (Vec::new(), vec![name.to_owned()], THEMES.layers(folders, name)?);
    loop {
        let own = files.into_iter().map(|file| file.parse::<ThemeFile>().map(|layer| (file, layer)));
        let own = own.collect::<Result<Vec<_>>>()?;
        let named = own.iter().rev().find_map(|(file, layer)| Some((file, layer.inherits.as_ref()?)));
        let is_root = names.iter().any(|name| name == "default");
        files = match named {
            Some((file, parent)) if is_root || names.contains(parent.get_ref()) => {
                let remedy = "Remove this line. To start from another theme, give this file a name of its own.";
                return Err(file.problem(parent.span().start, "this theme would inherit from itself", remedy));
            }
            Some((file, parent)) => {
                names.push(parent.get_ref().clone());
                let placed = |problem: Problem| file.problem(parent.span().start, &problem.cause, &problem.remedy);
                THEMES.layers(folders, parent.get_ref()).map_err(placed)?
            }
            None if is_root => Vec::new(),
            None => {
                names.push("default".to_owned());
                THEMES.layers(folders, "default")?
            }
        };
        layers.splice(..0, own);
        if files.is_empty() {
            return Theme::from_layers(&layers);
        }
    }
}

fn load_keymap(folders: Option<&Folders>, name: &str) -> Result<Keymap> {
    let mut layers = KEYMAPS.layers(folders, "default")?;
    if name != "default" {
        layers.extend(KEYMAPS.layers(folders, name)?);
    }
    Keymap::from_layers(&layers)
}

impl Appearance {
    pub fn load(folders: &Folders, environment: &Environment) -> Result<Self> {
        Self::build(Some(folders), Settings::load(folders)?, environment)
    }

    /// Without folders, from the shipped files alone.
    pub fn build(folders: Option<&Folders>, settings: Settings, environment: &Environment) -> Result<Self> {
        let depth = Depth::choose(settings.dashboard.colours, environment);
        let mut theme = load_theme(folders, &settings.theme)?;
        if !theme.suits(depth) {
            theme = load_theme(folders, "ansi")?;
        }
        let keymap = load_keymap(folders, &settings.keymap)?;
        Ok(Self {
            theme: theme.reduced_to(depth),
            warnings: [settings.warnings, keymap.warnings.clone()].concat(),
            keymap,
            is_ascii: settings.dashboard.ascii.unwrap_or_else(|| ascii::is_needed(environment)),
            settings: settings.dashboard,
            hosts: settings.hosts.into_keys().collect(),
        })
    }

    /// A broken file must not keep the user from their runs, so the shipped look stands in for it.
    pub fn load_or_default(folders: &Folders, environment: &Environment) -> Result<Self> {
        Self::load(folders, environment).or_else(|problem| {
            let dashboard = Settings::load(folders).unwrap_or_default().dashboard;
            Self::build(None, Settings { dashboard, warnings: vec![problem], ..Settings::default() }, environment)
        })
    }

    /// Reports a new appearance whenever a settings file is saved. Without a watcher, changes need a restart.
    pub fn watch(folders: Folders, report: impl Fn(Result<Self>) + Send + 'static) {
        let (saved, saves) = mpsc::channel();
        let notice = move |event: notify::Result<notify::Event>| {
            let is_settings = |path: &std::path::PathBuf| path.extension().is_some_and(|extension| extension == "toml");
            if event.is_ok_and(|event| event.paths.iter().any(is_settings)) {
                let _ = saved.send(());
            }
        };
        let Ok(mut watcher) = RecommendedWatcher::new(notice, Config::default().with_event_kinds(EventKindMask::CORE))
        else {
            return;
        };
        for folder in ["", "themes", "keymaps"].map(|name| folders.config.join(name)) {
            // Not recursive: under FOREDECK_HOME the workspaces lie in this folder too.
            let _ = std::fs::create_dir_all(&folder).map(|()| watcher.watch(&folder, RecursiveMode::NonRecursive));
        }
        std::thread::spawn(move || {
            let _watcher = watcher;
            while saves.recv().is_ok() {
                // Saving in place first empties the file, and an empty file would pass for a good one.
                while saves.recv_timeout(SETTLING).is_ok() {}
                report(Self::load(&folders, &Environment::current()));
            }
        });
    }
}
