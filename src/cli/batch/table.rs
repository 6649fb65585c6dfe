//! CSV as spreadsheets save it.

use csv::StringRecord;
use serde_json::Value;

use super::fields::{Fields, MOST_ENTRIES, Row, check_number};
use crate::problem::{Problem, Result};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// With room for remarks and repeated headers.
const MOST_ROWS: usize = 3 * MOST_ENTRIES;
const MOST_COLUMNS: usize = 500;
const HEADERS_TRIED: usize = 20;
/// What a last row that sums up the budgets begins with.
const TOTALS: &[&str] = &["total", "totals", "grand total", "sum", "summe", "gesamt"];

/// A record, with the number that a spreadsheet shows beside it and the text that it was read from.
struct Line<'a> {
    number: usize,
    cells: StringRecord,
    text: &'a str,
}

fn filled(cells: &StringRecord) -> impl Iterator<Item = &str> + Clone {
    cells.iter().filter(|cell| !cell.trim().is_empty())
}

/// Those that hold anything, and no more than one past the limit.
fn lines(text: &str, separator: u8) -> Vec<Line<'_>> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes());
    let (mut lines, mut cells, mut start, mut number) = (Vec::new(), StringRecord::new(), 0, 0);
    while lines.len() <= MOST_ROWS && reader.read_record(&mut cells).unwrap_or(false) {
        let end = reader.position().byte() as usize;
        let own = text[start..end].trim_start_matches('\n');
        // The reader passes over empty lines, which are rows all the same.
        number += 1 + (end - start - own.len());
        if !cells.as_slice().trim().is_empty() {
            lines.push(Line { number, cells: cells.clone(), text: own });
        }
        start = end;
    }
    lines
}

pub fn read(text: &str, fields: &Fields) -> Result<Vec<Row>> {
    // The header is the first row that names the most fields; a title above it may be "Tasks".
    let candidates = SEPARATORS.into_iter().enumerate().flat_map(|(rank, separator)| {
        let names_subject =
            |(_, line): &(usize, Line<'_>)| filled(&line.cells).take(MOST_COLUMNS).any(|cell| fields.is_subject(cell));
        let lines = lines(text, separator).into_iter().enumerate();
        lines.filter(names_subject).take(HEADERS_TRIED).map(move |(index, line)| {
            let names = filled(&line.cells).take(MOST_COLUMNS);
            let known = names.clone().filter(|cell| fields.find(cell).is_ok_and(|field| field.is_some())).count();
            let is_exact = names.clone().any(|cell| cell.trim().eq_ignore_ascii_case("task"));
            ((std::cmp::Reverse((known, is_exact)), line.number, rank, index), separator)
        })
    });
    let ((.., header), separator) = candidates.min().ok_or_else(|| {
        Problem::usage("no row has a column named `task`", "Begin the table with a header, such as: task,agent,check")
    })?;
    let lines = lines(text, separator);
    let header = &lines[header];
    if lines.len() > MOST_ROWS {
        check_number(lines.len())?;
    }
    if filled(&header.cells).count() > MOST_COLUMNS {
        return Err(Problem::usage(format!("it has more than the limit of {MOST_COLUMNS} columns"), "Delete some."));
    }
    for name in filled(&header.cells) {
        fields.find(name).map_err(|problem| problem.during(&format!("row {}", header.number)))?;
    }
    let last = lines.last().map_or(0, |line| line.number);
    let is_entry = |line: &&Line<'_>| {
        let mut filled = filled(&line.cells);
        let is_remark = line.text.starts_with("# ") && filled.clone().count() == 1;
        let is_no_total = |first: &str| !TOTALS.contains(&first.trim().trim_end_matches(':').to_lowercase().as_str());
        let has_content = filled.next().is_some_and(|first| line.number < last || is_no_total(first));
        line.number > header.number && has_content && line.cells != header.cells && !is_remark
    };
    let row = |line: &Line<'_>| Row {
        place: format!("row {}", line.number),
        values: values(header, line, separator, fields),
    };
    Ok(lines.iter().filter(is_entry).map(row).collect())
}

fn values(header: &Line<'_>, line: &Line<'_>, separator: u8, fields: &Fields) -> Result<Vec<(String, Value)>> {
    if line.text.matches('"').count() % 2 == 1 && line.text.trim_end().contains('\n') {
        let remedy = "Close it. A quote inside quotes is written twice.";
        return Err(Problem::usage("a quote is not closed, so the rows below would become part of this one", remedy));
    }
    // A list with one column is often typed without quotes, whatever its tasks hold.
    if header.cells.len() == 1 && line.cells.len() > 1 && !line.text.starts_with('"') {
        return Ok(vec![(header.cells[0].to_owned(), line.text.trim().into())]);
    }
    let mut values = Vec::new();
    for (column, cell) in line.cells.iter().enumerate().filter(|(_, cell)| !cell.trim().is_empty()) {
        match header.cells.get(column).filter(|name| !name.trim().is_empty()) {
            Some(name) => values.push((name.to_owned(), cell_value(name, cell, fields))),
            // The row numbers that a data frame is saved with.
            None if column == 0 && cell.trim().parse::<u64>().is_ok() => {}
            None => {
                return Err(Problem::usage(
                    format!("`{}` stands in column {}, which has no name", crate::text::one_line(cell, 40), column + 1),
                    format!("Name the column, or put quotes around text that holds {:?}.", char::from(separator)),
                ));
            }
        }
    }
    Ok(values)
}

/// A cell of a flag that repeats holds one value a line, or a JSON array.
fn cell_value(name: &str, cell: &str, fields: &Fields) -> Value {
    // After ", " the reader takes quotes for text.
    let spaced = cell.strip_prefix(" \"").and_then(|cell| cell.trim_end().strip_suffix('"'));
    let cell = spaced.map_or_else(|| cell.to_owned(), |cell| cell.replace("\"\"", "\""));
    if !fields.repeats(name) {
        return cell.into();
    }
    serde_json::from_str::<Vec<String>>(&cell).unwrap_or_else(|_| cell.lines().map(str::to_owned).collect()).into()
}
