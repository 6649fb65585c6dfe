//! Jupyter notebooks as their cells. In the file, a cell may be one long line of JSON.

use serde_json::Value;

use crate::run::{Content, ReviewFile};
use crate::text::{cut_middle, printable, size};

const LONGEST_OUTPUT: usize = 2000;

pub fn is_notebook(file: &ReviewFile) -> bool {
    file.change.path.0.ends_with(b".ipynb")
}

/// Nothing for another file, for one that is not valid, and if the cells are all as they were.
pub fn as_cells(file: &ReviewFile) -> Option<ReviewFile> {
    let mut change = Some(file).filter(|file| is_notebook(file))?.change.clone();
    for version in [&mut change.before, &mut change.after].into_iter().flatten() {
        let Content::Text(bytes) = &version.content else { return None };
        let notebook: Value = serde_json::from_slice(&bytes.0).ok()?;
        version.content =
            Content::Text(notebook["cells"].as_array()?.iter().map(cell).collect::<String>().as_str().into());
    }
    let mut authors: Vec<_> = file.hunks.iter().flat_map(|hunk| hunk.authors.clone()).collect();
    authors.sort_by_key(|author| author.step);
    authors.dedup();
    let mut hunks = ReviewFile::new(change.clone()).hunks;
    hunks.iter_mut().for_each(|hunk| hunk.authors.clone_from(&authors));
    let (renamed_from, shown_as) = (file.renamed_from.clone(), Some("shown as cells, without metadata".to_owned()));
    (!hunks.is_empty()).then_some(ReviewFile { change, renamed_from, viewed: file.viewed, hunks, shown_as })
}

/// The format allows a string, or a list of its lines.
fn text(value: &Value) -> String {
    match value {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

fn cell(cell: &Value) -> String {
    let outputs: Vec<_> = cell["outputs"].as_array().into_iter().flatten().map(output).collect();
    let outputs: String = outputs.iter().flat_map(|it| it.lines()).map(|line| format!("#> {line}\n")).collect();
    format!("# %% [{}]\n{}\n{outputs}", text(&cell["cell_type"]), text(&cell["source"]).trim_end_matches('\n'))
}

fn output(output: &Value) -> String {
    let data = output["data"].as_object().into_iter().flatten().map(|(kind, content)| match kind.as_str() {
        "text/plain" => text(content),
        // By its hash, a changed picture shows as a changed line.
        _ => {
            let bytes = if content.is_object() { content.to_string() } else { text(content) };
            format!("[{kind}, {}, {:.8}]", size(bytes.len() as u64), blake3::hash(bytes.as_bytes()).to_hex())
        }
    });
    let error = output["ename"].as_str().map(|name| format!("{name}: {}", text(&output["evalue"])));
    let parts: Vec<_> = output.get("text").map(text).into_iter().chain(error).chain(data).collect();
    cut_middle(&printable(&parts.join("\n")), LONGEST_OUTPUT)
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::run::{FileChange, FileVersion};

    #[test]
    fn a_mutated_notebook_is_shown_as_cells_or_as_it_is() {
        let sample = r#"{"cells": [{"cell_type": "code", "source": ["a\n", "b"], "outputs": [{"text": ["1"]}, {"ename": "E", "evalue": "v"}, {"data": {"text/plain": "2", "image/png": "AA"}}]}]}"#;
        let shown = |text: &str| {
            as_cells(&ReviewFile::new(FileChange {
                path: "a.ipynb".into(),
                before: None,
                after: Some(FileVersion::text(text)),
            }))
        };
        assert!(shown(sample).is_some());
        crate::fuzz::survives([sample], move |input| {
            assert!(
                shown(&String::from_utf8_lossy(input)).is_none_or(|file| file
                    .change
                    .texts()
                    .unwrap()
                    .1
                    .starts_with(b"# %%"))
            );
        });
    }
}
