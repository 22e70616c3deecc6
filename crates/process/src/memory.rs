use bytemuck::Pod;

/// The largest single read. Lengths come from the target, and are not to be trusted.
const MAX_READ_BYTES: usize = 16 << 20;

/// No system has smaller pages.
pub const PAGE_BYTES: usize = 4096;
pub type Page = [u8; PAGE_BYTES];

/// The memory of a process, live or recorded.
pub trait Memory {
    /// Fills all of `into`, or gives `None`.
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()>;

    /// Reads the pages at `addresses`, and tells for each whether it could be.
    fn read_pages(&self, addresses: &[u64], into: &mut [Page]) -> Vec<bool> {
        let pages = addresses.iter().zip(into);
        (pages.map(|(&address, page)| self.read(address, page).is_some())).collect()
    }
}

/// Memory as the unwinder takes it.
pub struct WordReader<'a>(pub &'a dyn Memory);

impl beamprof_unwind::Memory for WordReader<'_> {
    fn read(&self, address: u64, into: &mut [u64]) -> bool {
        let was_read = self
            .0
            .read(address, bytemuck::cast_slice_mut(into))
            .is_some();
        // As the kernel's helper does.
        if !was_read {
            into.fill(0);
        }
        was_read
    }
}

impl dyn Memory + '_ {
    pub fn value<T: Pod>(&self, address: u64) -> Option<T> {
        let mut value = T::zeroed();
        self.read(address, bytemuck::bytes_of_mut(&mut value))?;
        Some(value)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.value(address)
    }

    /// The word at `offset` in the structure at `address`.
    pub fn field(&self, address: u64, offset: u64) -> Option<u64> {
        self.word(address.checked_add(offset)?)
    }

    pub fn array<T: Pod>(&self, address: u64, count: u64) -> Option<Vec<T>> {
        let count = usize::try_from(count).ok()?;
        if count.checked_mul(size_of::<T>())? > MAX_READ_BYTES {
            return None;
        }
        let mut values = vec![T::zeroed(); count];
        self.read(address, bytemuck::cast_slice_mut(&mut values))?;
        Some(values)
    }
}
