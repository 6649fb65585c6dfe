//! Recognises files and variables that usually hold secrets, by name.

const FOLDERS: &[&str] = &[".ssh", ".aws", ".gnupg", ".kube", ".azure", ".secrets"];
const FILES: &[&str] = &[
    ".env",
    ".envrc",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".htpasswd",
    ".dev.vars",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "credentials.json",
    ".credentials.json",
    "credentials.toml",
    "secrets.json",
    "secrets.yaml",
    "secrets.yml",
    "secrets.toml",
    "service-account.json",
];
const ENDINGS: &[&str] = &[".env", ".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".tfvars", ".tfstate"];
const TEMPLATES: &[&str] = &[".example", ".sample", ".template", ".dist"];
const VARIABLES: &[&str] = &["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL", "DATABASE_URL"];

pub fn is_secret_file(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    // git names a file of a commit as `HEAD:.env`.
    let name = path.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
    let is_secret_name =
        FILES.contains(&name) || name.starts_with(".env.") || ENDINGS.iter().any(|end| name.ends_with(end));
    path.split('/').any(|folder| FOLDERS.contains(&folder))
        || (is_secret_name && !TEMPLATES.iter().any(|end| name.ends_with(end)))
}

/// Whether a pattern aims at such files. `*` and `*.json` do not, though they may match one.
pub fn is_secret_pattern(pattern: &str) -> bool {
    let name = pattern.rsplit('/').next().unwrap_or_default();
    let is_general = name.strip_prefix('*').is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let matches = |glob: globset::Glob| {
        let matcher = glob.compile_matcher();
        FILES.iter().chain(FOLDERS).chain(&[".env.local"]).any(|secret| matcher.is_match(secret))
    };
    is_secret_file(pattern) || (!is_general && name.len() < 100 && globset::Glob::new(name).is_ok_and(matches))
}

/// Whether a variable's or a setting's name suggests a secret.
pub fn is_secret_name(name: &str) -> bool {
    const WORDS: &[&str] = &["AUTH", "AUTHORIZATION", "COOKIE", "CREDS", "DSN", "JWT", "PASS", "PAT", "PW", "WEBHOOK"];
    const PARTS: &[&str] = &["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "EXTRAHEADER"];
    let is_secret = |word: &str| {
        WORDS.contains(&word)
            || word.ends_with("KEY")
            || word.ends_with("KEYS")
            || (PARTS.iter().any(|part| word.contains(part)) && !word.starts_with("TOKENIZER"))
    };
    name.to_ascii_uppercase().split(|next: char| !next.is_ascii_alphanumeric()).any(is_secret)
}

/// The first variable in `text` whose name suggests a secret.
pub fn secret_variable(text: &str) -> Option<&str> {
    let name =
        |rest| str::trim_start_matches(rest, '{').split(|next: char| !next.is_alphanumeric() && next != '_').next();
    text.split('$').skip(1).filter_map(name).find(|name| VARIABLES.iter().any(|word| name.contains(word)))
}
