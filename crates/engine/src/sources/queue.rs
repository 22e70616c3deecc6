//! Turns the unwinder's records into the samples of a profile.

use beamprof_profile::Labels;
use beamprof_profile::labels::{ACTIVITY, SPAN_ID, THREAD, TRACE_ID};
use beamprof_unwind::{Header, SampleView};

use crate::inspect::filter::outermost_function;
use crate::recording::labels;
use crate::recording::raw_profile::RawProfile;
use crate::recording::readings::{Figure, Series};
use crate::recording::stalls::Clocks;
use crate::unwinding::{self, Question, RawFrame};
use crate::vm::Vm;
use crate::vm::attached::AttachedVms;

/// Ends a batch even if samples keep coming.
const MAX_BATCH: usize = 1 << 14;
/// Enough to empty the largest queue. Other VMs can keep filling it, so there must be an end.
const MAX_BATCHES_IN_QUEUE: usize = 32;

/// `pop` gives records that are aligned for `SampleView::parse`. False if it gave none.
pub fn drain(
    mut pop: impl FnMut() -> Option<Vec<u64>>,
    vms: &mut AttachedVms,
    profile: &mut RawProfile,
) -> bool {
    let mut total = 0;
    for _ in 0..MAX_BATCHES_IN_QUEUE {
        let records: Vec<_> = std::iter::from_fn(&mut pop).take(MAX_BATCH).collect();
        add_batch(&records, vms, profile);
        total += records.len();
        if records.len() < MAX_BATCH {
            break;
        }
    }
    total > 0
}

fn add_batch(records: &[Vec<u64>], vms: &mut AttachedVms, profile: &mut RawProfile) {
    let AttachedVms {
        all,
        shared,
        filter,
    } = vms;
    let mut samples: Vec<_> = (records.iter())
        .filter_map(|it| SampleView::parse(bytemuck::cast_slice(it)))
        .collect();
    samples.sort_by_key(|sample| (sample.header.vm, sample.header.time));

    profile.lost += (records.len() - samples.len()) as u64;
    for samples in samples.chunk_by(|first, second| first.header.vm == second.header.vm) {
        let Some(vm) = all.iter_mut().find(|vm| vm.id == samples[0].header.vm) else {
            profile.lost += samples.len() as u64;
            continue;
        };
        if let Err(error) = vm.begin_batch(samples, shared) {
            shared.warnings.insert(error.to_string());
        }
        for sample in samples {
            let labels = labels::of_sample(vm, sample);
            if !filter.may_keep(&labels) {
                continue;
            }
            let (frames, activity) =
                unwinding::stack(vm, &shared.files, sample, Question::WhatTakesCpu);
            if filter.keeps(&labels, outermost_function(&frames)) {
                let labels = labels.with(ACTIVITY, activity.name());
                add_sample(profile, vm, sample.header, frames, labels);
            }
        }
    }
}

fn add_sample(
    profile: &mut RawProfile,
    vm: &Vm,
    header: &Header,
    frames: Vec<RawFrame>,
    labels: Labels,
) {
    profile.add(vm.id, &frames, &labels, header.time, 1);
    if frames.iter().any(|it| matches!(it, RawFrame::Receive(_))) {
        let series = Series {
            vm: vm.id,
            figure: Figure::SCANNED_MAILBOX,
            labels: labels.keeping(|key| ![THREAD, ACTIVITY, TRACE_ID, SPAN_ID].contains(&key)),
        };
        (profile.readings).add(series, header.time, header.received_messages);
    }
    if let Some(stalls) = profile
        .stalls
        .as_mut()
        .filter(|_| vm.resolver.layout().has_reductions())
    {
        let clocks = Clocks {
            time: header.time,
            cpu: header.thread_cpu_time,
            held: header.thread_cpu_time,
        };
        stalls.add(vm.id, frames, labels, header.reductions, clocks);
    }
}
