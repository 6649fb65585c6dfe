use crossterm::event::{KeyCode, KeyEvent};
use ratatui::style::{Color, Style};

use super::keymap::{Key, Lookup};
use super::*;
use crate::tui::intent::{Context, Intent};
use crate::tui::tests::{appearance, environment};

/// Loads these files from a scratch folder.
fn load(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Result<Appearance> {
    let scratch = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = scratch.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    Appearance::load(
        &Folders { config: scratch.path().into(), state: scratch.path().into(), work: None },
        &environment(variables),
    )
}

fn keys(text: &str) -> Vec<Key> {
    text.chars().map(|character| KeyEvent::from(KeyCode::Char(character)).into()).collect()
}

/// As WCAG 2 defines it.
fn contrast(style: Style) -> f64 {
    let luminance = |colour| {
        let Some(Color::Rgb(red, green, blue)) = colour else { panic!("{colour:?} is not a true colour") };
        let linear = |channel: u8| match f64::from(channel) / 255.0 {
            value if value <= 0.04045 => value / 12.92,
            value => ((value + 0.055) / 1.055).powf(2.4),
        };
        0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue) + 0.05
    };
    let ratio = luminance(style.fg) / luminance(style.bg);
    ratio.max(1.0 / ratio)
}

#[test]
fn text_in_every_true_colour_theme_has_enough_contrast() {
    use Role::*;
    let inks = [
        Text, Muted, Strong, Accent, Tab, Match, Working, Attention, Success, Failure, User, Heading, Link, Code,
        Comment, Keyword, String, Constant, Function, Type,
    ];
    let grounds = [Screen, Bar, Selected, CodeBlock, Added, AddedWord, Removed, RemovedWord];
    assert_eq!(inks.len() + grounds.len() + [Border, BorderFocused].len(), theme::ROLE_NAMES.len());
    let mut faint = Vec::new();
    for (name, _) in THEMES.shipped.iter().filter(|(name, _)| *name != "ansi") {
        let (theme, least) = (appearance(name, "default").theme, if *name == "high-contrast" { 7.0 } else { 4.5 });
        for (ink, ground) in inks.into_iter().flat_map(|ink| grounds.map(|ground| (ink, ground))) {
            let ratio = contrast(theme.style(Screen).patch(theme.style(ink)).patch(theme.style(ground)));
            faint.extend((ratio < least).then(|| format!("{name}: {ink:?} on {ground:?} is {ratio:.2}")));
        }
    }
    assert!(faint.is_empty(), "{faint:#?}");
}

#[test]
fn colours_fall_back_to_what_the_terminal_has() {
    let style = |variables: &[_], role| load(&[], variables).unwrap().theme.style(role);
    assert!(matches!(style(&[("COLORTERM", "truecolor")], Role::Added).bg, Some(Color::Rgb(..))));
    let indexed = [Role::Added, Role::Removed].map(|role| style(&[("TERM", "xterm-256color")], role).bg);
    assert_eq!(indexed, [Some(Color::Indexed(22)), Some(Color::Indexed(52))], "dark green and dark red, not grey");
    assert_eq!(style(&[("TERM", "xterm-256color")], Role::Muted).fg, Some(Color::Indexed(248)));
    assert_eq!(style(&[("TERM", "linux")], Role::Added).fg, Some(Color::Green));
    let plain = style(&[("COLORTERM", "truecolor"), ("NO_COLOR", "1")], Role::AddedWord);
    assert_eq!(plain, Style::new().reversed());
    let forced = load(&[("config.toml", "[dashboard]\ncolours = 256\ndesktop = false")], &[("NO_COLOR", "1")]).unwrap();
    assert_eq!(forced.theme.style(Role::Added).bg, Some(Color::Indexed(22)));
    assert_eq!(["C", "en_GB.utf8"].map(|locale| load(&[], &[("LANG", locale)]).unwrap().is_ascii), [true, false]);
}

#[test]
fn files_with_a_byte_order_mark_or_crlf_load_like_clean_ones() {
    let clean = [
        ("config.toml", "theme = \"mine\"\nkeymap = \"vim\"\n[dashboard]\nquick_replies = [\"\"\"\none\ntwo\"\"\"]\n"),
        ("themes/mine.toml", "inherits = \"light\"\n[palette]\nblue = \"#010203\"\n"),
        ("keymaps/vim.toml", "[dashboard]\n\"g n\" = \"new_run\"\n"),
    ];
    for (mark, ending) in [("", "\n"), ("\u{feff}", "\n"), ("", "\r\n"), ("\u{feff}", "\r\n")] {
        let saved = clean.map(|(name, text)| (name, format!("{mark}{}", text.replace('\n', ending))));
        let loaded =
            load(&saved.each_ref().map(|(name, text)| (*name, text.as_str())), &[("COLORTERM", "truecolor")]).unwrap();
        assert_eq!(loaded.theme.style(Role::Accent).fg, Some(Color::Rgb(1, 2, 3)));
        assert_eq!(loaded.theme.style(Role::Screen), appearance("light", "default").theme.style(Role::Screen));
        assert_eq!(loaded.keymap.look_up(&[Context::Dashboard], &keys("g")), Lookup::Prefix);
        assert_eq!(loaded.keymap.look_up(&[Context::Dashboard], &keys("gn")), Lookup::Found(Intent::NewRun));
        assert_eq!(loaded.settings.quick_replies, ["one\ntwo"]);
    }
}

