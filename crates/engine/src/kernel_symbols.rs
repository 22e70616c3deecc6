use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;

/// The name for each address, from one pass over the text of `/proc/kallsyms`.
///
/// Empty if the kernel hides its addresses from us.
pub fn names(mut symbols: impl BufRead, addresses: &BTreeSet<u64>) -> BTreeMap<u64, String> {
    // For each address, the last symbol that lies between the address before it and itself.
    let mut nearest: BTreeMap<u64, (u64, String)> = BTreeMap::new();
    let mut line = String::new();
    while symbols.read_line(&mut line).is_ok_and(|length| length > 0) {
        if let Some((start, name)) = parse(&line)
            && let Some(&address) = addresses.range(start..).next()
            && nearest.get(&address).is_none_or(|(best, _)| *best < start)
        {
            nearest.insert(address, (start, name.to_owned()));
        }
        line.clear();
    }

    let mut name = None;
    let named = addresses.iter().filter_map(|address| {
        name = nearest
            .remove(address)
            .map(|(_, name)| name)
            .or(name.take());
        Some((*address, name.clone()?))
    });
    named.collect()
}

fn parse(line: &str) -> Option<(u64, &str)> {
    let mut fields = line.split_ascii_whitespace();
    let start = u64::from_str_radix(fields.next()?, 16)
        .ok()
        .filter(|&start| start != 0)?;
    matches!(fields.next()?, "t" | "T" | "w" | "W").then_some((start, fields.next()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_gets_the_function_before_it() {
        let symbols = b"300 t in_module\t[ext4]\n100 T first\n180 D data\n200 t second\n";
        let found = names(
            &symbols[..],
            &BTreeSet::from([0x50, 0x100, 0x190, 0x1ff, 0x310]),
        );
        let found: Vec<_> = found
            .iter()
            .map(|(&address, name)| (address, name.as_str()))
            .collect();
        assert_eq!(
            found,
            [
                (0x100, "first"),
                (0x190, "first"),
                (0x1ff, "first"),
                (0x310, "in_module")
            ]
        );
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        assert!(
            names(
                &b"0000 T first\n0000 T second\n"[..],
                &BTreeSet::from([0x100])
            )
            .is_empty()
        );
    }
}
