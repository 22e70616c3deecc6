//! Reads that are gathered into few system calls.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use foldhash::HashMap;

use crate::Memory;
use crate::memory::{PAGE_BYTES, Page};

/// Past this many, pages that are read on demand replace all others.
const MAX_PAGES: usize = 4096;
const PAGE: u64 = PAGE_BYTES as u64;

/// Copies of pages. A read is as old as the copy that serves it.
pub struct Pages<'a> {
    source: &'a dyn Memory,
    copies: RefCell<Copies>,
    wanted: RefCell<Vec<u64>>,
    is_deferring: Cell<bool>,
    has_deferred: Cell<bool>,
}

#[derive(Default)]
struct Copies {
    /// An index into `pages`, or `None` for a page that cannot be read.
    places: HashMap<u64, Option<usize>>,
    pages: Vec<Page>,
    used: usize,
}

impl<'a> Pages<'a> {
    pub fn new(source: &'a dyn Memory) -> Self {
        Self {
            source,
            copies: RefCell::default(),
            wanted: RefCell::default(),
            is_deferring: Cell::new(false),
            has_deferred: Cell::new(false),
        }
    }

    pub fn forget(&self) {
        self.copies.borrow_mut().clear();
    }

    /// Adds to what the next [`Self::fetch`] reads.
    pub fn want(&self, addresses: Range<u64>) {
        let mut wanted = self.wanted.borrow_mut();
        for page in (addresses.start & !(PAGE - 1)..addresses.end).step_by(PAGE_BYTES) {
            if wanted.last() != Some(&page) {
                wanted.push(page);
            }
        }
    }

    pub fn fetch(&self) {
        let (mut wanted, mut copies) = (self.wanted.borrow_mut(), self.copies.borrow_mut());
        wanted.sort_unstable();
        wanted.dedup();
        wanted.retain(|page| !copies.places.contains_key(page));
        copies.add(self.source, &wanted);
        wanted.clear();
    }

    /// Runs `read` on the copies alone. If it needs more, that is wanted, and the result is `None`.
    pub fn try_without_fetching<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        self.is_deferring.set(true);
        let result = read();
        self.is_deferring.set(false);
        (!self.has_deferred.take()).then_some(result)
    }

    fn read_within_page(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let page = address & !(PAGE - 1);
        let mut copies = self.copies.borrow_mut();
        let place = match copies.places.get(&page) {
            Some(&place) => place,
            None if self.is_deferring.get() => {
                self.wanted.borrow_mut().push(page);
                self.has_deferred.set(true);
                None
            }
            None => {
                if copies.places.len() >= MAX_PAGES {
                    copies.clear();
                }
                copies.add(self.source, &[page]);
                copies.places[&page]
            }
        };
        into.copy_from_slice(&copies.pages[place?][(address - page) as usize..][..into.len()]);
        Some(())
    }
}

impl Copies {
    fn clear(&mut self) {
        self.places.clear();
        self.used = 0;
    }

    fn add(&mut self, source: &dyn Memory, addresses: &[u64]) {
        let places = self.used..self.used + addresses.len();
        if self.pages.len() < places.end {
            self.pages.resize(places.end, [0; PAGE_BYTES]);
        }
        self.used = places.end;
        let were_read = source.read_pages(addresses, &mut self.pages[places.clone()]);
        let places = places.zip(were_read).map(|(at, read)| read.then_some(at));
        self.places.extend(addresses.iter().copied().zip(places));
    }
}

impl Memory for Pages<'_> {
    fn read(&self, mut address: u64, mut into: &mut [u8]) -> Option<()> {
        while !into.is_empty() {
            let length = into.len().min((PAGE - address % PAGE) as usize);
            let (part, rest) = into.split_at_mut(length);
            self.read_within_page(address, part)?;
            (address, into) = (address.checked_add(length as u64)?, rest);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::LiveProcess;

    #[test]
    fn a_page_that_cannot_be_read_spoils_no_other() {
        let data: Vec<u64> = (0..4096).collect();
        let start = data.as_ptr() as u64;
        let process = LiveProcess::open(std::process::id()).unwrap();
        let pages = Pages::new(&process);
        let memory: &dyn Memory = &pages;
        assert_eq!(pages.try_without_fetching(|| memory.word(start)), None);

        pages.want(0..2 * PAGE);
        pages.want(start..start + 8 * 4096);
        pages.fetch();
        let read = pages.try_without_fetching(|| (memory.word(8), memory.array(start, 4096)));
        assert_eq!(read, Some((None, Some(data))));
    }
}
