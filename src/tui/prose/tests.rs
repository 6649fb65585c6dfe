use ratatui::style::Modifier;
use ratatui::text::Span;

use super::*;
use crate::tui::appearance::Role;
use crate::tui::diff::Highlighter;
use crate::tui::tests::appearance;

fn texts(rows: &[Text]) -> Vec<String> {
    rows.iter()
        .map(|row| row.iter().map(|span| span.content.as_ref()).collect::<String>().trim_end().to_owned())
        .collect()
}

fn span<'a>(rows: &'a [Text], text: &str) -> &'a Span<'static> {
    rows.iter().flatten().find(|span| span.content == text).unwrap_or_else(|| panic!("no {text:?} in {rows:?}"))
}

#[test]
fn markdown_is_rendered() {
    let theme = appearance("default", "default").theme;
    let text = "# Plan\n\nUse **care** and `Vec<u8>`, see [this](http://a.b).\n\n1. one two three four five six seven\n   - [x] inner\n2. two\n\n\
                > quoted\n\n| a | bb |\n|---|---|\n| ccc | d |\n\n```\nlet x;\n```";
    let rows = Prose::default().rows(text, Format::Markdown, 30, &theme);
    let expected = "Plan\n\nUse care and Vec<u8>, see this\n(http://a.b).\n\n1. one two three four five six\n   seven\n   • [x] inner\n2. two\n\n\
                    ▎ quoted\n\na    bb\n───  ──\nccc  d\n\n let x;";
    assert_eq!(texts(&rows).join("\n"), expected);
    assert_eq!(span(&rows, "Plan").style, theme.style(Role::Heading));
    assert!(span(&rows, "care").style.add_modifier.contains(Modifier::BOLD));
}

#[test]
fn code_is_highlighted_elsewhere_and_keeps_its_colours_while_it_streams() {
    let (theme, mut prose) = (appearance("default", "default").theme, Prose::default());
    prose.rows("```rust\nfn main", Format::Markdown, 40, &theme);
    let [snippet] = &prose.end_frame()[..] else { panic!("one block wants highlighting") };
    prose.highlighted(snippet, Highlighter::new().highlight_snippet(&snippet.language, &snippet.code));
    let rows = prose.rows("```rust\nfn main() {}\n```", Format::Markdown, 40, &theme);
    assert_eq!(span(&rows, "fn").style.fg, theme.style(Role::Keyword).fg);
    assert_eq!(prose.end_frame().len(), 1);
    assert!(Rc::ptr_eq(&rows, &prose.rows("```rust\nfn main() {}\n```", Format::Markdown, 40, &theme)));
    assert_eq!((prose.end_frame(), prose.end_frame(), prose.laid_out.borrow().len()), (vec![], vec![], 0));
}

#[test]
fn output_keeps_its_colours_and_nothing_else() {
    let theme = appearance("default", "default").theme;
    let text = "\x1b[1;31mFAIL\x1b[0m a\x1b[2J\x1b]52;c;aGk=\x07b\r\n\x1b[32m10%\r100%\nstill\x1b[m\n\x1b[8msecret\x1b[38;999;mx";
    let rows = Prose::default().rows(text, Format::Output, 40, &theme);
    assert_eq!(texts(&rows)[..3], ["FAIL ab", "100%", "still"]);
    assert_eq!(span(&rows, "FAIL").style.fg, theme.style(Role::Failure).fg);
    assert_eq!(span(&rows, "still").style.fg, theme.style(Role::Success).fg);
    assert!(rows[3].iter().all(|span| !span.style.add_modifier.contains(Modifier::HIDDEN)));
    assert!(texts(&rows)[3].starts_with("secret"));
}

#[test]
fn wrapping_loses_no_character_and_no_row_is_too_wide() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let word = |_| Span::raw(["a", " ", "한글", "wörd ", "", "averyveryverylongword", "  "][random.usize(..7)]);
        let (line, columns) = ((0..20).map(word).collect::<Text>(), random.usize(2..30));
        let rows = wrap(&line, columns);
        assert!(rows.iter().all(|row| width(row) <= columns), "{rows:?}");
        assert_eq!(texts(&rows).concat().replace(' ', ""), texts(&[line]).concat().replace(' ', ""));
    }
}
