//! The names of kernel functions. Listing them takes the kernel long, so the list is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::ops::Range;

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;

const NAMES_PER_BLOCK: usize = 128;

#[derive(Default)]
pub struct KernelSymbols {
    table: Option<Table>,
    /// Where the modules were when the table was read.
    modules: Vec<(String, Range<u64>)>,
}

impl KernelSymbols {
    /// `None` if the kernel hides its addresses from us.
    pub fn names(&mut self, addresses: &BTreeSet<u64>) -> Option<BTreeMap<u64, String>> {
        let modules = modules(&std::fs::read_to_string("/proc/modules").unwrap_or_default());
        let is_fresh = self.table.is_none() || modules != self.modules;
        if is_fresh {
            let text = BufReader::new(File::open("/proc/kallsyms").ok()?);
            self.table = Some(Table::parse(text).ok()?);
            self.modules = modules;
        }
        let table = self.table.as_ref().filter(|it| !it.addresses.is_empty())?;
        // Other code, such as BPF programs, comes and goes unseen.
        let is_listed = |address: &&u64| {
            let mut modules = self.modules.iter();
            is_fresh || table.kernel.contains(address) || modules.any(|it| it.1.contains(address))
        };
        table
            .names(addresses.iter().filter(is_listed).copied())
            .ok()
    }
}

/// The names are kept compressed, which saves an agent 2 MB.
#[derive(Default)]
struct Table {
    /// Sorted.
    addresses: Vec<u64>,
    /// Each has the names of [`NAMES_PER_BLOCK`] addresses, one on a line.
    blocks: Vec<Box<[u8]>>,
    /// The code of the kernel itself.
    kernel: Range<u64>,
}

impl Table {
    fn parse(mut text: impl BufRead) -> io::Result<Self> {
        let (mut table, mut line) = (Self::default(), String::new());
        let (mut symbols, mut names) = (Vec::new(), String::new());
        while text.read_line(&mut line)? > 0 {
            match function(&line) {
                Some((address, "_stext")) => table.kernel.start = address,
                Some((address, "_etext")) => table.kernel.end = address,
                // The padding before each function.
                Some((_, name)) if name.starts_with("__pfx_") => {}
                Some((address, name)) => {
                    let start = names.len() as u32;
                    names += name;
                    symbols.push((address, start..names.len() as u32));
                }
                None => {}
            }
            line.clear();
        }
        symbols.sort_by_key(|it| it.0);
        symbols.dedup_by_key(|it| it.0);
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(2));
        for block in symbols.chunks(NAMES_PER_BLOCK) {
            let each = (block.iter()).map(|(_, it)| &names[it.start as usize..it.end as usize]);
            encoder.write_all(each.collect::<Vec<_>>().join("\n").as_bytes())?;
            table.blocks.push(encoder.reset(Vec::new())?.into());
        }
        table.addresses = symbols.iter().map(|it| it.0).collect();
        Ok(table)
    }

    /// `addresses` are sorted, so that each block is unpacked once.
    fn names(&self, addresses: impl Iterator<Item = u64>) -> io::Result<BTreeMap<u64, String>> {
        let place = |address| (self.addresses.partition_point(|&it| it <= address)).checked_sub(1);
        let places: Vec<_> = addresses.filter_map(|it| Some((it, place(it)?))).collect();
        let mut found = BTreeMap::new();
        for near in places.chunk_by(|a, b| a.1 / NAMES_PER_BLOCK == b.1 / NAMES_PER_BLOCK) {
            let block = &*self.blocks[near[0].1 / NAMES_PER_BLOCK];
            let text = io::read_to_string(DeflateDecoder::new(block))?;
            let names: Vec<_> = text.lines().collect();
            found.extend((near.iter()).map(|it| (it.0, names[it.1 % NAMES_PER_BLOCK].to_owned())));
        }
        Ok(found)
    }
}

fn function(line: &str) -> Option<(u64, &str)> {
    let mut fields = line.split_ascii_whitespace();
    let address = (u64::from_str_radix(fields.next()?, 16).ok()).filter(|&it| it != 0)?;
    let (kind, name) = (fields.next()?, fields.next()?);
    // On aarch64 the end of the code counts as data.
    (matches!(kind, "t" | "T" | "w" | "W") || name == "_etext").then_some((address, name))
}

fn modules(text: &str) -> Vec<(String, Range<u64>)> {
    let modules = text.lines().filter_map(|line| {
        let fields: Vec<_> = line.split(' ').collect();
        let start = u64::from_str_radix(fields.get(5)?.strip_prefix("0x")?, 16).ok()?;
        let end = start.checked_add(fields[1].parse().ok()?)?;
        Some((fields[0].to_owned(), start..end))
    });
    modules.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(table: &Table, address: u64) -> String {
        let mut names = table.names([address].into_iter()).unwrap();
        names.remove(&address).unwrap_or_default()
    }

    #[test]
    fn each_address_gets_the_function_before_it() {
        let text = b"300 t in_module\t[ext4]\n100 T _stext\n100 T first\n180 D data\n\
            200 t second\n280 D _etext\n";
        let table = Table::parse(&text[..]).unwrap();
        let found = [0x50, 0x100, 0x190, 0x200, 0x310].map(|it| name(&table, it));
        assert_eq!(found, ["", "first", "first", "second", "in_module"]);
        assert_eq!(table.kernel, 0x100..0x280);
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        let table = Table::parse(&b"0000 T first\n0000 T second\n"[..]).unwrap();
        assert_eq!(name(&table, 0x100), "");
    }

    #[test]
    fn names_are_found_in_every_block() {
        let text: String = (1..1000).map(|it| format!("{it:x}0 t f{it}\n")).collect();
        let table = Table::parse(text.as_bytes()).unwrap();
        let expected = (1..1000).map(|it| (16 * it + 1, format!("f{it}")));
        let found = table.names(expected.clone().map(|it| it.0)).unwrap();
        assert_eq!(found, expected.collect());
    }

    #[test]
    fn a_module_is_the_same_however_many_use_it() {
        let found = modules("veth 4096 2 - Live 0xc000 (E)\n");
        assert_eq!(found, [("veth".to_owned(), 0xc000..0xd000)]);
        assert_eq!(found, modules("veth 4096 3 bridge, Live 0xc000 (E)\n"));
    }
}
