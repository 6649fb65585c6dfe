//! English verb forms.

/// Plain, present and past, for the verbs that the rules below get wrong.
const IRREGULAR: &[[&str; 3]] = &[
    ["bring", "bringing", "brought"],
    ["build", "building", "built"],
    ["cancel", "cancelling", "cancelled"],
    ["commit", "committing", "committed"],
    ["do", "doing", "did"],
    ["draw", "drawing", "drew"],
    ["format", "formatting", "formatted"],
    ["go", "going", "went"],
    ["make", "making", "made"],
    ["read", "reading", "read"],
    ["reset", "resetting", "reset"],
    ["rewrite", "rewriting", "rewrote"],
    ["run", "running", "ran"],
    ["send", "sending", "sent"],
    ["set", "setting", "set"],
    ["stop", "stopping", "stopped"],
    ["tell", "telling", "told"],
    ["unset", "unsetting", "unset"],
    ["vet", "vetting", "vetted"],
    ["write", "writing", "wrote"],
];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tense {
    Wanted,
    Present,
    #[default]
    Past,
    Tried,
    Refused,
}

impl Tense {
    /// What comes before the first verb.
    pub fn opening(self) -> &'static str {
        match self {
            Self::Wanted => "wants to ",
            Self::Tried => "tried to ",
            Self::Refused => "did not ",
            Self::Present | Self::Past => "",
        }
    }

    pub fn inflect(self, verb: &str) -> String {
        let irregular = IRREGULAR.iter().find(|forms| forms[0] == verb);
        let stem = verb.strip_suffix('e').unwrap_or(verb);
        match (self, irregular) {
            (Self::Present, Some(forms)) => forms[1].to_owned(),
            (Self::Past, Some(forms)) => forms[2].to_owned(),
            (Self::Present, None) => format!("{stem}ing"),
            (Self::Past, None) => match verb.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o'])) {
                Some(stem) => format!("{stem}ied"),
                None => format!("{stem}ed"),
            },
            _ => verb.to_owned(),
        }
    }
}
