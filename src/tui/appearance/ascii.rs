//! Lines and marks for terminals and fonts that lack them. Other people's letters stay as they are.

use ratatui::buffer::Buffer;

use crate::process::Environment;

/// A locale that is named and is not UTF-8. With none set, as in most containers, UTF-8 is the better guess.
pub fn is_needed(environment: &Environment) -> bool {
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(|name| environment.get(name));
    locale.is_some_and(|locale| !locale.to_lowercase().replace('-', "").contains("utf8"))
}

fn stand_in(symbol: char) -> Option<char> {
    Some(match symbol {
        '─' | '━' | '−' | '–' | '—' | '·' => '-',
        '│' | '┃' | '▎' => '|',
        '\u{2500}'..='\u{257f}' | '✓' => '+',
        '█' | '▆' | '▇' => '#',
        '▓' | '‖' | '▄' | '▅' => '=',
        '▒' => ':',
        '░' | '…' => '.',
        '▁' | '▂' | '▃' => '_',
        '▌' | '›' | '→' | '▸' => '>',
        '←' | '↶' | '⏎' => '<',
        '↑' => '^',
        '↓' | '▾' => 'v',
        '✗' | '×' => 'x',
        '●' | '•' | '◆' | '✎' | '■' | '\u{2800}'..='\u{28ff}' => '*',
        '○' => 'o',
        '⊘' => '/',
        '▲' => '!',
        '»' | '“' | '”' => '"',
        '⇄' => '~',
        _ => return None,
    })
}

pub fn simplify(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        if let Some(plain) = cell.symbol().chars().next().filter(|symbol| !symbol.is_ascii()).and_then(stand_in) {
            cell.set_char(plain);
        }
    }
}
