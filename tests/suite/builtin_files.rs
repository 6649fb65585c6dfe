//! The built-in agent's viewer, search and edits.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::editor::bench;
use crate::support::model::{bash, call};
use crate::support::{all_files, assert_contains, read, write};

fn view(path: &str) -> Value {
    call("view", json!({"path": path}))
}

fn edit(path: &str, line: usize, text: &str) -> Value {
    call("edit", json!({"path": path, "start_line": line, "end_line": line, "text": text}))
}

#[test]
fn the_viewer_shows_a_hundred_lines_and_counts_the_rest() {
    let (world, server, mut editor) = bench("");
    world.shell("seq 350 > long.txt; printf 'a\\0b' > data.bin; mkfifo pipe");
    let top = editor.play(&server, [view("long.txt")]);
    assert!(top.starts_with("[File: long.txt (350 lines total)]\n1:1\n"), "{top}");
    assert_contains(top, "\n100:100\n(250 more lines below)\nTo read on, view line 115.");
    let next = editor.play(&server, [call("view", json!({"path": "long.txt", "line": "115"}))]);
    assert_contains(&next, "(98 more lines above)\n99:99\n");
    assert_contains(next, "198:198\n(152 more lines below)");
    assert_contains(
        editor.play(&server, [call("view", json!({"path": "long.txt", "line": 9999}))]),
        "(250 more lines above)",
    );
    for (path, answer) in
        [("data.bin", "is binary"), ("pipe", "not a regular file"), ("no.txt", "does not exist"), ("src", "tax.py")]
    {
        assert_contains(editor.play(&server, [view(path)]), answer);
    }
    assert!(editor.asked().is_empty());
}

#[test]
fn reading_secrets_or_outside_the_folder_asks() {
    let (world, server, mut editor) = bench("");
    write(&world.root.join("outside.json"), "{\"word\": \"sesame\"}\n");
    write(&world.project.join("secrets.json"), "{\"word\": \"sesame\"}\n");
    symlink(world.root.join("outside.json"), world.project.join("link.json")).unwrap();
    editor.allows = Box::new(|_| false);
    for turn in [view("link.json"), view("secrets.json"), edit("new/../../outside.json", 1, "{")] {
        assert_contains(editor.play(&server, [turn]), "Denied");
    }
    assert_contains(editor.play(&server, [call("search", json!({"pattern": "word"}))]), "No matches");
    assert!(server.received().iter().all(|request| !request.body.to_string().contains("sesame")));
}

#[test]
fn a_wide_search_asks_to_be_narrowed_and_pages_when_repeated() {
    let (world, server, mut editor) = bench("");
    world.shell("seq 120 | sed 's/^/needle /' > many.txt; seq 50 | sed 's/^/pin /' > fifty.txt; echo needle > a.log");
    // Above the repository, so git would not read it.
    write(&world.root.join(".gitignore"), "*\n");
    let mut search = |arguments: Value| editor.play(&server, [call("search", arguments)]);
    let summary = search(json!({"pattern": "needle"}));
    assert!(
        summary.contains("Found 120 matches") && summary.contains("Narrow") && !summary.contains("needle 1"),
        "{summary}"
    );
    let pages: Vec<_> = (0..3).map(|_| search(json!({"pattern": "needle"}))).collect();
    let hits: Vec<_> =
        pages.iter().flat_map(|page| page.lines()).filter(|line| line.starts_with("many.txt:")).collect();
    assert_eq!(hits, (1..=120).map(|number| format!("many.txt:{number}:needle {number}")).collect::<Vec<_>>());
    assert_contains(search(json!({"pattern": "needle"})), "no more");
    assert_eq!(search(json!({"pattern": "needle", "page": 2})), pages[1]);
    assert_eq!(search(json!({"pattern": "^pin"})).lines().count(), 51);
    assert_contains(search(json!({"pattern": "sum(items)", "path": "src"})), "src/tax.py:2:    net = sum(items)");
    assert_contains(search(json!({"pattern": "total("})), "Found 1 match ");
    for pattern in ["*.py", "src/*.py", "TAX"] {
        assert!(editor.play(&server, [call("find_file", json!({"pattern": pattern}))]).ends_with(":\nsrc/tax.py"));
    }
}

