//! Waiting without a lock, which a stopped thread or a killed helper could hold for ever.

use std::sync::atomic::{AtomicU32, Ordering};

use rustix::thread::futex::{self, Flags};

/// A number that our threads and a helper process wait for. It starts at 0.
#[derive(Default)]
pub struct SharedState(AtomicU32);

impl SharedState {
    pub fn set(&self, state: u32) {
        self.0.store(state, Ordering::SeqCst);
        self.wake_all();
    }

    /// False if the state was not `from`.
    pub fn change(&self, from: u32, to: u32) -> bool {
        let result = (self.0).compare_exchange(from, to, Ordering::SeqCst, Ordering::SeqCst);
        self.wake_all();
        result.is_ok()
    }

    /// Gives the state that ended the wait.
    pub fn wait_until(&self, is_awaited: impl Fn(u32) -> bool) -> u32 {
        loop {
            let state = self.0.load(Ordering::SeqCst);
            if is_awaited(state) {
                return state;
            }
            // It fails if the state has changed meanwhile, or a signal came.
            let _ = futex::wait(&self.0, Flags::PRIVATE, state, None);
        }
    }

    fn wake_all(&self) {
        let _ = futex::wake(&self.0, Flags::PRIVATE, i32::MAX as u32);
    }
}
