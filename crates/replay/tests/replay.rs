//! The unwinder that runs in the kernel, over snapshots of each release. It needs no privileges.

use std::cell::{Cell, RefCell};
use std::path::Path;

use beamprof_erts::{Activity, Frame};
use beamprof_process::Memory;
use beamprof_profile::labels::{INITIAL_CALL, LABEL};
use beamprof_replay::{OracleFrame, Snapshot, Stop, Unwound, Workload, unwind};
use beamprof_unwind::Outcome;

const SNAPSHOTS: [(&str, u32, bool); 10] = [
    ("25", 25, false),
    ("26", 26, false),
    ("27", 27, false),
    ("28", 28, false),
    ("29-stripped", 29, false),
    ("25-JPperf", 25, true),
    ("29-JPperf", 29, true),
    ("25-aarch64", 25, false),
    ("27-aarch64", 27, false),
    ("29-aarch64", 29, false),
];

fn each_stop(check: impl Fn(&str, &Snapshot, &Workload, &Stop)) {
    for (name, release, frame_pointers) in SNAPSHOTS {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("snapshots/{name}.snapshot"));
        let snapshot = Snapshot::load(&path).expect("run `cargo xtask record-snapshots`");
        assert_eq!(
            (snapshot.layout.release.otp, snapshot.layout.frame_pointers),
            (release, frame_pointers)
        );
        assert!(snapshot.workloads.len() >= 7);
        for workload in &snapshot.workloads {
            assert!(!workload.stops.is_empty());
            workload.stops.iter().for_each(|stop| {
                check(
                    &format!("{name} {}", workload.name),
                    &snapshot,
                    workload,
                    stop,
                )
            });
        }
    }
}

fn erlang_frames(unwound: &Unwound) -> Vec<OracleFrame> {
    let locations = unwound.frames.iter().filter_map(|frame| match frame {
        Frame::Erlang(it) => Some((
            it.function.to_string(),
            it.file.as_deref().map(str::to_owned),
            it.line,
        )),
        _ => None,
    });
    locations.collect()
}

fn is_marked(unwound: &Unwound) -> bool {
    unwound
        .frames
        .iter()
        .any(|frame| matches!(frame, Frame::Failed(_) | Frame::Unknown | Frame::Truncated))
}

/// The running function can be on any line; its callers must be exactly the VM's.
fn agrees(workload: &Workload, unwound: &Unwound) -> bool {
    let frames = erlang_frames(unwound);
    let Some((running, callers)) = frames.split_first() else {
        return false;
    };
    workload.oracle.iter().any(|stack| {
        stack
            .strip_suffix(callers)
            .and_then(<[_]>::last)
            .is_some_and(|it| it.0 == running.0)
    })
}

#[test]
fn stacks_are_those_that_the_vm_reported() {
    each_stop(|what, snapshot, workload, stop| {
        let unwound = unwind(
            &snapshot.layout,
            &snapshot.tables,
            stop,
            &stop.memory,
            &snapshot.names,
        );
        assert_eq!(unwound.native_outcome, Outcome::Complete, "{what}");
        assert!(
            agrees(workload, &unwound) && !is_marked(&unwound),
            "{what}: {:#?}",
            unwound.frames
        );
        let labels = unwound.labels.as_ref().expect(what);
        assert_eq!(
            labels.text(INITIAL_CALL),
            Some(&*workload.initial_call),
            "{what}"
        );
        assert_eq!(labels.text(LABEL), Some(r#"{job,<<"7">>}"#), "{what}");
        if let Some(function) = workload.name.strip_prefix("nif ") {
            assert_eq!(unwound.activity, Activity::Nif, "{what}");
            assert_eq!(
                unwound.frames[0],
                Frame::NativeFunction(format!("native:{function}/0").into()),
                "{what}"
            );
        }
    });
}

/// Fails one read, as a page that is swapped out does.
struct Faulty<'a> {
    memory: &'a dyn Memory,
    reads_until_fault: Cell<i32>,
}

impl Memory for Faulty<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        if self
            .reads_until_fault
            .replace(self.reads_until_fault.get() - 1)
            == 0
        {
            return None;
        }
        self.memory.read(address, into)
    }
}

#[test]
fn a_failed_read_gives_a_marked_stack_and_never_a_wrong_one() {
    let marked = Cell::new(0);
    each_stop(|what, snapshot, workload, stop| {
        for fault in 0.. {
            let memory = Faulty {
                memory: &stop.memory,
                reads_until_fault: Cell::new(fault),
            };
            let unwound = unwind(
                &snapshot.layout,
                &snapshot.tables,
                stop,
                &memory,
                &snapshot.names,
            );
            if memory.reads_until_fault.get() >= 0 {
                break;
            }
            marked.set(marked.get() + u32::from(is_marked(&unwound)));
            assert!(
                is_marked(&unwound) || agrees(workload, &unwound),
                "{what}, read {fault}: {:#?}",
                unwound.frames
            );
        }
    });
    assert!(marked.get() > 100);
}

/// Notes each word that is read.
struct Watched<'a> {
    memory: &'a dyn Memory,
    words: RefCell<Vec<u64>>,
}

impl Memory for Watched<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        self.memory.read(address, into)?;
        let words = into
            .chunks_exact(8)
            .map(bytemuck::pod_read_unaligned::<u64>);
        self.words.borrow_mut().extend(words);
        Some(())
    }
}

#[test]
fn signed_return_addresses_become_frames() {
    const ADDRESS: u64 = (1 << 48) - 1;
    let signed_frames = Cell::new(0);
    each_stop(|what, snapshot, _, stop| {
        if !what.contains("aarch64 nif") {
            return;
        }
        let memory = Watched {
            memory: &stop.memory,
            words: RefCell::default(),
        };
        let (layout, tables) = (&snapshot.layout, &snapshot.tables);
        let frames = unwind(layout, tables, stop, &memory, &snapshot.names).native_frames;
        // A frame can point into the call, which is just before the return address.
        let is_frame = |word: u64| frames.iter().any(|&it| it.abs_diff(word & ADDRESS) <= 1);
        let words = memory.words.into_inner().into_iter();
        let signed = words.filter(|&word| word > ADDRESS && is_frame(word));
        signed_frames.set(signed_frames.get() + signed.count());
    });
    assert!(signed_frames.get() >= 6, "{signed_frames:?}");
}