#[test]
fn an_edit_that_adds_an_error_is_shown_and_never_written() {
    let (world, server, mut editor) = bench("");
    let before = all_files(&world.project);
    let rejection = editor.play(&server, [edit("src/tax.py", 2, "net = sum(items)")]);
    for part in ["line 2: IndentationError", "\n2:net = sum(items)\n", "\n2:    net = sum(items)\n"] {
        assert_contains(&rejection, part);
    }
    assert_contains(editor.play(&server, [edit("src/tax.py", 2, "net = sum(items)")]), "rejected");
    let unclosed = call("replace", json!({"path": "src/tax.py", "old": "sum(items)", "new": "sum(items"}));
    assert_contains(editor.play(&server, [unclosed]), "rejected");
    assert!(before == all_files(&world.project) && editor.asked().is_empty());

    let doubtful = || call("create", json!({"path": "new/main.rs", "text": "fn main( {}\n"}));
    assert_contains(editor.play(&server, [doubtful()]), "repeat the same edit");
    assert!(!world.project.join("new").exists());
    assert_contains(editor.play(&server, [doubtful()]), "Wrote new/main.rs");
}

#[test]
fn a_linter_rejects_only_its_new_complaints() {
    let (world, server, mut editor) = bench("[linters]\ntxt = '! grep -Hn TODO {file}'\npython = 'no-such-linter'");
    write(&world.project.join("it's.txt"), "one\nTODO old\n");
    assert_contains(editor.play(&server, [edit("it's.txt", 1, "one\ntwo")]), "Edited");
    let rejection = editor.play(&server, [edit("it's.txt", 1, "TODO new")]);
    assert_contains(rejection, "says:\nit's.txt:1:TODO new\nCorrect");
    assert_eq!(read(&world.project.join("it's.txt")), "one\ntwo\nTODO old\n");
    assert_contains(editor.play(&server, [edit("src/tax.py", 2, "    net = 0")]), "could not check");
}

#[test]
fn edits_keep_endings_encoding_and_mode() {
    let (world, server, mut editor) = bench("");
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let cases = [
        ("windows.py", b"\xef\xbb\xbfa = 1\r\nb = 2".to_vec(), b"\xef\xbb\xbf\xc3\xa9 = 1\r\nc = 3\r\nb = 2".to_vec()),
        ("latin.txt", b"a\nna\xefve \x81\n".to_vec(), b"\xe9 = 1\nc = 3\nna\xefve \x81\n".to_vec()),
        ("wide.txt", utf16("\u{feff}a\r\nb\r\n"), utf16("\u{feff}é = 1\r\nc = 3\r\nb\r\n")),
    ];
    for (name, before, after) in cases {
        let path = world.project.join(name);
        write(&path, before);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o751)).unwrap();
        editor.play(&server, [edit(name, 1, "é = 1\nc = 3")]);
        assert_eq!((fs::read(&path).unwrap(), path.metadata().unwrap().permissions().mode() & 0o777), (after, 0o751));
    }
    assert_contains(editor.play(&server, [edit("latin.txt", 1, "한")]), "Nothing was changed");
}

#[test]
fn a_file_that_changed_since_it_was_viewed_is_not_edited() {
    let (world, server, mut editor) = bench("");
    let notes = world.project.join("notes.txt");
    let refusal = editor.play(&server, [view("notes.txt"), bash("echo mine > notes.txt"), edit("notes.txt", 1, "one")]);
    assert_contains(refusal, "has changed since you last viewed it");
    let mut editor = editor.crash_and_load(&world);
    assert_contains(editor.play(&server, [edit("notes.txt", 1, "one")]), "has changed");
    editor.play(&server, [view("notes.txt"), edit("notes.txt", 1, "one"), edit("notes.txt", 2, "two")]);
    assert_eq!(read(&notes), "one\ntwo\n");
    assert_eq!(
        editor.asked()[0]["content"],
        json!([{"type": "diff", "path": notes, "oldText": "mine\n", "newText": "one\n"}])
    );

    let edited = notes.clone();
    editor.allows = Box::new(move |_| fs::write(&edited, "typed while deciding\n").is_ok());
    assert_contains(editor.play(&server, [edit("notes.txt", 1, "lost")]), "has changed");
    assert_eq!(read(&notes), "typed while deciding\n");
}
