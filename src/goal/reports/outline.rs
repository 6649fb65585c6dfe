//! Helps to read a runner's indented list of groups and tests.

/// The headings above a line, by their indentation.
#[derive(Default)]
pub(super) struct Outline<'a>(pub(super) Vec<(usize, &'a str)>);

impl<'a> Outline<'a> {
    pub(super) fn enter(&mut self, line: &str, heading: &'a str) {
        self.0.retain(|(depth, _)| *depth < indentation(line));
        self.0.push((indentation(line), heading));
    }

    pub(super) fn name(&self, line: &str, test: &str) -> String {
        let above = self.0.iter().filter(|(depth, _)| *depth < indentation(line)).map(|(_, heading)| *heading);
        above.chain([test]).collect::<Vec<_>>().join(" > ")
    }
}

pub(super) fn without_time(name: &str) -> &str {
    let is_time =
        |time: &str| time.strip_suffix('s').is_some_and(|it| it.trim_end_matches(['m', ' ']).parse::<f64>().is_ok());
    let bracketed = name.strip_suffix([')', ']']).and_then(|name| name.rsplit_once(['(', '[']));
    let bare = || name.rsplit_once(' ').filter(|(_, time)| time.ends_with("ms") && is_time(time));
    bracketed
        .filter(|(name, time)| name.ends_with(' ') && is_time(time))
        .or_else(bare)
        .map_or(name, |(name, _)| name.trim_end())
}

pub(super) fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
