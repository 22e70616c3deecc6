/// Lets aya store any plain-data type in a map.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Plain<T>(pub T);

// SAFETY: `bytemuck::Pod` promises what aya asks for: no padding, and any bits are valid.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}
