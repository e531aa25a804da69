use std::fmt;
use std::ops::Add;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// An id that counts from 1 and is written with a letter in front: `r12`.
macro_rules! serial_id {
    ($name:ident, $letter:literal) => {
        #[derive(
            Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
        )]
        #[serde(into = "String", try_from = "String")]
        #[schemars(inline, extend("pattern" = concat!("^", $letter, "[0-9]+$")))]
        pub struct $name(pub u32);

        impl $name {
            pub fn next(self) -> Self {
                Self(self.0 + 1)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{}", $letter, self.0)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let digits = text.strip_prefix([$letter, $letter.to_ascii_uppercase()]).unwrap_or(text);
                digits.parse().map(Self).map_err(|_| format!("expected an id such as {}", Self(12)))
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    };
}

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[schemars(inline)]
        pub struct $name(pub String);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

serial_id!(GoalId, 'g');
serial_id!(RunId, 'r');
serial_id!(ChangeId, 'c');
serial_id!(QuestionId, 'q');
serial_id!(ContextId, 'x');
serial_id!(CohortId, 'k');
serial_id!(VariantId, 'v');
serial_id!(LessonId, 'l');
serial_id!(NoteId, 'n');
serial_id!(ProposalId, 'p');
serial_id!(RecordId, 'a');
serial_id!(BenchId, 'b');
serial_id!(PeerId, 'm');
serial_id!(InviteId, 't');
serial_id!(ResidualId, 's');
serial_id!(SubmissionId, 'u');
serial_id!(ObservationId, 'o');
text_id!(CommitId);
text_id!(ExecutorId);
text_id!(SourceId);
text_id!(
    /// Sorts in the order of arrival.
    InputId
);
text_id!(
    /// A branch's short name, or `HEAD` for a detached one.
    Branch
);

impl GoalId {
    /// Stands in for a goal in a job that has none.
    pub const SURVEY: Self = Self(0);
}

/// What a call is made for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Errand {
    Run(RunId),
    Question(QuestionId),
}

impl fmt::Display for Errand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(run) => run.fmt(f),
            Self::Question(question) => question.fmt(f),
        }
    }
}

impl CommitId {
    pub fn short(&self) -> &str {
        self.0.get(..10).unwrap_or(&self.0)
    }
}

/// A SHA-256, which also names an artifact.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Digest(
    #[serde(with = "hex")]
    #[schemars(with = "String", pattern("^[0-9a-f]{64}$"))]
    pub [u8; 32],
);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(to_json(value))
    }

    /// Its first eight bytes.
    pub fn number(self) -> u64 {
        self.0.iter().take(8).fold(0, |value, byte| value << 8 | u64::from(*byte))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Our own types as JSON, which cannot fail: their map keys are strings.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("model types have string keys")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Time(
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub SystemTime,
);

impl Time {
    pub fn since(self, earlier: Self) -> Duration {
        self.0.duration_since(earlier.0).unwrap_or_default()
    }

    pub fn unix_minutes(self) -> u64 {
        self.since(Self(SystemTime::UNIX_EPOCH)).as_secs() / 60
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_seconds(self.0).fmt(f)
    }
}
