use beamprof_process::Memory;

use super::Image;

const NAME_BUFFER_BYTES: usize = 256;

impl Image<'_> {
    /// The VM keeps its node's name in a buffer among its variables, and another points there.
    pub fn node_name_buffer(&self) -> Option<u64> {
        let pointers = self.variables().map(|(_, words)| words[0]);
        super::only(
            pointers
                .filter(|&it| self.is_variable(it))
                .filter(|&it| Self::node_name(self.memory, it).is_some())
                // The bytes of a pointer can happen to spell a name.
                .filter(|&it| {
                    self.memory
                        .word(it)
                        .is_some_and(|it| self.region(it).is_none())
                }),
        )
    }

    /// The name as it is now, also when `net_kernel:start` gave it after boot.
    pub fn node_name(memory: &dyn Memory, buffer: u64) -> Option<String> {
        let buffer: [u8; NAME_BUFFER_BYTES] = memory.value(buffer)?;
        let text = std::ffi::CStr::from_bytes_until_nul(&buffer).ok()?;
        let text = text.to_str().ok()?.trim_matches('\'');
        let (name, host) = text.split_once('@')?;
        let is_made_of = |part: &str, others: &str| {
            !part.is_empty()
                && part
                    .chars()
                    .all(|c| c.is_alphanumeric() || others.contains(c))
        };
        (is_made_of(name, "_-.") && is_made_of(host, "_-.:") && text.len() > 3)
            .then(|| text.to_owned())
    }
}
