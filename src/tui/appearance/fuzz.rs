//! Mutants of the shipped keymaps and themes.

use super::keymap::Keymap;
use super::theme::ThemeFile;
use super::{KEYMAPS, THEMES, Theme};
use crate::config::TomlFile;
use crate::fuzz::{assert_explained, survives};
use crate::tui::intent::Intent;

#[test]
fn a_mutated_key_is_bound_or_refused_by_its_place() {
    let keys = ["n", "shift-g", "ctrl-alt-s", "g g", "f12", "space", "shift-tab", "alt--", "ctrl-x pagedown"];
    survives(keys, |input| {
        let text = format!("[dashboard]\n{} = 'inbox'", toml::Value::from(&*String::from_utf8_lossy(input)));
        match Keymap::from_layers(&[TomlFile::embedded("mine", &text)]) {
            Ok(keymap) => assert_eq!(keymap.home_keys(Intent::Inbox).len(), 1),
            Err(problem) => assert!(problem.cause.starts_with("mine:"), "{problem}"),
        }
    });
}

#[test]
fn a_mutated_keymap_is_loaded_or_refused() {
    survives(KEYMAPS.shipped.iter().map(|(_, text)| text), |input| {
        let layers = [KEYMAPS.shipped[0].1, &String::from_utf8_lossy(input)].map(|it| TomlFile::embedded("mine", it));
        match Keymap::from_layers(&layers) {
            Ok(keymap) => assert!(Intent::ALL.iter().flat_map(|&it| keymap.home_keys(it)).all(|key| !key.is_empty())),
            Err(problem) => assert_explained(&problem),
        }
    });
}

#[test]
fn a_mutated_theme_is_loaded_or_refused() {
    survives(THEMES.shipped.iter().map(|(_, text)| text), |input| {
        let files = [THEMES.shipped[0].1, &String::from_utf8_lossy(input)].map(|it| TomlFile::embedded("mine", it));
        let layers: Result<Vec<_>, _> =
            files.into_iter().map(|file| file.parse::<ThemeFile>().map(|layer| (file, layer))).collect();
        layers.and_then(|layers| Theme::from_layers(&layers)).err().iter().for_each(assert_explained);
    });
}
