//! The Test Anything Protocol, with indented subtests before their parent or in braces after it.

use super::outline::indentation;
use super::report::{Report, Status};

/// A test, under the names of the parents seen so far, and the depth of the outermost.
struct Point {
    depth: usize,
    name: String,
    status: Status,
}

pub fn read(output: &str) -> Option<Report> {
    let mut points: Vec<Point> = Vec::new();
    let mut open: Vec<&str> = Vec::new();
    let (mut planned, mut seen, mut is_tap, mut is_partial, mut is_yaml) = (0, 0, false, false, false);
    for line in output.lines() {
        let (text, depth) = (line.trim(), indentation(line));
        if depth > 0 && (is_yaml || text == "---") {
            is_yaml = text != "...";
            continue;
        }
        is_yaml = false;
        is_tap |= text.starts_with("TAP version ");
        is_partial |= text.starts_with("Bail out!");
        if let Some(number) = plan(text).filter(|_| depth == 0) {
            (planned, is_tap) = (planned + number, true);
        } else if text == "}" {
            open.pop();
        } else if let Some((name, status, is_numbered)) = point(text.trim_end_matches(" {")) {
            is_tap |= is_numbered;
            seen += usize::from(depth == 0);
            if text.ends_with(" {") {
                open.push(name);
                continue;
            }
            let children = points.iter().rev().take_while(|point| point.depth > depth && open.is_empty()).count();
            let first_child = points.len() - children;
            // A parent is no test. If it fails though no subtest does, a hook threw or a file did not load.
            let is_parent = children > 0 || is_test_file(name);
            let has_failed_child = points[first_child..].iter().any(|child| child.status == Status::Failed);
            is_partial |= is_parent && status == Status::Failed && !has_failed_child;
            for child in &mut points[first_child..] {
                (child.depth, child.name) = (depth, format!("{name} > {}", child.name));
            }
            if !is_parent {
                points.push(Point { depth, name: [&open[..], &[name]].concat().join(" > "), status });
            }
        }
    }
    let mut report = Report { is_partial: is_partial || seen < planned, ..Report::default() };
    points.into_iter().for_each(|point| report.add(point.name, point.status));
    is_tap.then_some(report)
}

/// `node --test` reports a file that does not load, or holds no test, as a test named by its whole path.
pub fn is_test_file(name: &str) -> bool {
    name.starts_with('/') && [".js", ".mjs", ".cjs", ".ts"].iter().any(|ending| name.ends_with(ending))
}

fn plan(text: &str) -> Option<usize> {
    text.strip_prefix("1..")?.split(' ').next()?.parse::<u32>().ok().map(|number| number as usize)
}

/// The name, the status, and whether it has a number. The number is no part of the name, since it shifts.
fn point(text: &str) -> Option<(&str, Status, bool)> {
    let failed = text.strip_prefix("not ok").map(|rest| (rest, Status::Failed));
    let (rest, status) = failed.or(text.strip_prefix("ok").map(|rest| (rest, Status::Passed)))?;
    if !rest.is_empty() && !rest.starts_with(' ') || rest.contains('\t') {
        return None;
    }
    let (description, directive) = rest.split_once(" #").unwrap_or((rest, ""));
    let directive = directive.trim_start().to_lowercase();
    let status = if directive.starts_with("skip") || directive.starts_with("todo") { Status::Skipped } else { status };
    let description = description.trim();
    let (number, name) = description.split_once(' ').unwrap_or((description, ""));
    let is_numbered = number.parse::<u32>().is_ok();
    let name = if is_numbered { name } else { description }.trim_start_matches(['-', ' ']);
    Some((if name.is_empty() { "unnamed test" } else { name }, status, is_numbered))
}
