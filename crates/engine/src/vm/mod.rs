//! A VM that is being sampled, and the unwinder's view of its mappings.

pub mod attached;
pub mod checkup;
pub mod cpu_times;
pub mod follow;
pub mod target;
pub mod unwind_data;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use beamprof_erts::{Image, Layout, Resolver};
use beamprof_process::{AddressSpace, LiveProcess, Region, overlap};
use beamprof_profile::VmInfo;
use beamprof_ptrace::{Tracer, VmUnwinder, sample_clock};
use beamprof_unwind::kernel::VmKey;
use beamprof_unwind::{MAX_MAPPINGS, Mapping, Outcome, SampleView};
use bytemuck::Zeroable;

use self::cpu_times::CpuTimes;
use self::unwind_data::{UnwindData, VmView};
use crate::symbols::files::{NativeFiles, Unreadable};
use crate::{Error, Target};

/// Mappings are read again this often while samples arrive, and at once when one needs it.
const MAPPINGS_LIFETIME: Duration = Duration::from_secs(30);
/// Loading code can map more memory for the JIT.
const MAPPINGS_LIFETIME_AFTER_LOADING: Duration = Duration::from_secs(1);

/// What all VMs share.
#[derive(Default)]
pub struct Shared {
    pub unwind_data: UnwindData,
    pub files: NativeFiles,
    pub tracer: Tracer,
    pub warnings: BTreeSet<String>,
    pub reads_spans: bool,
}

/// A mapping of an executable or a library.
#[derive(Clone)]
pub struct NativeCode {
    region: Region,
    /// The file's id and what loading added to its addresses. `None` if it cannot be read.
    pub file: Option<(u32, u64)>,
    why_unreadable: Option<Unreadable>,
    /// When it was seen to have taken another file's place. Earlier samples can be of either.
    pub replaced_at: u64,
    /// The VM itself and the C library are never unloaded, which saves checking them.
    is_permanent: bool,
}

impl NativeCode {
    fn for_unwinder(&self, files: &NativeFiles) -> Mapping {
        let rows = self
            .file
            .and_then(|(id, _)| files.get(id).rows)
            .unwrap_or_default();
        Mapping {
            start: self.region.range.start,
            end: self.region.range.end,
            bias: self.file.map_or(0, |(_, bias)| bias),
            first_row: rows.first,
            row_count: rows.count,
        }
    }
}

pub struct Vm<P = LiveProcess> {
    pub id: u32,
    key: VmKey,
    pub process: P,
    pub resolver: Resolver,
    pub info: VmInfo,
    pub attached_at: Instant,
    node_name_buffer: Option<u64>,
    native_code: Vec<NativeCode>,
    /// Where libraries were until the mappings last changed.
    unloaded: Vec<Range<u64>>,
    generated_code: Vec<Region>,
    mappings_read: Instant,
    has_loaded_code: bool,
    cpu_times: OnceLock<CpuTimes>,
}

impl Vm {
    pub fn attach(
        id: u32,
        target: Target,
        layout: Layout,
        shared: &mut Shared,
    ) -> Result<Self, Error> {
        let (info, node_name_buffer) = (target.info(), target.node_name_buffer());
        let process = target.process;
        let (namespace_inode, pid) = process
            .namespaced_pid()
            .map_err(Error::reading(process.pid()))?;
        let mut vm = Self {
            key: VmKey {
                namespace_inode,
                pid,
            },
            info,
            ..Self::new(id, process, layout, node_name_buffer)
        };
        vm.read_node_name();
        if shared.reads_spans {
            vm.resolver.read_spans(&vm.process);
        }
        vm.resolver.find_dictionary_keys(&vm.process, true);
        vm.resolver.begin_batch(&vm.process, &[]);
        match vm.start_sampling(shared) {
            Ok(()) => Ok(vm),
            Err(error) => {
                vm.detach(shared);
                Err(error)
            }
        }
    }

