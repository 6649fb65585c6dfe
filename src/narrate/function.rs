//! Finds the function around a line by indentation, which works on broken code and in most languages.

const KEYWORDS: &[&str] = &["def", "defp", "fn", "func", "fun", "function", "function*", "sub"];
const NOT_NAMES: &[&str] = &[
    "if",
    "else",
    "for",
    "foreach",
    "while",
    "switch",
    "catch",
    "return",
    "new",
    "do",
    "try",
    "using",
    "lock",
    "await",
    "throw",
    "synchronized",
    "function",
    "async",
    "class",
    "record",
    "struct",
    "enum",
    "case",
    "when",
];
/// Languages whose functions all start with one of [`KEYWORDS`].
const WITH_KEYWORD: &[&str] =
    &["py", "pyi", "rs", "go", "rb", "kt", "swift", "php", "lua", "ex", "exs", "scala", "pl", "zig"];
const WITHOUT_KEYWORD: &[&str] =
    &["js", "jsx", "mjs", "cjs", "ts", "tsx", "java", "c", "h", "cc", "cpp", "hpp", "cxx", "cs", "dart", "sh", "bash"];

/// The name of the innermost function that holds `line`, which counts from 1.
pub fn enclosing_function(path: &str, text: &str, line: usize) -> Option<String> {
    let extension = path.rsplit_once('.')?.1;
    let needs_keyword = WITH_KEYWORD.contains(&extension);
    if !needs_keyword && !WITHOUT_KEYWORD.contains(&extension) {
        return None;
    }
    let lines: Vec<_> = text.lines().collect();
    // A blank line belongs to what follows it, unless that starts a function.
    let start = (line.checked_sub(1)?..lines.len()).find(|&index| !lines[index].trim().is_empty())?;
    let mut limit = usize::MAX;
    for (index, text) in lines[..=start].iter().enumerate().rev() {
        let code = text.trim();
        let indent = text.len() - text.trim_start().len();
        let is_remark = ["#", "//", "/*", "*"].iter().any(|mark| code.starts_with(mark));
        if code.is_empty() || indent >= limit || (is_remark && index != start) {
            continue;
        }
        let name = after_keyword(code).or_else(|| (!needs_keyword).then(|| before_parameters(code)).flatten());
        if let Some(name) = name.filter(|name| *name != "$" && !is_remark && (index != start || start + 1 == line)) {
            return Some(name.to_owned());
        }
        // These end a signature that began further up, at the same depth.
        let continues = code.starts_with(')') || code == "{" || code == "where";
        limit = indent + usize::from(continues);
    }
    None
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "_$".contains(character)
}

fn after_keyword(code: &str) -> Option<&str> {
    let is_modifier = |word: &&str| {
        word.starts_with("pub(") || *word == "\"C\"" || word.chars().all(|letter| letter.is_ascii_lowercase())
    };
    let keyword = code
        .split(' ')
        .take_while(|word| is_modifier(word) || KEYWORDS.contains(word))
        .find(|word| KEYWORDS.contains(word))?;
    let mut rest = code.split_once(&format!("{keyword} "))?.1;
    if keyword == "func" && rest.starts_with('(') {
        rest = rest.split_once(") ")?.1;
    }
    let name = rest.trim_start_matches("self.").split(|character| !is_name_character(character)).next()?;
    (!name.is_empty()).then_some(name)
}

/// `int total(int a) {`, `async total(a) {` and `const total = (a) => {`.
fn before_parameters(code: &str) -> Option<&str> {
    let (head, parameters) = code.split_once('(')?;
    let mut words = head.split(|character| !is_name_character(character)).filter(|word| !word.is_empty());
    if let Some((target, value)) = head.split_once('=') {
        let is_function =
            matches!(value.trim(), "" | "async") && code.contains("=>") || value.trim().ends_with("function");
        let name = target.split(':').next()?.trim().rsplit([' ', '.']).next();
        return name.filter(|name| is_function && !name.is_empty() && name.chars().all(is_name_character));
    }
    let is_call = code.ends_with(';')
        || head.contains(['.', '@', '}', '"'])
        || parameters.contains("=>")
        || parameters.contains(['"', '\''])
        || parameters.contains("function");
    let has_type = words.clone().count() > 1;
    let is_statement = words.clone().any(|word| NOT_NAMES.contains(&word) && word != "async");
    words
        .next_back()
        .filter(|name| !is_call && !is_statement && !NOT_NAMES.contains(name) && (has_type || code.ends_with('{')))
}
