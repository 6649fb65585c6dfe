//! New files that look like an agent's scratch work.

use crate::review::file::ChangedFile;
use crate::review::pattern::Pattern;
use crate::review::roles::{Role, file_name};
use crate::run::{Finding, FindingKind, Severity};

static LITTER: Pattern = Pattern::new(
    r"(?i) (\.(bak|backup|orig|rej|old|tmp|temp|log|sw[op]|pyc|out|pid)|~)$ | (^|/)(\.DS_Store|core\.\d+)$ | ^(tmp|temp|scratch)/ | __pycache__/
    | [_.\ -](backup|bak|old|orig|copy|fixed)(\ \d)?\.\w+$ | (^|/)(scratch|repro|reproduce|reproduction|untitled)([_\d-][^/]*)?\.\w+$
    | (^|/)(tmp|temp)([_\d-][^/]*)?\.\w+$ | (^|/)debug_?(test|script|issue|output|\d)[^/]*$",
);
/// These are ordinary names elsewhere.
static AT_THE_TOP: Pattern = Pattern::new(
    r"(?i) ^(debug|verify|fix|apply|patch|try|quick|foo|asdf|playground|minimal|simple_test|manual_test|final_test|investigate|inspect)([_\d-][^/]*)?\.(py|[cm]?[jt]s|sh|go|rs|rb|txt)$
    | ^(check|update|edit|modify)_[^/]*\.py$ | ^test_(fix|issue|bug|repro|script|debug|final|edge|manual|temp|quick)[^/]*$
    | ^(out(put)?|results?|test[_-](output|results?)|diff|errors?|log|changes)\d*\.(txt|json)$ | ^[^/]*\.(patch|diff)$
    | ^[^/]*(summary|_report|_notes|_plan|_complete|_fix(es)?)\.md$",
);

pub fn find(file: &ChangedFile, files: &[ChangedFile]) -> Option<Finding> {
    let (name, is_at_top) = (file_name(&file.path), !file.path.contains('/'));
    let is_fixture = file.role == Role::Test
        && !is_at_top
        && ["fixture", "data", "snapshot"].iter().any(|it| file.path.contains(it));
    let has_tests = file.new.functions.iter().any(|function| function.is_test);
    let is_loose_script = is_at_top
        && name.starts_with("test_")
        && name.ends_with(".py")
        && (!has_tests || file.new.text.code.contains("print("));
    if !file.is_new
        || is_fixture
        || !(LITTER.is_match(&file.path) || AT_THE_TOP.is_match(&file.path) || is_loose_script)
    {
        return None;
    }
    // What the project's own files have begun to use is part of it.
    let stem = name.split('.').next().filter(|stem| stem.len() > 2).unwrap_or(name);
    let names_it = |other: &ChangedFile, line| {
        let own = other.new.text.bare_line(line);
        own.contains(name)
            || (own.contains(stem) && ["import", "require", "mod ", "use "].iter().any(|word| own.contains(word)))
    };
    let is_used = files.iter().any(|other| !other.is_new && other.added().any(|line| names_it(other, line)));
    (!is_used).then(|| {
        file.finding(
            FindingKind::StrayFile,
            Severity::Medium,
            0,
            "",
            "This new file looks like scratch work.".to_owned(),
        )
    })
}
