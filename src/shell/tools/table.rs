//! Reads `table.txt`, which describes its own format, and applies its rows.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::shell::arguments::{Arguments, Flag};
use crate::shell::{Access, Deed, Form, Meaning, Risk, Role, Word};
use crate::text::{is_among, one_line};

struct Row {
    /// The choices for each leading word.
    words: Vec<Vec<&'static str>>,
    /// One of these flags or operands must be there too.
    needs: Vec<&'static str>,
    class: Class,
    phrase: &'static str,
    options: &'static str,
}

/// The part in a summary, what happens to the operands, and why it would ask.
type Class = (Role, Option<Access>, Option<Risk>);

fn class(name: &str) -> Option<Class> {
    let risky = |risk| (Role::Effect, Some(Access::Mention), Some(risk));
    Some(match name {
        "aside" => (Role::Aside, None, None),
        "filter" => (Role::Read, None, None),
        "look" => (Role::Look, None, None),
        "read" => (Role::Read, Some(Access::Read), None),
        "list" => (Role::Search, Some(Access::List), None),
        "stat" => (Role::Look, Some(Access::List), None),
        "show" => (Role::Look, Some(Access::Read), None),
        "write" => (Role::Effect, Some(Access::Write), None),
        "format" => (Role::Effect, Some(Access::Edit), None),
        "tests" => (Role::Tests, Some(Access::Mention), Some(Risk::ProjectCode)),
        "inspect" => (Role::Look, None, Some(Risk::Inspect)),
        "secrets" => (Role::Look, None, Some(Risk::Secrets)),
        "network" => (Role::Effect, None, Some(Risk::Network)),
        "code" => risky(Risk::ProjectCode),
        "inline" => risky(Risk::InlineCode),
        "publish" => risky(Risk::Publish),
        "install" => risky(Risk::Install),
        "git" => risky(Risk::Repository),
        "files" => risky(Risk::UnnamedFiles),
        "system" => risky(Risk::System),
        _ => return None,
    })
}

fn lines() -> impl Iterator<Item = &'static str> {
    include_str!("table.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn row(line: &'static str) -> Option<Row> {
    let mut columns = line.split(" | ").map(str::trim);
    let (command, class, phrase) = (columns.next()?, class(columns.next()?)?, columns.next()?);
    let (words, needs) = command.split_once(" +").map_or((command, None), |(words, needs)| (words, Some(needs)));
    let options = columns.next().unwrap_or_default();
    let shared = |name| include_str!("table.txt").lines().find_map(|line| line.strip_prefix("#: ")?.strip_prefix(name));
    Some(Row {
        words: words.split(' ').map(|choices| choices.split(',').collect()).collect(),
        needs: needs.into_iter().flat_map(|needs| needs.split(',')).collect(),
        class,
        phrase,
        options: if options.starts_with('$') { shared(options)? } else { options },
    })
}

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| lines().filter_map(row).collect());
/// In the table's order.
static ROWS_BY_PROGRAM: LazyLock<HashMap<&str, Vec<&Row>>> = LazyLock::new(|| {
    let mut rows = HashMap::<_, Vec<_>>::new();
    for row in ROWS.iter() {
        row.words[0].iter().for_each(|&program| rows.entry(program).or_default().push(row));
    }
    rows
});

pub fn knows(program: &str) -> bool {
    ROWS_BY_PROGRAM.contains_key(program)
}

impl Row {
    /// Whether other kinds of command begin with this row's words, as `git stash drop` begins with `git stash`.
    fn covers_other_kinds(&self, siblings: &[&Self]) -> bool {
        let continues = |other: &&Self| {
            let shares_words =
                self.words.iter().zip(&other.words).all(|(ours, theirs)| ours.iter().any(|word| theirs.contains(word)));
            let next = other.words.get(self.words.len());
            shares_words && other.class.2.is_some() && next.is_some_and(|next| !next[0].starts_with(['-', '$']))
        };
        let last = self.words.last().map_or("", |choices| choices[0]);
        last == "$" || (last != "*" && self.phrase.contains("{all}")) || siblings.iter().any(continues)
    }