    fn start_sampling(&mut self, shared: &mut Shared) -> Result<(), Error> {
        shared.unwind_data.add_schedulers(self.id, &self.resolver)?;
        self.read_mappings(shared)
    }

    pub fn cpu_times(&self) -> &CpuTimes {
        (self.cpu_times).get_or_init(|| CpuTimes::new(&self.process, self.resolver.layout()))
    }

    pub fn detach(self, shared: &mut Shared) {
        shared.unwind_data.remove_vm(self.key, self.id);
    }
}

impl<P: AddressSpace> Vm<P> {
    /// No sampler is told of it, and its libraries are read only once they are needed.
    pub fn new(id: u32, process: P, layout: Layout, node_name_buffer: Option<u64>) -> Self {
        let mut vm = Self {
            id,
            key: VmKey::zeroed(),
            process,
            resolver: Resolver::new(layout, sample_clock),
            info: VmInfo::default(),
            node_name_buffer,
            native_code: Vec::new(),
            unloaded: Vec::new(),
            generated_code: Vec::new(),
            mappings_read: Instant::now(),
            has_loaded_code: false,
            cpu_times: OnceLock::new(),
            attached_at: Instant::now(),
        };
        vm.read_node_name();
        vm
    }

    /// For unwinding its threads ourselves.
    pub fn unwinder(&mut self, shared: &mut Shared) -> Result<VmUnwinder, Error> {
        if self.native_code.is_empty() {
            self.read_mappings(shared)?;
        }
        Ok(shared.unwind_data.unwinder(&self.view(&shared.files)))
    }

    /// A node gets its name while it boots, or later. It keeps it here when it shuts down.
    pub fn read_node_name(&mut self) {
        let name = (self.node_name_buffer).and_then(|it| Image::node_name(&self.process, it));
        if self.info.node.is_none() || name.as_ref().is_some_and(|it| it != "nonode@nohost") {
            self.info.node = name;
        }
    }

    pub fn file_ids(&self) -> impl Iterator<Item = u32> {
        self.native_code
            .iter()
            .filter_map(|code| Some(code.file?.0))
    }

    /// Catches up with the code that was loaded and unloaded while `samples` were taken.
    pub fn begin_batch(
        &mut self,
        samples: &[SampleView],
        shared: &mut Shared,
    ) -> Result<(), Error> {
        self.resolver.begin_batch(&self.process, samples);
        self.read_node_name();
        if self.resolver.find_dictionary_keys(&self.process, false) {
            self.publish(shared)?;
        }

        let frames = samples.iter().flat_map(|sample| sample.native_frames);
        let used: BTreeSet<usize> = frames
            .filter_map(|&address| self.native_index(address))
            .collect();
        shared.warnings.extend(
            used.iter()
                .filter_map(|&index| self.why_stacks_end_in(index, &shared.files)),
        );

        let mut unloadable = used
            .iter()
            .map(|&index| &self.native_code[index])
            .filter(|code| !code.is_permanent);
        self.has_loaded_code |= self.resolver.code_is_changing();
        let lifetime = if self.has_loaded_code {
            MAPPINGS_LIFETIME_AFTER_LOADING
        } else {
            MAPPINGS_LIFETIME
        };
        let is_stale = self.mappings_read.elapsed() >= lifetime
            || self.ran_new_code(samples)
            || unloadable.any(|code| self.process.has_unmapped(&code.region));
        match is_stale.then(|| self.read_mappings(shared)) {
            None | Some(Err(Error::NoSuchProcess(_))) => Ok(()),
            Some(result) => result,
        }
    }

    fn ran_new_code(&self, samples: &[SampleView]) -> bool {
        let unmapped = samples
            .iter()
            .filter(|sample| sample.native_outcome == Outcome::NoMapping);
        unmapped
            .filter_map(|sample| sample.native_frames.last())
            .any(|address| {
                self.native_index(*address).is_none()
                    && !self
                        .generated_code
                        .iter()
                        .any(|it| it.range.contains(address))
            })
    }

