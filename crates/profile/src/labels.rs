//! Keys with values, which describe a sample or its VM. Any key will do: those named here are the
//! ones that some rule depends on.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::IndexMap;

pub const OS_PID: &str = "process.pid";
pub const THREAD: &str = "thread.name";
pub const ACTIVITY: &str = "beam.activity";
/// `<0.123.0>`
pub const PID: &str = "beam.process.pid";
pub const NAME: &str = "beam.process.name";
pub const LABEL: &str = "beam.process.label";
pub const INITIAL_CALL: &str = "beam.process.initial_call";
pub const APPLICATION: &str = "beam.application";
pub const SUPERVISOR: &str = "beam.process.supervisor";
/// In lower-case hex: 32 digits, and 16.
pub const TRACE_ID: &str = "trace_id";
pub const SPAN_ID: &str = "span_id";
/// Only in wall-clock profiles.
pub const STATUS: &str = "beam.process.status";
/// A pid, a port or a node. Only in wall-clock profiles.
pub const WAITING_FOR: &str = "beam.process.waiting_for";
pub const WAITING_FOR_NAME: &str = "beam.process.waiting_for_name";

/// In place of a value that there was no room for.
pub const OTHER: &str = "[other]";

/// Cheap to make from a short, static or shared string, and to copy.
pub type Text = smol_str::SmolStr;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, from = "SavedValue")]
pub enum Value {
    Text(Text),
    Number(i64),
}

/// To Python, a truth value is a number.
#[derive(Deserialize)]
#[serde(untagged)]
enum SavedValue {
    Text(Text),
    Number(i64),
    Truth(bool),
}

impl From<SavedValue> for Value {
    fn from(saved: SavedValue) -> Self {
        match saved {
            SavedValue::Text(text) => Self::Text(text),
            SavedValue::Number(number) => Self::Number(number),
            SavedValue::Truth(truth) => Self::Number(truth.into()),
        }
    }
}

impl Value {
    pub fn to_text(&self) -> Text {
        match self {
            Self::Text(text) => text.clone(),
            Self::Number(number) => smol_str::format_smolstr!("{number}"),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.to_text())
    }
}

/// They keep the order in which they were set, but it plays no part in their equality.
#[derive(Clone, Debug, Default, Eq)]
pub struct Labels(Vec<(Text, Value)>);

impl Labels {
    /// The most that a file may give to one sample or VM.
    pub const MAX_SAVED: usize = 256;

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.iter().find(|it| it.0 == key).map(|it| &it.1)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        match self.get(key)? {
            Value::Text(text) => Some(text),
            Value::Number(_) => None,
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Value)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn set(&mut self, key: Text, value: Value) {
        match self.0.iter_mut().find(|it| it.0 == key) {
            Some(known) => known.1 = value,
            None => self.0.push((key, value)),
        }
    }

    pub fn with(mut self, key: &'static str, text: impl Into<Text>) -> Self {
        self.set(Text::new_static(key), Value::Text(text.into()));
        self
    }

    /// A label without a value is absent.
    pub fn with_optional(self, key: &'static str, text: Option<impl Into<Text>>) -> Self {
        match text {
            Some(text) => self.with(key, text),
            None => self,
        }
    }

    pub fn with_number(mut self, key: &'static str, number: impl Into<i64>) -> Self {
        self.set(Text::new_static(key), Value::Number(number.into()));
        self
    }

    pub fn with_all(mut self, others: &Self) -> Self {
        for (key, value) in others.iter() {
            self.set(key.clone(), value.clone());
        }
        self
    }

    pub fn keeping(&self, keeps: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|it| keeps(&it.0)).cloned().collect())
    }

    pub(crate) fn has_overflow_mark(&self) -> bool {
        (self.0.iter()).any(|it| matches!(&it.1, Value::Text(text) if text == OTHER))
    }
}

impl FromIterator<(Text, Value)> for Labels {
    fn from_iter<I: IntoIterator<Item = (Text, Value)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter();
        let mut labels = Self(Vec::with_capacity(pairs.size_hint().0));
        pairs.for_each(|(key, value)| labels.set(key, value));
        labels
    }
}

impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && (self.0 == other.0 || self.0.iter().all(|pair| other.0.contains(pair)))
    }
}

impl Hash for Labels {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let hashes = self.0.iter().map(|it| FixedState::default().hash_one(it));
        state.write_u64(hashes.fold(0, u64::wrapping_add));
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pairs = IndexMap::<Text, Value>::deserialize(deserializer)?;
        if pairs.len() > Self::MAX_SAVED {
            return Err(serde::de::Error::custom("too many labels"));
        }
        Ok(Self(pairs.into_iter().collect()))
    }
}