    fn read(&self, words: &[Word]) -> Option<Arguments> {
        let rest = words.get(self.words.len()..);
        let fits = |(choices, word): (&Vec<&str>, &Word)| match choices[..] {
            ["$"] => false,
            ["*"] => !word.text.starts_with('-'),
            _ => choices.iter().any(|choice| match choice.strip_suffix('*') {
                Some(start) => word.text.starts_with(start),
                None => word.text == *choice,
            }),
        };
        if !self.words.iter().zip(words).all(fits) {
            return None;
        }
        let is_closed = self.words.last().is_some_and(|choices| choices[..] == ["$"]);
        let rest = if is_closed && words.len() + 1 == self.words.len() { &[] } else { rest? };
        let arguments = Arguments::parse(rest, self.options);
        // After `--`, or as another flag's value, `-n` is no flag.
        let is_operand = |need: &str| arguments.operands.iter().any(|word| word.text.rsplit(':').next() == Some(need));
        let is_there = |need: &&str| if need.starts_with('-') { arguments.has(need) } else { is_operand(need) };
        (self.needs.is_empty() || self.needs.iter().any(is_there)).then_some(arguments)
    }
}

/// `None` if no row fits.
pub fn interpret(words: &[Word], meaning: &mut Meaning) -> Option<()> {
    let rows = ROWS_BY_PROGRAM.get(words.first()?.text.as_str())?;
    let (row, mut arguments) = rows.iter().find_map(|&row| Some((row, row.read(words)?)))?;
    let (lead, rest) = words.split_at(row.words.len().min(words.len()));
    let (role, access, risk) = row.class.clone();
    let here = role == Role::Search || access == Some(Access::Edit);
    if arguments.operands.is_empty() && here {
        arguments.operands.push(Word::literal("."));
    }
    meaning.is_dry_run = is_dry_run(row, &arguments);
    if meaning.is_dry_run {
        let command = one_line(&Word::line(&[lead, &arguments.operands].concat()), 70);
        meaning.say(Role::Effect, "do a dry run of ", &[]).add(format!("`{command}`"));
    } else {
        meaning.deeds.push(deed(row, lead, rest, &arguments));
        super::builds::describe(words, meaning);
    }
    // These read more flags from the file that `@name` names.
    if is_among(&lead[0].text, "nm objdump readelf clang-format shellcheck ruff") {
        let files = rest.iter().filter(|word| word.text.starts_with('@'));
        meaning.risks.extend(files.map(|word| Risk::Argument(word.text.clone())));
    }
    meaning.risks.extend(risk.clone());
    meaning.heed(&arguments);
    match access {
        Some(Access::Mention) => {
            meaning.touch(Access::Mention, &arguments.operands);
            meaning.touch(Access::Mention, arguments.flags.iter().filter_map(|flag| flag.value.as_ref()));
        }
        Some(access) => meaning.touch(access, &arguments.operands),
        None => meaning.touch(Access::Mention, rest.iter().filter(|word| word.form == Form::Unknown)),
    }
    let text = Word::line;
    meaning.lists_files = text(lead) == "git ls-files" && !arguments.has("--format");
    meaning.rule = match row.covers_other_kinds(rows) {
        true if !meaning.is_dry_run => super::breadth::narrowly(words, lead.len()),
        true => Some(super::breadth::with_subcommands(words, lead.len())),
        false => Some(text(lead)),
    };
    // Mise runs each task that follows this word too.
    meaning.risks.extend(rest.iter().find(|word| word.text == ":::").map(|word| Risk::Flag(word.text.clone())));
    if risk == Some(Risk::InlineCode) {
        (meaning.rule, meaning.carried) = (None, Some(text(rest)));
    }
    Some(())
}