    fn why_stacks_end_in(&self, index: usize, files: &NativeFiles) -> Option<String> {
        let code = &self.native_code[index];
        let problem = match code.file.map(|(id, _)| files.get(id).rows) {
            _ if index >= MAX_MAPPINGS => "the VM has too many libraries".to_owned(),
            None => (code.why_unreadable.as_ref().unwrap_or(&Unreadable::NotElf)).to_string(),
            Some(None) => "there is no room for its unwind table".to_owned(),
            Some(Some(_)) => return None,
        };
        Some(format!(
            "native stacks end in {:?}: {problem}",
            code.region.path.as_ref()?
        ))
    }

    fn read_mappings(&mut self, shared: &mut Shared) -> Result<(), Error> {
        (self.mappings_read, self.has_loaded_code) = (Instant::now(), false);
        let pid = self.process.pid();
        let regions = self.process.regions().map_err(Error::reading(pid))?;
        let (native, generated): (Vec<_>, Vec<_>) = regions
            .into_iter()
            .filter(|it| it.executable)
            .partition(Region::is_native_code);
        // A process that is exiting has no mappings left, but its last samples still need them.
        if native.is_empty() {
            return Err(Error::NoSuchProcess(pid));
        }
        generated
            .iter()
            .for_each(|region| self.resolver.add_jit_region(&region.range));
        self.generated_code = generated;
        if native
            .iter()
            .eq(self.native_code.iter().map(|code| &code.region))
        {
            return Ok(());
        }

        let gone = self
            .native_code
            .iter()
            .filter(|code| !native.contains(&code.region));
        let unloaded = gone.map(|code| code.region.range.clone()).collect();
        self.native_code = native
            .into_iter()
            .map(|region| self.load(region, shared))
            .collect::<Result<_, _>>()?;
        self.unloaded = unloaded;
        self.publish(shared)
    }

    fn publish(&self, shared: &mut Shared) -> Result<(), Error> {
        shared.unwind_data.set_vm(&self.view(&shared.files))
    }

    fn view(&self, files: &NativeFiles) -> VmView<'_> {
        let code = self.native_code.iter();
        VmView {
            id: self.id,
            pid: self.process.pid(),
            key: self.key,
            resolver: &self.resolver,
            mappings: code.map(|code| code.for_unwinder(files)).collect(),
        }
    }

    fn load(&self, region: Region, shared: &mut Shared) -> Result<NativeCode, Error> {
        let old = self
            .native_code
            .iter()
            .find(|old| overlap(&old.region.range, &region.range));
        if let Some(old) = old.filter(|old| old.region == region) {
            return Ok(old.clone());
        }
        let is_successor =
            old.is_some() || self.unloaded.iter().any(|it| overlap(it, &region.range));
        let loaded = shared
            .files
            .load(&self.process, &region, &mut shared.unwind_data)?;
        let id = loaded.as_ref().ok().copied();
        let bias = id.and_then(|id| {
            shared
                .files
                .get(id)
                .binary
                .bias(region.range.start, region.offset)
        });
        let name = region
            .path
            .as_ref()
            .and_then(|path| path.file_name())
            .unwrap_or_default()
            .to_string_lossy();
        let is_permanent = ["beam.", "libc.so", "ld-"]
            .iter()
            .any(|prefix| name.starts_with(prefix));
        Ok(NativeCode {
            file: id.zip(bias),
            why_unreadable: loaded.err(),
            replaced_at: if is_successor { sample_clock() } else { 0 },
            is_permanent,
            region,
        })
    }

    fn native_index(&self, address: u64) -> Option<usize> {
        let after = self
            .native_code
            .partition_point(|code| code.region.range.start <= address);
        after
            .checked_sub(1)
            .filter(|&index| self.native_code[index].region.range.contains(&address))
    }

    pub fn native_code(&self, address: u64) -> Option<&NativeCode> {
        self.native_index(address)
            .map(|index| &self.native_code[index])
    }
}
