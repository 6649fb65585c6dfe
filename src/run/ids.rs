//! The names of things.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::problem::Problem;

/// A step's place in its run's feed. Step 0 is the start.
pub type StepNumber = u64;
/// An event's place in the journal, across all runs.
pub type Sequence = u64;
/// Milliseconds since the Unix epoch.
pub type Timestamp = u64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId(pub u64);

/// Written `r7`; unique across runs and projects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RequestId(pub u64);

impl fmt::Display for RequestId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "r{}", self.0)
    }
}

impl RequestId {
    pub fn closed(self) -> Problem {
        Problem::new(format!("{self} was already decided or withdrawn"), "`foredeck inbox` lists the open requests.")
    }

    pub fn unknown(text: impl fmt::Display) -> Problem {
        Problem::new(format!("there is no request {text}"), "`foredeck inbox` lists the open ones.")
    }
}

impl FromStr for RequestId {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let digits = text.trim().trim_start_matches(['r', 'R']);
        digits.parse::<u32>().map(|number| Self(number.into())).map_err(|_| Self::unknown(text))
    }
}

/// The BLAKE3 hash of a file, a tree or a checkpoint in the store.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ObjectId(pub [u8; 32]);

pub type CheckpointId = ObjectId;

impl fmt::Display for ObjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&blake3::Hash::from_bytes(self.0).to_hex())
    }
}

impl fmt::Debug for ObjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.8}", self.to_string())
    }
}

impl FromStr for ObjectId {
    type Err = blake3::HexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        blake3::Hash::from_hex(text).map(|hash| Self(hash.into()))
    }
}

macro_rules! serialize_as_text {
    ($($name:ty),*) => {$(
        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = <$name as FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    )*};
}

serialize_as_text!(RequestId, ObjectId);
