//! Names kernel and native frames. It reads debug information, so it is done once per profile.

pub mod files;
pub mod kernel;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, PoisonError};

use beamprof_elf::{SourceFrame, Symbolizer};
use beamprof_profile::{Frame, FrameKind, marks};

use crate::symbols::files::NativeFile;
use crate::symbols::kernel::KernelSymbols;
use crate::unwinding::RawFrame;

const HIDDEN_KERNEL: &str = "kernel functions have no names: /proc/kallsyms hides its addresses. \
    Grant CAP_SYSLOG, and set kernel.kptr_restrict to 1 or less";

/// A native frame's name, which is missing where the file has no symbol for it.
struct Named {
    frames: Vec<Frame>,
    has_symbol: bool,
}

/// The names of some frames.
pub struct Symbols {
    kernel_names: BTreeMap<u64, String>,
    native_names: HashMap<(u32, u64), Named>,
}

impl Symbols {
    pub fn new<'a>(
        frames: impl Iterator<Item = &'a RawFrame>,
        files: &BTreeMap<u32, Arc<NativeFile>>,
        kernel: &mut KernelSymbols,
        warnings: &mut BTreeSet<String>,
    ) -> Self {
        let mut kernel_addresses = BTreeSet::new();
        let mut native_addresses: BTreeMap<u32, Vec<u64>> = BTreeMap::new();
        for frame in frames {
            match *frame {
                RawFrame::Kernel(address) => _ = kernel_addresses.insert(address),
                RawFrame::Native { file, address, .. } => {
                    native_addresses.entry(file).or_default().push(address)
                }
                _ => {}
            }
        }

        let kernel_names = kernel_names(kernel, &kernel_addresses, warnings);
        let mut native_names = HashMap::new();
        for (id, addresses) in native_addresses {
            let file = &files[&id];
            let mut symbolizer = (file.symbolizer.lock()).unwrap_or_else(PoisonError::into_inner);
            let symbolizer =
                symbolizer.get_or_insert_with(|| Symbolizer::new(&file.binary, &file.debug_files));
            let places: Vec<_> = (addresses.iter())
                .map(|&it| (it, file.functions.start_of(it)))
                .collect();
            let found = symbolizer.frames(&file.binary, &file.debug_files, &places);
            let named = places.into_iter().zip(found);
            native_names
                .extend(named.map(|(it, found)| ((id, it.0), name_native(file, it, found))));
        }

        Self {
            kernel_names,
            native_names,
        }
    }

    /// With the functions that were inlined there. It must be one of those that [`Self::new`] had.
    pub fn name(&self, frame: &RawFrame) -> Vec<Frame> {
        let frame = match frame {
            RawFrame::Native { file, address, bif } => {
                let Named { frames, has_symbol } = &self.native_names[&(*file, *address)];
                // A BIF's own name says more than an offset into a stripped VM.
                let frames = frames
                    .iter()
                    .filter(|_| *has_symbol || bif.is_none())
                    .cloned();
                return frames
                    .chain(bif.clone().map(|name| Frame::named(FrameKind::Beam, name)))
                    .collect();
            }
            RawFrame::Kernel(address) => Frame::named(
                FrameKind::Kernel,
                self.kernel_names
                    .get(address)
                    .map_or("[kernel]", String::as_str),
            ),
            RawFrame::Erlang(location) => Frame {
                file: location.file.clone(),
                line: location.line,
                ..Frame::named(FrameKind::Beam, location.function.clone())
            },
            RawFrame::Receive(location) => Frame {
                file: location.file.clone(),
                ..Frame::named(FrameKind::Beam, format!("receive in {}", location.function))
            },
            RawFrame::NativeFunction(name) => Frame::named(FrameKind::Beam, name.clone()),
            RawFrame::SharedCode => Frame::named(FrameKind::Native, "[jit runtime]"),
            RawFrame::Unknown => Frame::named(FrameKind::Marker, marks::UNKNOWN),
            RawFrame::Other => Frame::named(FrameKind::Marker, marks::OTHER_STACKS),
            RawFrame::Truncated => Frame::named(FrameKind::Marker, marks::TRUNCATED),
            RawFrame::Failed(reason) => Frame::named(FrameKind::Marker, marks::failed(reason)),
        };
        vec![frame]
    }
}

fn kernel_names(
    kernel: &mut KernelSymbols,
    addresses: &BTreeSet<u64>,
    warnings: &mut BTreeSet<String>,
) -> BTreeMap<u64, String> {
    if addresses.is_empty() {
        return BTreeMap::new();
    }
    kernel.names(addresses).unwrap_or_else(|| {
        warnings.insert(HIDDEN_KERNEL.to_owned());
        BTreeMap::new()
    })
}

fn name_native(
    file: &NativeFile,
    (address, start): (u64, Option<u64>),
    found: Vec<SourceFrame>,
) -> Named {
    let outermost = found.len() - 1;
    let has_symbol = found[outermost].function.is_some();
    // Named by where the function starts, so that its samples merge.
    let by_offset = || {
        let file_name = file.info.path.rsplit('/').next().unwrap_or_default();
        format!("{file_name}+{:#x}", start.unwrap_or(address))
    };
    let frames = found.into_iter().enumerate().map(|(index, source)| Frame {
        file: source.file.map(Into::into),
        line: source.line,
        binary: Some(file.info.clone()),
        address: Some(address),
        inlined: index < outermost,
        ..Frame::named(FrameKind::Native, source.function.unwrap_or_else(by_offset))
    });
    Named {
        frames: frames.collect(),
        has_symbol,
    }
}
