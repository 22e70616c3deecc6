use super::Image;

const NAME_BUFFER_BYTES: usize = 256;

impl Image<'_> {
    /// The node's name as it is now, also when `net_kernel:start` gave it after boot.
    ///
    /// The VM keeps it in a buffer among its variables, and another variable points there.
    pub fn node_name(&self) -> Option<String> {
        let buffers = self
            .variables()
            .map(|(_, words)| words[0])
            .filter(|&it| self.is_variable(it));
        super::only(buffers.filter_map(|address| {
            let buffer: [u8; NAME_BUFFER_BYTES] = self.memory.value(address)?;
            let text = std::ffi::CStr::from_bytes_until_nul(&buffer)
                .ok()?
                .to_str()
                .ok()?;
            let text = text.trim_matches('\'');
            let (name, host) = text.split_once('@')?;
            let is_made_of = |part: &str, others: &str| {
                !part.is_empty()
                    && part
                        .chars()
                        .all(|c| c.is_alphanumeric() || others.contains(c))
            };
            (is_made_of(name, "_-.") && is_made_of(host, "_-.:") && text.len() > 3)
                .then(|| text.to_owned())
        }))
    }
}
