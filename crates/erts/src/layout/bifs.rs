use std::collections::BTreeMap;

use super::Image;
use beamprof_unwind::term;

const ROW_WORDS: usize = 6;
/// Every release has over 500.
const MIN_ROWS: usize = 300;

/// The BIF table: a long run of rows that start with module, name, arity and a C function.
pub(super) fn find(image: &Image) -> Option<BTreeMap<u64, [u64; 3]>> {
    let parse = |row: &[u64]| {
        // The arity is a C int, followed by padding.
        let mfa = [row[0], row[1], row[2] & 0xffff_ffff];
        (term::is_mfa(&mfa) && image.code.iter().any(|code| code.contains(&row[3])))
            .then_some((row[3], mfa))
    };
    let rows = image.variables().find_map(|(_, words)| {
        let rows: Vec<_> = words.chunks_exact(ROW_WORDS).map_while(parse).collect();
        (rows.len() >= MIN_ROWS).then_some(rows)
    })?;
    // Where several BIFs share a function, the first is the one in module `erlang`.
    Some(rows.into_iter().rev().collect())
}
