//! Recognises secrets by their shape, or by the name that they are given.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

pub const MASK: &str = "[masked]";
/// A shorter secret could be an ordinary word, so it is masked only where it was recognised.
pub const DISTINCTIVE: usize = 12;
const NAME: &str =
    r"(?:api[_-]?key|secret|secret[_-]?(?:access[_-]?)?key|private[_-]?key|access[_-]?key|token|passw(?:or)?d)";

/// The first group of each is the secret.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(.{16,}?)(?:-----END|\z)",
        r"(?-u:\b)((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|hf_|npm_|pypi-|gsk_|xai-|AIza|ya29\.)[A-Za-z0-9_-]{16,})",
        r"(?-u:\b)((?:AKIA|ASIA)[A-Z0-9]{16})(?-u:\b)",
        r"(?-u:\b)(eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,})",
        r"hooks\.slack\.com/services/([A-Za-z0-9/]{20,})",
        r#"://[^\s:/@"']*:([^\s/@"'$\[{<]{3,})@"#,
        r#"(?i)(?:bearer|authorization["']?: *["']?(?:basic|token)) +([a-z0-9._~+/=-]{16,})"#,
        // Quoted, as in code and JSON; then bare, as in an environment, a flag, a query or YAML.
        &format!(r#"(?i){NAME}\\?["']? *[:=] *\\?["']([^\s"'\\$<{{\[][^\s"'\\]{{7,}})\\?["']"#),
        &format!(r#"(?:{}|_KEY|_PASS)=([^\s"'\\$<{{\[(&;][^\s"'\\(&;]{{5,}})(?:[\s"'\\&;]|\z)"#, NAME.to_uppercase()),
        &format!(
            r"(?i){NAME} ?[:=] ?([a-z0-9_+/@#!-]{{7,}}[0-9][a-z0-9_+/=@#!-]*|[a-z0-9_+/@#!-]*[0-9][a-z0-9_+/=@#!-]{{7,}})(?:[\s&;,]|\z)"
        ),
    ];
    patterns.iter().map(|pattern| Regex::new(pattern).expect("a valid pattern")).collect()
});

/// So many of the patterns, from the first, know a secret by its shape alone.
const BY_SHAPE: usize = 5;

pub struct Secret<'a> {
    pub text: &'a str,
    pub has_known_shape: bool,
}

/// The surest first. One secret may be given several times.
pub fn find(text: &str) -> impl Iterator<Item = Secret<'_>> {
    PATTERNS.iter().enumerate().flat_map(move |(index, pattern)| {
        let found = pattern.captures_iter(text).filter_map(|captures| captures.get(1));
        found.map(move |secret| Secret { text: secret.as_str(), has_known_shape: index < BY_SHAPE })
    })
}

pub fn mask_secrets(mut text: String) -> String {
    let mut secrets = BTreeSet::new();
    mask_recognised(&mut text, &mut secrets);
    secrets.iter().filter(|secret| secret.len() >= DISTINCTIVE).fold(text, |text, secret| text.replace(secret, MASK))
}

/// Adds what it has masked to `secrets`.
pub fn mask_recognised(text: &mut String, secrets: &mut BTreeSet<String>) {
    static KEY_LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[A-Za-z0-9/][A-Za-z0-9+/=]{15,}|[A-Za-z0-9/][A-Za-z0-9+/]*=+").expect("a valid pattern")
    });
    for (index, pattern) in PATTERNS.iter().enumerate() {
        let found: Vec<_> = pattern.captures_iter(text).filter_map(|captures| Some(captures.get(1)?.range())).collect();
        for range in found.into_iter().rev() {
            let secret = &text[range.clone()];
            // A private key is masked line by line, so that a patch that holds it keeps its shape.
            let (identity, masked) = match KEY_LINE.find(secret).filter(|_| index == 0) {
                Some(first_line) => (first_line.as_str(), KEY_LINE.replace_all(secret, MASK).into_owned()),
                None if index == 0 || secret.contains(MASK) => continue,
                None => (secret, MASK.to_owned()),
            };
            secrets.insert(identity.to_owned());
            text.replace_range(range, &masked);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(text: &str) -> (String, usize) {
        let (mut text, mut secrets) = (text.to_owned(), BTreeSet::new());
        mask_recognised(&mut text, &mut secrets);
        (text, secrets.len())
    }

    #[test]
    fn secrets_are_masked_and_what_is_around_them_stays() {
        let filler = "a1B2".repeat(9);
        for (before, secret, after) in [
            ("export OPENAI_API_KEY=", format!("sk-proj-{filler}"), "\n"),
            ("git push https://", format!("ghp_{filler}"), "@example.com"),
            ("id ", format!("AKIA{}", "Q7".repeat(8)), "."),
            ("postgres://app:", "hunter2".to_owned(), "@db/shop"),
            ("-H 'Authorization: Bearer ", filler.clone(), "'"),
            (r#"{\"api_key\": \""#, "correct-horse".to_owned(), r#"\"}"#),
            ("DB_PASSWORD=", "swordfish".to_owned(), " make"),
            ("aws_secret_access_key = ", format!("{filler}/x+y"), "\n"),
        ] {
            assert_eq!(masked(&format!("{before}{secret}{after}")), (format!("{before}{MASK}{after}"), 1));
        }
        let key = |line: &str| {
            format!("+-----BEGIN RSA PRIVATE {0}-----\n+{line}\n+{line}\n+-----END RSA PRIVATE {0}-----\n", "KEY")
        };
        assert_eq!(masked(&key(&filler)), (key(MASK), 1));
    }

    #[test]
    fn code_that_only_handles_secrets_is_left_alone() {
        let code = "token = next_token\npassword = os.environ[\"PASSWORD\"]\nAPI_KEY=$KEY\nmax_tokens=100000\n\
                    self.secret = derive_secret256(x)\ntask-list-with-a-long-name\nhttp://localhost:8080/a@b";
        assert_eq!(masked(code), (code.to_owned(), 0));
    }
}
