//! The names of kernel functions. Listing them takes the kernel long, so the list is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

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
            self.table = Some(Table::parse(BufReader::new(
                File::open("/proc/kallsyms").ok()?,
            )));
            self.modules = modules;
        }
        let table = self.table.as_ref().filter(|it| !it.symbols.is_empty())?;
        // Other code, such as BPF programs, comes and goes unseen.
        let is_listed = |address: &&u64| {
            let mut modules = self.modules.iter();
            is_fresh || table.kernel.contains(address) || modules.any(|it| it.1.contains(address))
        };
        let listed = addresses.iter().filter(is_listed);
        Some((listed.filter_map(|&it| Some((it, table.name(it)?.to_owned())))).collect())
    }
}

#[derive(Default)]
struct Table {
    /// Sorted addresses, each with the place of its name in `names`.
    symbols: Vec<(u64, Range<u32>)>,
    names: String,
    /// The code of the kernel itself.
    kernel: Range<u64>,
}

impl Table {
    fn parse(mut text: impl BufRead) -> Self {
        let (mut table, mut line) = (Self::default(), String::new());
        while text.read_line(&mut line).is_ok_and(|length| length > 0) {
            match function(&line) {
                Some((address, "_stext")) => table.kernel.start = address,
                Some((address, "_etext")) => table.kernel.end = address,
                // The padding before each function.
                Some((_, name)) if name.starts_with("__pfx_") => {}
                Some((address, name)) => {
                    let start = table.names.len() as u32;
                    table.names += name;
                    (table.symbols).push((address, start..table.names.len() as u32));
                }
                None => {}
            }
            line.clear();
        }
        table.symbols.sort_by_key(|it| it.0);
        table.symbols.dedup_by_key(|it| it.0);
        table
    }

    fn name(&self, address: u64) -> Option<&str> {
        let after = self.symbols.partition_point(|it| it.0 <= address);
        let (_, place) = self.symbols[..after].last()?;
        Some(&self.names[place.start as usize..place.end as usize])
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

    #[test]
    fn each_address_gets_the_function_before_it() {
        let text = b"300 t in_module\t[ext4]\n100 T _stext\n100 T first\n180 D data\n\
            200 t second\n280 D _etext\n";
        let table = Table::parse(&text[..]);
        let found = [0x50, 0x100, 0x190, 0x200, 0x310].map(|it| table.name(it).unwrap_or(""));
        assert_eq!(found, ["", "first", "first", "second", "in_module"]);
        assert_eq!(table.kernel, 0x100..0x280);
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        let table = Table::parse(&b"0000 T first\n0000 T second\n"[..]);
        assert_eq!(table.name(0x100), None);
    }

    #[test]
    fn a_module_is_the_same_however_many_use_it() {
        let found = modules("veth 4096 2 - Live 0xc000 (E)\n");
        assert_eq!(found, [("veth".to_owned(), 0xc000..0xd000)]);
        assert_eq!(found, modules("veth 4096 3 bridge, Live 0xc000 (E)\n"));
    }
}