#[test]
fn a_bad_file_gives_its_place_and_a_suggestion() {
    let (theme, keymap) = ("themes/default.toml", "keymaps/default.toml");
    for (name, text, cause, remedy) in [
        (theme, "[styles]\nacent = {}", "default.toml:2:1: `acent` is not a style", "`accent`?"),
        (theme, "[styles]\naccent = { fg = \"purpel\" }", "default.toml:2:17: `purpel` is not", "`purple`?"),
        (theme, "[palette]\nbackgorund = \"red\"", "default.toml:2:1: no style uses `backgorund`", "`background`?"),
        (theme, "[palette]\nblue = \"#12345é\"", "default.toml:2:8", "#rrggbb"),
        (theme, "[styles]\naccent = { fg = 196, bg = 256 }", "default.toml:2:27: `256` is not", "0 to 255"),
        (theme, "[styles]\naccent = \"red\"", "a table such as", "line"),
        (keymap, "[dashboard]\nctrl-i = \"sync\"", "`ctrl-i` as another key", "tab"),
        (keymap, "[dashboard]\nshift-1 = \"sync\"", "`shift-1` as another key", "!"),
        (theme, "inherits = \"light\"", "default.toml:1:12: this theme would inherit", "Remove"),
        ("config.toml", "theme = \"ligth\"", "no theme named `ligth`", "`light`?"),
        (keymap, "[dashboard]\nctlr-s = \"sync\"", "default.toml:2:1: `ctlr-s` is not a key", "ctrl-s"),
        (keymap, "[dashboard]\nw = \"approve\"", "does nothing in this table", "[inbox]"),
        (keymap, "[dialog]\nq = \"back\"", "could no longer be typed", "ctrl"),
        (
            keymap,
            "[dashboard]\nX = \"sync\"\nshift-x = \"fork\"",
            ":3:1: `X` (fork) conflicts with `X` (sync)",
            "another",
        ),
        (keymap, "[dashboard]\nt = \"sync\"\n\"t t\" = \"fork\"", "`t t` (fork) conflicts with `t` (sync)", "another"),
    ] {
        let problem = load(&[(name, text)], &[]).unwrap_err();
        assert!(problem.cause.contains(cause) && problem.remedy.contains(remedy), "{text}: {problem}");
    }
    let hiding = load(&[(keymap, "[dashboard]\n\"n n\" = \"fork\"")], &[]).unwrap();
    assert!(hiding.warnings[0].cause.contains("conflicts with `n` (new_run), which is now off"));
}

#[test]
fn the_manual_lists_every_key_of_every_shipped_keymap() {
    let keymaps: Vec<_> = KEYMAPS.shipped.iter().map(|(name, _)| appearance("default", name)).collect();
    assert!(keymaps.iter().all(|own| own.warnings.is_empty()));
    let mut tables = String::new();
    for (title, intents) in Intent::SECTIONS {
        tables += &format!(
            "\n## {title}\n\n| Does | Action | Default | Vim adds | Emacs adds |\n| --- | --- | --- | --- | --- |\n"
        );
        for &intent in *intents {
            let all: Vec<_> = keymaps.iter().map(|own| own.keymap.home_keys(intent)).collect();
            assert!(all.iter().all(|keys| !keys.is_empty()), "{intent:?} lacks a key");
            let cell = |(index, keys): (usize, &Vec<String>)| {
                let own = keys.iter().filter(|key| index == 0 || !all[0].contains(key)).map(|key| format!(" `{key}`"));
                let lost = all[0].iter().filter(|key| !keys.contains(key)).map(|key| format!(" ~~`{key}`~~"));
                own.chain(lost).collect::<String>() + " |"
            };
            let cells: String = all.iter().enumerate().map(cell).collect();
            tables +=
                &format!("| {} | `{}` |{cells}\n", intent.description().replace("$EDITOR", "`$EDITOR`"), intent.name());
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/keys.md");
    let page = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let expected = page[..page.find("\n## Dashboard\n").unwrap()].to_owned() + &tables;
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        return std::fs::write(path, expected).unwrap();
    }
    assert!(page == expected, "docs/keys.md is out of date; run this test with INSTA_UPDATE=always");
}
