//! Finds the VM's tables by signature, without symbols, and checks each against the others.

mod bifs;
mod image;
mod jit;
mod node;
mod processes;
mod registry;
pub(crate) mod release;
mod schedulers;

use std::collections::BTreeMap;
use std::ops::Range;

use beamprof_process::Memory;
use beamprof_unwind::{SpanTerms, VmLayout, term};

pub use image::Image;
pub(crate) use processes::{PidFormat, ProcessFields, id_format};
pub use release::Release;
pub use schedulers::SchedulerThread;

pub(crate) use self::image::only;
use self::processes::ProcessTable;
use self::registry::Registry;
use crate::LayoutError;
use crate::atoms::AtomTable;
use crate::census::OptionalFields;
use crate::code::RangeTable;

/// Where things are in one VM. None of it changes while the VM runs.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Layout {
    pub release: Release,
    /// Whether Erlang frames hold a frame pointer, as with `+JPperf true`.
    pub frame_pointers: bool,
    pub schedulers: Vec<SchedulerThread>,
    pub(crate) atoms: AtomTable,
    pub(crate) ranges: RangeTable,
    pub(crate) process: ProcessFields,
    /// The variable that points to the table's slots. No sample needs it.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) process_table: u64,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) optional_fields: OptionalFields,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) registry: Option<Registry>,
    pub(crate) pids: PidFormat,
    pub(crate) bottom_marker: u64,
    address_mask: u64,
    /// The JIT code that belongs to no module.
    pub(crate) shared_code: Range<u64>,
    /// The JIT's memory when the layout was found. More can be mapped later.
    pub(crate) jit_regions: Vec<Range<u64>>,
    /// Module, name and arity of each BIF, by the address of its C function.
    pub(crate) bifs: BTreeMap<u64, [u64; 3]>,
}

impl Layout {
    pub fn find(
        release: Release,
        image: &Image,
        thread_names: &[String],
    ) -> Result<Self, LayoutError> {
        Self::search(release, image, Some(thread_names))
    }

    /// A core file does not have the names of the threads.
    pub fn find_in_core(release: Release, image: &Image) -> Result<Self, LayoutError> {
        Self::search(release, image, None)
    }

    fn search(
        release: Release,
        image: &Image,
        thread_names: Option<&[String]>,
    ) -> Result<Self, LayoutError> {
        let failed = |check| LayoutError::FailedCheck {
            release: release.otp,
            check,
        };

        let atoms = find_atoms(release, image).ok_or(failed("the atom table"))?;
        let (records, modules) = jit::find_ranges(image).ok_or(failed("the module ranges"))?;
        let frame_pointers = jit::check_modules(release, image, &atoms, &modules)
            .ok_or(failed("the module headers"))?;
        let table = ProcessTable::find(image).ok_or(failed("the process table"))?;
        let pids = table.pid_format(release).ok_or(failed("the pid format"))?;
        let voters = table.voters(image).unwrap_or_default();
        let (process, bottom_marker) = table
            .infer_fields(image, release, &voters)
            .ok_or(failed("the process structure"))?;
        let shared_code = jit::shared_code(image, &modules, bottom_marker)
            .ok_or(failed("the shared JIT code"))?;
        let active_index =
            jit::find_active_index(image, &shared_code).ok_or(failed("the active code index"))?;
        let schedulers = schedulers::find(image, thread_names).ok_or(failed("the schedulers"))?;

        let mut layout = Self {
            release,
            frame_pointers,
            schedulers,
            atoms,
            ranges: RangeTable {
                records,
                active_index,
            },
            process,
            process_table: table.address(),
            optional_fields: OptionalFields::default(),
            registry: None,
            pids,
            bottom_marker,
            address_mask: image.address_mask(),
            shared_code,
            jit_regions: image.jit_regions(),
            bifs: bifs::find(image).ok_or(failed("the BIF table"))?,
        };
        layout.optional_fields = OptionalFields::check(image.memory, &layout, &voters);
        layout.registry = Registry::find(image, &layout);
        Ok(layout)
    }

    pub(crate) fn for_unwinder(&self, keys: [u64; 6]) -> VmLayout {
        let [
            initial_call_key,
            label_key,
            ancestors_key,
            context,
            otel_tracer,
            span_ctx,
        ] = keys;
        let optional = |field: Option<usize>| field.map_or(VmLayout::NO_FIELD, |it| it as u32);
        VmLayout {
            initial_call_key,
            label_key,
            ancestors_key,
            span_terms: SpanTerms {
                context,
                otel_tracer,
                span_ctx,
                map_header: if self.release.otp >= 27 { 0x12c } else { 0x13c },
            },
            group_leader: optional(self.optional_fields.group_leader),
            parent: optional(self.optional_fields.parent),
            reductions: optional(self.optional_fields.reductions),
            received_messages: optional(self.optional_fields.received_messages),
            cpu: self.release.cpu as u32,
            address_mask: self.address_mask,
            sizes_binaries_in_bits: self.release.sizes_binaries_in_bits.into(),
            code_index: self.ranges.active_index,
            module_lists: self.ranges.records,
            registration: self.process.registration,
            initial_call: self.process.current_function - 3,
            bottom_marker: self.bottom_marker,
            frame_pointers: self.frame_pointers.into(),
            saved_stack_pointer: self.process.saved_stack_pointer,
            heap_start: self.process.heap_start,
            heap_end: self.process.heap_start + 1,
            resume_address: self.process.resume_address,
            current_function: self.process.current_function,
            state: self.process.state,
            dictionary: self.process.dictionary,
        }
    }

    /// `<0.123.0>`
    pub fn pid_text(&self, id: u64) -> String {
        self.pids.text(id)
    }

    /// The address of the process with this pid, if it still lives.
    pub fn process_with(&self, memory: &dyn Memory, id: u64) -> Option<u64> {
        let table = crate::census::ProcessTable::of(self);
        term::is_pid(id).then(|| table.element(memory, self.release, id))?
    }

    /// The address of the process that is registered under this atom.
    pub fn process_named(&self, memory: &dyn Memory, name: u64) -> Option<u64> {
        self.registry?.process(memory, name)
    }

    /// Whether samples have their process's reductions.
    pub fn has_reductions(&self) -> bool {
        self.optional_fields.reductions.is_some()
    }

    /// Whether samples have the group leader and the parent.
    pub fn has_owners(&self) -> bool {
        (self.optional_fields.group_leader).is_some() && self.optional_fields.parent.is_some()
    }

    /// Pids sort by it.
    pub fn pid_number(&self, id: u64) -> u64 {
        self.pids.number(id).0
    }
}

fn find_atoms(release: Release, image: &Image) -> Option<AtomTable> {
    let table = |(variable, segments): (u64, u64)| AtomTable {
        segments,
        count: variable - 4,
        text_is_binary: release.atom_text_is_binary,
    };
    let is_atom_table = |&found: &(u64, u64)| {
        let text = |index| table(found).text(image.memory, index);
        text(0).is_some_and(|it| it == "false")
            && text(1).is_some_and(|it| it == "true")
            // One atom can be half made.
            && table(found).count(image.memory).is_some_and(|count| count > 2 && text(count - 2).is_some())
    };
    only(
        image
            .heap_pointers()
            .map(|(variable, words)| (variable, words[0]))
            .filter(is_atom_table),
    )
    .map(table)
}
