//! The eBPF program in the kernel, with its maps and its clocks.
//!
//! aya parses the object, relocates it and makes the maps. Its own loader would also parse all of
//! the kernel's types, which takes more time and memory than everything else at the start.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aya::maps::{Map, MapData, MapError};
use aya_obj::Object;
use aya_obj::generated::{bpf_attr, bpf_cmd, bpf_insn, bpf_prog_type};

use crate::privileges::RaisedLockLimit;
use crate::{Error, Trigger, clock};

#[cfg(target_arch = "x86_64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../objects/x86_64.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../objects/aarch64.o");
const PROGRAM: &str = "sample";
/// The steps that only `--spans` needs. The verifier takes a third longer with them.
const SPAN_STEPS: [&str; 2] = ["find_context", "search_context"];
/// `r0 = 0`, and `exit`.
const RETURN_FALSE: [u8; 2] = [0xb7, 0x95];
const LOG_BYTES: usize = 16 << 20;
/// Each instruction, and the statistics.
const LOG_LEVEL: u32 = 1 | 4;

/// Dropping the last one removes the program from the kernel.
#[derive(Clone)]
pub(crate) struct SharedProgram(Arc<Mutex<Program>>);

impl SharedProgram {
    pub fn new(program: Program) -> Self {
        Self(Arc::new(Mutex::new(program)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Program> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Program {
    clocks: Vec<OwnedFd>,
    /// `None` until it is loaded.
    code: Option<OwnedFd>,
    maps: BTreeMap<String, (OwnedFd, aya_obj::Map)>,
    trigger: Trigger,
    reads_spans: bool,
}

impl Program {
    pub fn new(trigger: Trigger, reads_spans: bool) -> Self {
        Self {
            clocks: Vec::new(),
            code: None,
            maps: BTreeMap::new(),
            trigger,
            reads_spans,
        }
    }

    /// Makes a map anew. The program uses it from its next [`Self::load`] on.
    pub fn make_map<T>(&mut self, name: &str, entries: Option<u32>) -> Result<T, Error>
    where
        T: TryFrom<Map, Error = MapError>,
    {
        let definition = parse().maps.remove(name);
        let map = self.create(name, definition.expect("the object has our maps"), entries)?;
        Ok(Map::from_map_data(map)?.try_into()?)
    }

    fn create(
        &mut self,
        name: &str,
        mut definition: aya_obj::Map,
        entries: Option<u32>,
    ) -> Result<MapData, Error> {
        let _raised = RaisedLockLimit::new();
        entries.inspect(|&it| definition.set_max_entries(it));
        let map =
            MapData::create(definition.clone(), name, None).map_err(|it| Error::from_load(&it))?;
        let descriptor =
            (map.fd().as_fd().try_clone_to_owned()).map_err(|it| Error::from_load(&it))?;
        self.maps.insert(name.to_owned(), (descriptor, definition));
        Ok(map)
    }

    /// Makes the maps that are missing. A program that is sampling is replaced.
    pub fn load(&mut self) -> Result<(), Error> {
        let mut object = parse();
        for (name, definition) in std::mem::take(&mut object.maps) {
            if !self.maps.contains_key(&name) {
                self.create(&name, definition, None)?;
            }
        }
        let _raised = RaisedLockLimit::new();
        let types = load_types(&mut object)?;
        let sections = object.functions.keys().map(|it| it.0).collect();
        let maps = (self.maps.iter()).map(|(name, it)| (name.as_str(), it.0.as_raw_fd(), &it.1));
        (object.relocate_maps(maps, &sections)).map_err(|it| Error::from_load(&it))?;
        if !self.reads_spans {
            leave_out(&mut object, &SPAN_STEPS);
        }
        (object.relocate_calls(&sections)).map_err(|it| Error::from_load(&it))?;
        self.code = Some(load_code(&object, &types, &mut []).map_err(|error| {
            let mut log = vec![0; LOG_BYTES];
            let _ = load_code(&object, &types, &mut log);
            let text = log.split(|&byte| byte == 0).next().unwrap_or_default();
            Error::from_verifier(&error, String::from_utf8_lossy(text).into_owned())
        })?);
        match self.clocks.is_empty() {
            true => Ok(()),
            false => self.start(),
        }
    }

    pub fn start(&mut self) -> Result<(), Error> {
        let code = self.code.as_ref().expect("it is loaded first").as_fd();
        self.clocks.clear();
        let clocks = (clock::online_cpus()?.into_iter())
            .filter_map(|cpu| clock::start(cpu, self.trigger, code).transpose());
        self.clocks = clocks.collect::<Result<_, _>>()?;
        Ok(())
    }

    pub fn stop(&mut self) {
        self.clocks.clear();
    }
}

fn parse() -> Object {
    Object::parse(OBJECT).expect("the object is our own")
}

fn leave_out(object: &mut Object, steps: &[&str]) {
    let functions = object.functions.values_mut();
    for function in functions.filter(|it| steps.contains(&it.name.as_str())) {
        let instructions = RETURN_FALSE.map(|code| bpf_insn {
            code,
            // SAFETY: it is made of integers.
            ..unsafe { std::mem::zeroed() }
        });
        function.instructions = instructions.into();
    }
}

/// They tell the verifier which functions are global.
fn load_types(object: &mut Object) -> Result<OwnedFd, Error> {
    // A kernel that refuses aya's trial loads then refuses ours, which gives the reason.
    let unknown = aya_obj::btf::BtfFeatures::default();
    let features = aya::features().btf().unwrap_or(&unknown);
    let types = (object.fixup_and_sanitize_btf(features)).map_err(|it| Error::from_load(&it))?;
    let bytes = types.expect("the object has types").to_bytes();
    bpf(bpf_cmd::BPF_BTF_LOAD, |attributes| {
        attributes.__bindgen_anon_7.btf = bytes.as_ptr() as u64;
        attributes.__bindgen_anon_7.btf_size = bytes.len() as u32;
    })
    .map_err(|it| Error::from_load(&it))
}

fn load_code(object: &Object, types: &OwnedFd, log: &mut [u8]) -> io::Result<OwnedFd> {
    let function = &object.functions[&object.programs[PROGRAM].function_key()];
    let functions = function.func_info.func_info_bytes();
    bpf(bpf_cmd::BPF_PROG_LOAD, |attributes| {
        // SAFETY: the union is zeroed, and all its fields are integers.
        let it = unsafe { &mut attributes.__bindgen_anon_3 };
        it.prog_type = bpf_prog_type::BPF_PROG_TYPE_PERF_EVENT as u32;
        for (slot, byte) in it.prog_name.iter_mut().zip(PROGRAM.bytes()) {
            *slot = byte as _;
        }
        it.insns = function.instructions.as_ptr() as u64;
        it.insn_cnt = function.instructions.len() as u32;
        it.license = object.license.as_ptr() as u64;
        it.prog_btf_fd = types.as_raw_fd() as u32;
        it.func_info = functions.as_ptr() as u64;
        it.func_info_cnt = function.func_info.len() as u32;
        it.func_info_rec_size = function.func_info_rec_size as u32;
        if !log.is_empty() {
            (it.log_buf, it.log_size) = (log.as_mut_ptr() as u64, log.len() as u32);
            it.log_level = LOG_LEVEL;
        }
    })
}

/// For a command that gives a descriptor. What `fill` points to must outlive this call.
fn bpf(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<OwnedFd> {
    // SAFETY: it is a union of integers.
    let mut attributes: bpf_attr = unsafe { std::mem::zeroed() };
    fill(&mut attributes);
    loop {
        // SAFETY: the kernel is given the size of the attributes, and checks what they point to.
        let result = unsafe {
            libc::syscall(
                libc::SYS_bpf,
                command as u32,
                &raw mut attributes,
                size_of::<bpf_attr>(),
            )
        };
        let error = io::Error::last_os_error();
        if result >= 0 {
            // SAFETY: the descriptor is new, and so ours alone.
            return Ok(unsafe { OwnedFd::from_raw_fd(result as i32) });
        }
        // The verifier gives up like this when a signal comes.
        if error.kind() != io::ErrorKind::WouldBlock {
            return Err(error);
        }
    }
}
