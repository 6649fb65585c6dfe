//! A Markdown table, as it is pasted from an issue or a chat.

/// The row of dashes under the header.
fn is_rule(line: &str) -> bool {
    line.contains('|') && line.contains('-') && line.chars().all(|it| "|-: \t".contains(it))
}

fn cells(line: &str) -> impl Iterator<Item = String> {
    let line = line.trim().replace("\\|", "\0");
    let inner = line.strip_prefix('|').unwrap_or(&line);
    let cell = |cell: &str| {
        // A shell would run what stands between backticks.
        let code = cell.trim().strip_prefix('`').and_then(|it| it.strip_suffix('`')).filter(|it| !it.contains('`'));
        code.unwrap_or(cell.trim()).replace('\0', "|")
    };
    inner.strip_suffix('|').unwrap_or(inner).split('|').map(cell).collect::<Vec<_>>().into_iter()
}

/// Nothing if the text has no such table. The text around it is left out, and lines keep their numbers.
pub fn as_csv(text: &str) -> Option<String> {
    let lines: Vec<_> = text.lines().collect();
    lines.windows(2).find(|pair| pair[0].contains('|') && is_rule(pair[1]) && !pair[0].contains([',', '"']))?;
    let mut is_inside = false;
    let row = |(index, line): (usize, &&str)| {
        is_inside = line.contains('|') && (is_inside || lines.get(index + 1).is_some_and(|next| is_rule(next)));
        let quoted = cells(line).map(|cell| format!("\"{}\"", cell.replace('"', "\"\"")));
        if is_inside && !is_rule(line) { quoted.collect::<Vec<_>>().join(",") } else { String::new() }
    };
    Some(lines.iter().enumerate().map(row).collect::<Vec<_>>().join("\n"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_cells_are_kept() {
        let text = "# Plan\n| task | check |\n|:--|--:|\n| Fix `a`, \"b\" | `ls \\| wc` |\n\nAsk a | b.";
        assert_eq!(super::as_csv(text).unwrap(), "\n\"task\",\"check\"\n\n\"Fix `a`, \"\"b\"\"\",\"ls | wc\"\n\n");
        assert_eq!(super::as_csv("task|agent\nFix it|codex\n"), None);
    }
}