fn is_dry_run(row: &Row, arguments: &Arguments) -> bool {
    // Code may be handed `--dry-run` and ignore it, so there the row must vouch for the flag.
    let is_own_flag = !matches!(row.class.2, None | Some(Risk::ProjectCode | Risk::InlineCode));
    let is_on = |flag: &Flag| flag.value.as_ref().is_none_or(|value| is_among(&value.text, "true client server"));
    let flags =
        || arguments.flags.iter().filter(|flag| flag.marks.contains('?') || (is_own_flag && flag.name == "--dry-run"));
    flags().next().is_some() && flags().all(is_on) && !arguments.has("--no-dry-run")
}

fn deed(row: &Row, lead: &[Word], rest: &[Word], arguments: &Arguments) -> Deed {
    let operands = || arguments.operands.iter().map(|word| word.text.clone());
    // The value of a flag that the row does not list must not pass for a path.
    let follows_flag = |text: &str| {
        rest.windows(2).any(|pair| {
            pair[1].text == text
                && pair[0].text.len() > 2
                && pair[0].text.starts_with("--")
                && !pair[0].text.contains('=')
        })
    };
    let is_path = |text: &String| {
        text.contains(['/', '.']) && !text.contains(['=', ' ']) && !is_among(text, ". ./ ./...") && !follows_flag(text)
    };
    let fill = |field: &str| -> Vec<String> {
        match field {
            "" => operands().collect(),
            "paths" => operands().filter(is_path).collect(),
            "first" => operands().take(arguments.separator.unwrap_or(1).min(1)).collect(),
            "last" => operands().next_back().into_iter().collect(),
            "program" => vec![lead[0].text.clone()],
            "word" => lead.last().map(|word| word.text.clone()).into_iter().collect(),
            "all" => {
                let quote = if rest.len() > 1 { "`" } else { "" };
                (!rest.is_empty())
                    .then(|| format!("{quote}{}{quote}", one_line(&Word::line(rest), 70)))
                    .into_iter()
                    .collect()
            }
            flags => {
                let values = arguments.values(&flags.replace(',', " "));
                values.iter().take(1).map(|word| one_line(word.text.lines().next().unwrap_or_default(), 60)).collect()
            }
        }
    };
    let mut deed = Deed::new(row.class.0, row.phrase, Vec::new());
    deed.object.clear();
    let template = row.phrase.split_once(' ').map_or("", |split| split.1);
    for (index, section) in template.split(['[', ']']).enumerate() {
        let (section, otherwise) = section.split_once('/').filter(|_| index % 2 == 1).unwrap_or((section, ""));
        let (start, mut rest) = section.split_once('{').unwrap_or((section, ""));
        let mut text = start.to_owned();
        while let Some((field, after)) = rest.split_once('}') {
            let (values, literal);
            (values, (literal, rest)) = (fill(field), after.split_once('{').unwrap_or((after, "")));
            if values.is_empty() && index % 2 == 1 {
                text = otherwise.to_owned();
                break;
            } else if matches!(field, "" | "paths") {
                text += Deed::NAMES;
                deed.names = values;
            } else {
                text += &values.concat();
            }
            text += literal;
        }
        deed.object += &text;
    }
    deed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_loads_and_can_be_reached() {
        for (index, line) in lines().enumerate() {
            let row = row(line).unwrap_or_else(|| panic!("cannot read: {line}"));
            let words = row.words.iter().map(|choices| choices[0]).chain(row.needs.first().copied());
            let mut words: Vec<_> = words.map(|word| Word::literal(word.replace('*', "x"))).collect();
            if words.pop_if(|word| word.text == "$").is_none() {
                words.push(Word::literal("operand"));
            }
            assert_eq!(ROWS.iter().position(|row| row.read(&words).is_some()), Some(index), "hidden: {line}");
        }
    }
}
