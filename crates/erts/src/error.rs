use crate::layout::release::SUPPORTED;

#[derive(Clone, Debug, thiserror::Error)]
pub enum LayoutError {
    #[error(
        "is not a BEAM VM. Give the pid of beam.smp or of the script that started it; `pgrep beam.smp` lists them"
    )]
    NotBeam,
    #[error(
        "runs Erlang/OTP {0} with the interpreter. beamprof needs the JIT: use a build whose banner says [jit], without -emu_flavor emu"
    )]
    Interpreter(u32),
    #[error("runs Erlang/OTP {0}. beamprof knows OTP {first} to {last}: use one of those, or a newer beamprof", first = SUPPORTED.start(), last = SUPPORTED.end())]
    UnknownRelease(u32),
    /// Also what a VM gives that has not finished booting.
    #[error(
        "says it is Erlang/OTP {release}, but its layout failed the check of {check}. beamprof does not guess: use a standard release build of OTP, or report this one"
    )]
    FailedCheck { release: u32, check: &'static str },
}
