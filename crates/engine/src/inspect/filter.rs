//! Asks the profile's filter of processes about what the engine has: readings and unnamed frames.

use beamprof_erts::Layout;
use beamprof_erts::census::Reading;
pub use beamprof_profile::ProcessFilter;

use crate::unwinding::RawFrame;

/// The name of the outermost frame, if that will be an Erlang function.
pub fn outermost_function(stack: &[RawFrame]) -> Option<&str> {
    match stack.last()? {
        RawFrame::Erlang(location) => Some(&location.function),
        RawFrame::NativeFunction(name) => Some(name),
        RawFrame::Native { bif, .. } => bif.as_deref(),
        _ => None,
    }
}

pub fn keeps(
    filter: &ProcessFilter,
    layout: &Layout,
    reading: &Reading,
    stack: Option<&[RawFrame]>,
) -> bool {
    let outermost = stack.and_then(outermost_function);
    filter.keeps_all()
        || (reading.names.as_ref()).is_some_and(|it| filter.keeps(it, outermost))
        || filter.wants(&layout.pid_text(reading.id))
}

/// Also true while what would decide it is not known.
pub fn may_keep(filter: &ProcessFilter, layout: &Layout, reading: &Reading) -> bool {
    reading.names.as_ref().is_none_or(|it| filter.may_keep(it))
        || filter.wants(&layout.pid_text(reading.id))
}
