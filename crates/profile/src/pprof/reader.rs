//! From a pprof message to a profile's tables.

use std::sync::Arc;

use foldhash::HashMap;

use super::budget::{self, Budget};
use super::locations::LocationFrames;
use super::message::Message;
use super::wire::{self, Fields};
use super::{Refusal, Result, SavedTimes};
use crate::profile::Dictionary;
use crate::{Counters, Labels, Profile, Row, Span, Text, Timeline, Value, ValueType, intern};

/// Its number is an index into the resources of the facts.
const RESOURCE_LABEL: &str = "beamprof.resource";
const MAX_DEPTH: usize = 100_000;

pub fn decode(content: &[u8]) -> Result<Profile> {
    let mut budget = Budget::default();
    let message = Message::parse(content, &mut budget)?;
    let facts = message.facts(&mut budget)?;
    let (mode, count_position) = message.value_type()?;
    let Message {
        period,
        start_ns,
        duration_ns,
        ..
    } = message;
    if period == 0 || [period, start_ns, duration_ns].iter().any(is_negative) {
        return Err(Refusal::Damaged);
    }
    let span = Span::lasting(start_ns, duration_ns);
    let mut profile = Profile::empty(ValueType { mode, period }, span);
    profile.warnings = message.warnings(&mut budget)?;
    budget.store(budget::JSON_BYTE, message.timeline.len())?;
    let timeline = Timeline::from_json(message.timeline).map_err(|_| Refusal::Damaged)?;
    profile.timeline = Arc::new(timeline);

    let mut dictionary = Dictionary::default();
    let locations = LocationFrames::read(&message, &facts, &mut dictionary.stacks, &mut budget)?;
    let resources = facts.resources.unwrap_or_else(|| vec![Labels::default()]);
    budget.store(budget::LABEL_SET, resources.len())?;
    let resources = (resources.iter()).map(|it| intern(&mut dictionary.resources, it));
    let mut reader = SampleReader {
        resources: resources.collect(),
        message: &message,
        count_position,
        locations,
        budget,
        dictionary,
        known_labels: HashMap::default(),
        frames: Vec::new(),
    };
    profile.rows.reserve_exact(message.samples.len());
    for sample in &message.samples {
        profile.rows.push(reader.row(sample)?);
    }
    reader.dictionary.give_to(&mut profile);
    SavedTimes::parse(message.times)?.restore(&mut profile, &mut reader.budget)?;
    profile.rows.retain(|it| it.count > 0);
    // Another program may have dropped or added samples, and kept our comment.
    profile.counters = Counters {
        samples: profile.total(),
        ..facts.counters
    };
    Ok(profile)
}

fn is_negative(number: &u64) -> bool {
    number.cast_signed() < 0
}

struct SampleReader<'a> {
    message: &'a Message<'a>,
    count_position: usize,
    locations: LocationFrames,
    /// From the index in the file to the one in the dictionary.
    resources: Vec<u32>,
    budget: Budget,
    dictionary: Dictionary,
    /// A resource and a label set, by the bytes that describe them.
    known_labels: HashMap<&'a [u8], (u32, u32)>,
    frames: Vec<u32>,
}

impl<'a> SampleReader<'a> {
    fn row(&mut self, sample: &'a [u8]) -> Result<Row> {
        let (mut fields, mut from_first_label) = (Fields(sample), None);
        let (mut values, mut count) = (0, None);
        self.frames.clear();
        loop {
            let rest = fields.0;
            match fields.read()? {
                Some((1, field)) => field.for_each_number(|id| self.add_location(id))?,
                Some((2, field)) => field.for_each_number(|value| {
                    count = count.or((values == self.count_position).then_some(value));
                    values += 1;
                    Ok(())
                })?,
                Some((3, _)) => _ = from_first_label.get_or_insert(rest),
                Some(_) => {}
                None => break,
            }
        }
        let count = count.ok_or(Refusal::Damaged)?;
        if is_negative(&count) {
            return Err(Refusal::Negative);
        }
        let (resource, labels) = self.labels(from_first_label.unwrap_or_default())?;
        Ok(Row {
            resource,
            stack: self.stack()?,
            labels,
            count,
            times: Vec::new(),
        })
    }

    #[inline]
    fn add_location(&mut self, id: u64) -> Result<()> {
        let Some(frames) = self.locations.get(id) else {
            return Err(Refusal::Damaged);
        };
        if self.frames.len() + frames.len() > MAX_DEPTH {
            return Err(Refusal::TooMany("frames in one stack"));
        }
        match frames {
            &[frame] => self.frames.push(frame),
            _ => self.frames.extend(frames),
        }
        Ok(())
    }

    fn stack(&mut self) -> Result<u32> {
        let (stacks, depth) = (&mut self.dictionary.stacks, self.frames.len());
        self.budget.handle(budget::FRAME_IN_STACK, depth)?;
        let known = stacks.stacks().len();
        let index = stacks.add_stack(&self.frames);
        if index as usize == known {
            self.budget.store(budget::STACK, 1)?;
            self.budget.store(budget::FRAME_IN_STACK, depth)?;
        }
        Ok(index)
    }

    /// `encoded` is the end of a sample.
    fn labels(&mut self, encoded: &'a [u8]) -> Result<(u32, u32)> {
        if let Some(&known) = self.known_labels.get(encoded) {
            return Ok(known);
        }
        self.budget.store(budget::ENTRY, 1)?;
        let (mut fields, mut pairs, mut resource) = (Fields(encoded), Vec::new(), 0);
        while let Some((number, field)) = fields.read()? {
            if number != 3 {
                continue;
            }
            let [key, text, number, unit] = wire::numbers(field.bytes()?)?;
            let (key, text) = (self.message.name(key)?, self.message.name(text)?);
            // Each key is compared with those before it.
            let handled = (pairs.len() + 1) * (key.len() + 8) + text.len();
            self.budget.handle(budget::TEXT_BYTE, handled)?;
            if **key == *RESOURCE_LABEL {
                resource = number as usize;
            } else if pairs.len() == Labels::MAX_SAVED {
                return Err(Refusal::TooMany("labels on one sample"));
            } else if number != 0 || unit != 0 {
                pairs.push((key.clone().into(), Value::Number(number.cast_signed())));
            } else {
                pairs.push((key.clone().into(), Value::Text(Text::from(text.clone()))));
            }
        }
        let resource = *self.resources.get(resource).ok_or(Refusal::Damaged)?;
        let count = pairs.len();
        let (labels, is_new) = (self.dictionary.label_sets).insert_full(Labels::from_iter(pairs));
        if is_new {
            self.budget.store(budget::LABEL_SET, 1)?;
            self.budget.store(budget::LABEL, count)?;
        }
        self.known_labels.insert(encoded, (resource, labels as u32));
        Ok((resource, labels as u32))
    }
}
