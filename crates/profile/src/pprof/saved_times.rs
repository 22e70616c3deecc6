//! The times of samples as a file holds them. docs/output.md describes the layout.

use super::budget::{self, Budget};
use super::wire::Fields;
use super::{Refusal, Result};
use crate::rows::RowSums;
use crate::{Moment, Profile, Row};

const NS_PER_MS: u64 = 1_000_000;

/// All times in their order, as three columns of numbers. A column has the lowest byte of each
/// number, then the second of each, and so on, as far as any is not zero. That compresses best.
#[derive(Default)]
pub struct SavedTimes {
    /// The length of each column.
    pub count: u64,
    /// In milliseconds since the Unix epoch.
    pub first_ms: u64,
    /// Of the rows' counts. A program that changes the samples leaves times that no longer fit.
    pub checksum: u64,
    /// Milliseconds since the time before.
    pub gaps: Vec<u8>,
    /// The row, counted from 1. A 0 is the row after the highest so far.
    pub rows: Vec<u8>,
    /// The samples that the time stands for, less 1.
    pub weights: Vec<u8>,
}

impl SavedTimes {
    pub fn of(profile: &Profile) -> Self {
        // Each row under a key of its own, only to be thinned if a program made too many times.
        let (mut thinned, mut numbers) = (RowSums::default(), 0..);
        thinned.add_rows(&profile.rows, |_| {
            [numbers.next().unwrap_or_default(), 0, 0]
        });
        let moments = thinned.rows().iter().zip(1..).flat_map(|(row, number)| {
            (row.times.iter()).map(move |it| (it.time_ns / NS_PER_MS, number, it.count))
        });
        let mut moments: Vec<(u64, u64, u64)> = moments.collect();
        moments.sort_unstable();

        let first_ms = moments.first().map_or(0, |it| it.0);
        let (mut previous, mut highest) = (first_ms, 0);
        let gaps = (moments.iter()).map(|it| it.0 - std::mem::replace(&mut previous, it.0));
        let rows = moments.iter().map(|&(_, row, _)| {
            let is_next = row == highest + 1;
            highest = highest.max(row);
            if is_next { 0 } else { row }
        });
        Self {
            count: moments.len() as u64,
            first_ms,
            checksum: checksum(&profile.rows),
            gaps: column(gaps),
            rows: column(rows),
            weights: column(moments.iter().map(|it| it.2.saturating_sub(1))),
        }
    }

    pub(super) fn parse(message: &[u8]) -> Result<Self> {
        // No honest file comes near it, and the columns are copied.
        if message.len() > 32 << 20 {
            return Err(Refusal::TooMany("times"));
        }
        let (mut times, mut fields) = (Self::default(), Fields(message));
        while let Some((number, field)) = fields.read()? {
            match number {
                1 => times.count = field.number()?,
                2 => times.first_ms = field.number()?,
                3 => times.checksum = field.number()?,
                4 => times.gaps = field.bytes()?.into(),
                5 => times.rows = field.bytes()?.into(),
                6 => times.weights = field.bytes()?.into(),
                _ => {}
            }
        }
        Ok(times)
    }

    pub(super) fn restore(&self, profile: &mut Profile, budget: &mut Budget) -> Result<()> {
        if self.count == 0 || self.checksum != checksum(&profile.rows) {
            return Ok(());
        }
        budget.store(budget::TIME, self.count as usize)?;
        let columns = (self.values(&self.gaps)?)
            .zip(self.values(&self.rows)?)
            .zip(self.values(&self.weights)?);
        let mut untimed: Vec<_> = profile.rows.iter().map(|it| it.count).collect();
        let (mut time_ms, mut highest) = (self.first_ms, 0);
        for ((gap, row), weight) in columns {
            time_ms = time_ms.saturating_add(gap);
            let row = if row == 0 { highest + 1 } else { row as usize };
            highest = highest.max(row);
            let untimed = untimed.get_mut(row - 1).filter(|it| **it > weight);
            *untimed.ok_or(Refusal::Damaged)? -= weight + 1;
            let time_ns = match time_ms == profile.start_ns / NS_PER_MS {
                true => profile.start_ns,
                false => time_ms.saturating_mul(NS_PER_MS),
            };
            let count = weight + 1;
            crate::times::append(
                &mut profile.rows[row - 1].times,
                Moment { time_ns, count },
                0,
            );
        }
        Ok(())
    }

    fn values<'a>(&self, column: &'a [u8]) -> Result<impl Iterator<Item = u64> + 'a> {
        let count = self.count as usize;
        if !column.len().is_multiple_of(count) || column.len() / count > size_of::<u64>() {
            return Err(Refusal::Damaged);
        }
        Ok((0..count).map(move |index| {
            let bytes = (0..column.len() / count)
                .rev()
                .map(|it| column[it * count + index]);
            bytes.fold(0, |value, byte| value << 8 | u64::from(byte))
        }))
    }
}

fn column(values: impl Iterator<Item = u64>) -> Vec<u8> {
    let values: Vec<_> = values.collect();
    let bits = values
        .iter()
        .max()
        .map_or(0, |it| u64::BITS - it.leading_zeros());
    let planes = (0..bits).step_by(8);
    (planes.flat_map(|shift| values.iter().map(move |it| (it >> shift) as u8))).collect()
}

fn checksum(rows: &[Row]) -> u64 {
    let counts: Vec<_> = rows.iter().flat_map(|it| it.count.to_le_bytes()).collect();
    let mut crc = flate2::Crc::new();
    crc.update(&counts);
    crc.sum().into()
}
