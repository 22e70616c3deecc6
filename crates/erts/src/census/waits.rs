//! Whom a process waits for.
//!
//! Holding a monitor is no wait. Only a process that rests in a function known to wait for another
//! party has one, and only the terms in that function's own frame are looked at.

use std::sync::Arc;

use beamprof_process::Memory;
use beamprof_unwind::term;

use super::process::Process;
use super::ties::{Reference, TieFields};
use crate::layout::ProcessFields;
use crate::memory::ports::is_port;
use crate::memory::tags::Tag;
use crate::{Frame, Layout};

/// No known wait has a larger frame, together with that of its caller.
const FRAME_WORDS: u64 = 40;
/// So many items of a list or a map are searched for a reference that is still monitored.
const MAX_ITEMS: usize = 256;
/// Counted back from a process's registration.
const TIMER_BEFORE: usize = 2;
const CATCH_TAG: u64 = 0x1b;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Party {
    /// By its pid term.
    Process(u64),
    /// By its port term.
    Port(u64),
    /// Another node, or a process there.
    Node(Arc<str>),
    /// One of the module `socket`, which has no id.
    Socket,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub party: Party,
    /// Whether it has output that the party does not take.
    pub is_sending: bool,
    /// Whether another party could end it just as well.
    pub has_alternatives: bool,
    /// `None` where a timeout would be no timer of the `receive`.
    pub has_timeout: Option<bool>,
    /// The tag of the call's request, if the census peeks.
    pub request: Option<Arc<str>>,
    /// Tells one call from the next.
    reference: Reference,
}

impl Wait {
    pub fn of_sender(party: Party) -> Self {
        Self {
            is_sending: true,
            ..Self::on(party)
        }
    }

    fn on(party: Party) -> Self {
        Self {
            party,
            is_sending: false,
            has_alternatives: false,
            has_timeout: None,
            request: None,
            reference: Reference::default(),
        }
    }

    pub fn process(&self) -> Option<u64> {
        match self.party {
            Party::Process(id) => Some(id),
            _ => None,
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.party, self.reference) == (&other.party, other.reference)
    }
}

/// What in a function's frame leads to the other party.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    /// The reference of a monitor. With several, it waits for all.
    Monitor,
    /// The same, and its caller has the request.
    Call,
    AnyMonitor,
    /// Its timeout comes as a message.
    MonitorWithOwnTimer,
    Pid,
    Port,
    SendingPort,
    Socket,
}

impl Route {
    /// Innermost first.
    pub fn of_stack(frames: &[Frame]) -> Option<Self> {
        let function = |index: usize| match frames.get(index)? {
            Frame::Erlang(location) => Some(&*location.function),
            _ => None,
        };
        let route = Self::of(function(0)?)?;
        let has_request = function(0) == Some("gen:do_call/4")
            && function(1).is_some_and(|it| {
                matches!(
                    without_arity(it),
                    "gen_server:call"
                        | "gen_server2:call"
                        | "gen_statem:call"
                        | "gen_statem:call_dirty"
                        | "GenServer.call"
                )
            });
        Some(if has_request { Self::Call } else { route })
    }

    fn of(function: &str) -> Option<Self> {
        Some(match without_arity(function) {
            "gen:do_call"
            | "gen_statem:call_clean"
            | "erpc:call"
            | "erpc:mcall_receive_replies"
            | "io:execute_request"
            | "io:wait_io_mon_reply"
            | "file:file_request"
            | "code_server:call"
            | "application_master:call"
            | "dets:req"
            | "disk_log:monitor_request"
            | "proc_lib:sync_start"
            | "proc_lib:sync_start_monitor"
            | "proc_lib:stop"
            | "supervisor:shutdown"
            | "Task.await"
            | "Task.await_receive"
            | "Task.yield"
            | "Task.yield_receive" => Self::Monitor,
            "gen:wait_response"
            | "gen:receive_response"
            | "erpc:wait_response"
            | "erpc:receive_response" => Self::AnyMonitor,
            "gen_server:mc_recv"
            | "gen_server:rec_nodes"
            | "Task.await_many"
            | "Task.yield_many"
            | "Task.Supervised.stream_reduce" => Self::MonitorWithOwnTimer,
            "proc_lib:sync_start_link" | "erl_prim_loader:request" => Self::Pid,
            "os:get_data" => Self::Port,
            name if name.starts_with("prim_inet:send") => Self::SendingPort,
            name if name.starts_with("prim_inet:") => Self::Port,
            name if name.starts_with("socket:") => Self::Socket,
            _ => return None,
        })
    }
}

fn without_arity(function: &str) -> &str {
    function.rsplit_once('/').map_or(function, |it| it.0)
}

/// Whether a process that rests in this function waits for another party.
pub fn is_known_wait(function: &str) -> bool {
    Route::of(function).is_some()
}

#[derive(Clone, Copy)]
pub(super) struct WaitFields {
    process: ProcessFields,
    ties: TieFields,
    timer: usize,
}

impl WaitFields {
    pub fn of(layout: &Layout) -> Self {
        Self {
            process: layout.process,
            ties: TieFields::of(layout),
            timer: (layout.process.registration as usize).saturating_sub(TIMER_BEFORE),
        }
    }

