//! The top level of a pprof message, with its entries still encoded.

use std::sync::Arc;

use serde::Deserialize;

use super::budget::{self, Budget};
use super::wire::{self, Fields};
use super::{FORMAT, Refusal, Result};
use crate::{Counters, Labels, Mode};

/// pprof does not show a comment that starts with "#".
const FACTS_PREFIX: &str = "# beamprof ";
const MAX_NAME_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Message<'a> {
    sample_types: Vec<&'a [u8]>,
    pub samples: Vec<&'a [u8]>,
    pub mappings: Vec<&'a [u8]>,
    pub locations: Vec<&'a [u8]>,
    pub functions: Vec<&'a [u8]>,
    strings: Vec<Arc<str>>,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub period: u64,
    comments: Vec<u64>,
    pub times: &'a [u8],
    pub timeline: &'a [u8],
}

/// What beamprof keeps in a comment.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub counters: Counters,
    pub resources: Option<Vec<Labels>>,
    /// Their hashes, by the id of their mapping.
    pub binaries: foldhash::HashMap<u64, String>,
}

impl<'a> Message<'a> {
    pub fn parse(content: &'a [u8], budget: &mut Budget) -> Result<Self> {
        let (mut message, mut fields) = (Self::default(), Fields(content));
        let mut has_period = false;
        while let Some((number, field)) = fields.read()? {
            match number {
                1 | 3..=5 => budget.store(budget::ENTRY, 1)?,
                2 => budget.store(budget::SAMPLE, 1)?,
                // To protobuf two messages in a row are one, in which every index of the second
                // points into the tables of the first.
                12 if std::mem::replace(&mut has_period, true) => return Err(Refusal::Joined),
                _ => {}
            }
            match number {
                1 => message.sample_types.push(field.bytes()?),
                2 => message.samples.push(field.bytes()?),
                3 => message.mappings.push(field.bytes()?),
                4 => message.locations.push(field.bytes()?),
                5 => message.functions.push(field.bytes()?),
                6 => message.strings.push(string(field.bytes()?, budget)?),
                9 => message.start_ns = field.number()?,
                10 => message.duration_ns = field.number()?,
                12 => message.period = field.number()?,
                13 => field.for_each_number(|index| {
                    budget.store(budget::ENTRY, 1)?;
                    message.comments.push(index);
                    Ok(())
                })?,
                1001 => message.times = field.bytes()?,
                1002 => message.timeline = field.bytes()?,
                _ => {}
            }
        }
        let has_facts = || {
            message
                .strings
                .iter()
                .any(|it| it.starts_with(FACTS_PREFIX))
        };
        // The comments come last. If their text is there and they are not, the end was cut off.
        let is_whole = message.string(0)?.is_empty()
            && !message.sample_types.is_empty()
            && (!message.comments.is_empty() || !has_facts());
        is_whole.then_some(message).ok_or(Refusal::Damaged)
    }

    pub fn string(&self, index: u64) -> Result<&Arc<str>> {
        self.strings.get(index as usize).ok_or(Refusal::Damaged)
    }

    /// A string that a report can show.
    pub fn name(&self, index: u64) -> Result<&Arc<str>> {
        let name = Some(self.string(index)?).filter(|it| it.len() <= MAX_NAME_BYTES);
        name.ok_or(Refusal::TooMany("letters in one name"))
    }

    /// The mode, and which of a sample's values is its count.
    pub fn value_type(&self) -> Result<(Mode, usize)> {
        let types = self.sample_types.iter().map(|it| {
            let [name] = wire::numbers(it)?;
            Ok(&**self.name(name)?)
        });
        let types: Vec<&str> = types.collect::<Result<_>>()?;
        // A wall-clock profile can have CPU time beside its own.
        let mode = (Mode::ALL.into_iter()).rfind(|it| types.contains(&it.name()));
        let count = types.iter().position(|it| *it == "samples");
        mode.zip(count).ok_or_else(|| {
            let quoted = |name: &&str| format!("'{:.40}'", name.escape_debug().to_string());
            let names: Vec<_> = types.iter().take(4).map(quoted).collect();
            Refusal::OtherValues(names.join(", "))
        })
    }

    pub fn warnings(&self, budget: &mut Budget) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for &index in &self.comments {
            let comment = self.string(index)?;
            if !comment.starts_with('#') {
                budget.store(budget::NAME_BYTE, 4 * comment.len())?;
                warnings.push(comment.to_string());
            }
        }
        Ok(warnings)
    }

    pub fn facts(&self, budget: &mut Budget) -> Result<Facts> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }

        let mut comments = self.comments.iter().flat_map(|&it| self.string(it));
        let Some(json) = comments.find_map(|it| it.strip_prefix(FACTS_PREFIX)) else {
            return Ok(Facts::default());
        };
        budget.store(budget::JSON_BYTE, json.len())?;
        // serde would take a list for the fields in their order.
        let version = serde_json::from_str(json)
            .ok()
            .filter(|_| json.starts_with('{'));
        match version.ok_or(Refusal::Damaged)? {
            Version { format } if format > FORMAT => Err(Refusal::LaterFormat(format)),
            _ => serde_json::from_str(json).map_err(|_| Refusal::Damaged),
        }
    }
}

fn string(bytes: &[u8], budget: &mut Budget) -> Result<Arc<str>> {
    budget.store(budget::STRING, 1)?;
    budget.store(budget::NAME_BYTE, bytes.len())?;
    Ok(str::from_utf8(bytes).map_err(|_| Refusal::Damaged)?.into())
}