    /// A timer is absent, has just fired, or is a pointer.
    pub fn fit(&self, memory: &dyn Memory, process: &Process) -> bool {
        let timer = process.word(self.timer);
        (timer <= 1 || memory.word(timer).is_some()) && self.ties.has_sound_root(memory, process)
    }

    pub fn read(
        &self,
        memory: &dyn Memory,
        layout: &Layout,
        process: &Process,
        (route, peeks): (Route, bool),
    ) -> Option<Wait> {
        let top = process.field(self.process.saved_stack_pointer);
        let depth = process
            .field(self.process.heap_start + 1)
            .checked_sub(top)?
            / 8;
        let words: Vec<u64> = memory.array(top, depth.min(FRAME_WORDS))?;
        // Return addresses and frame pointers lie between frames, and no term looks like them.
        let mut frames = words.split(|it| it & 3 == 0).filter(|it| !it.is_empty());
        let slots = frames.next()?;
        let has_timeout = Some(process.word(self.timer) != 0);
        let port = || Some(Party::Port(*slots.iter().find(|it| is_port(**it))?));
        Some(match route {
            Route::Socket => Wait::on(Party::Socket),
            Route::Port => Wait::on(port()?),
            Route::SendingPort => Wait::of_sender(port()?),
            Route::Pid => Wait {
                has_timeout,
                ..Wait::on(Party::Process(*slots.iter().find(|it| term::is_pid(**it))?))
            },
            Route::Monitor | Route::Call | Route::AnyMonitor | Route::MonitorWithOwnTimer => {
                let mut monitored = references(memory, layout, slots).filter_map(|reference| {
                    let party = self.ties.monitored(memory, layout, process, reference)?;
                    Some((party, reference))
                });
                let (party, reference) = monitored.next()?;
                Wait {
                    has_alternatives: route == Route::AnyMonitor
                        && monitored.any(|it| it.0 != party),
                    has_timeout: has_timeout.filter(|_| route != Route::MonitorWithOwnTimer),
                    request: (frames.next().filter(|_| peeks && route == Route::Call))
                        .and_then(|caller| request(memory, layout, caller, &party)),
                    reference,
                    ..Wait::on(party)
                }
            }
        })
    }
}

/// Those in the slots themselves come first. Then those in a list, or among a map's keys.
fn references<'a>(
    memory: &'a dyn Memory,
    layout: &'a Layout,
    slots: &'a [u64],
) -> impl Iterator<Item = Reference> + 'a {
    let inside = slots.iter().flat_map(move |&slot| {
        let cell = move |list: u64| memory.value::<[u64; 2]>(term::list(list)?);
        let heads = std::iter::successors(cell(slot), move |it| cell(it[1]));
        (heads.take(MAX_ITEMS).map(|it| it[0])).chain(keys(memory, layout, slot))
    });
    (slots.iter().copied().chain(inside)).filter_map(|it| Reference::of(memory, it))
}

/// Some of them, or none if it is no map.
fn keys(memory: &dyn Memory, layout: &Layout, map: u64) -> Vec<u64> {
    let map_tag = if layout.release.otp >= 27 { 0x2c } else { 0x3c };
    let (mut keys, mut nodes) = (Vec::new(), vec![map]);
    let mut visit = |nodes: &mut Vec<u64>, node: u64| {
        let address = term::boxed(node)?;
        let header = memory.word(address).filter(|it| it & 0x3f == map_tag)?;
        let in_bitmap = u64::from(((header >> 16) as u16).count_ones());
        let (first, count) = match header >> 6 & 3 {
            0 => {
                let [_, size, tuple]: [u64; 3] = memory.value(address)?;
                let first = term::boxed(tuple)?.checked_add(8)?;
                keys.extend(memory.array::<u64>(first, size.min(32))?);
                return Some(());
            }
            1 => (8, in_bitmap),
            2 => (16, 16),
            _ => (16, in_bitmap),
        };
        // A large map is a tree, whose leaves are cells of a key and a value.
        for child in memory.array::<u64>(address.checked_add(first)?, count)? {
            match term::list(child) {
                Some(leaf) => keys.extend(memory.word(leaf)),
                None => nodes.push(child),
            }
        }
        Some(())
    };
    for _ in 0..MAX_ITEMS / 16 {
        let Some(node) = nodes.pop() else { break };
        visit(&mut nodes, node);
    }
    keys
}

/// A caller keeps its arguments for the reason of its exit, the last one first. So the request
/// lies before the server, which is the check.
fn request(memory: &dyn Memory, layout: &Layout, slots: &[u64], party: &Party) -> Option<Arc<str>> {
    let &[.., request, server, catch] = slots else {
        return None;
    };
    let is_server = match term::is_pid(server) {
        true => *party == Party::Process(server),
        false => term::atom_index(server).is_some() || term::boxed(server).is_some(),
    };
    (catch & 0x3f == CATCH_TAG && is_server)
        .then(|| Tag::of(memory, request).text(memory, layout, None).into())
}
