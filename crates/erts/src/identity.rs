//! The names of the process that a sample belongs to.

use std::sync::Arc;

use beamprof_process::Memory;
use beamprof_unwind::SampleView;
use foldhash::HashMap;

use crate::atoms::Atoms;
use crate::{Layout, label, notation};

const MAX_REMEMBERED: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// `<0.123.0>`
    pub pid: Arc<str>,
    pub name: Option<Arc<str>>,
    pub label: Option<Arc<str>>,
    pub initial_call: Option<Arc<str>>,
}

/// The last whole identity of recent processes, for samples in which it could not be read.
#[derive(Default)]
pub struct Identities(HashMap<u64, Identity>);

impl Identities {
    pub fn of(
        &mut self,
        memory: &dyn Memory,
        layout: &Layout,
        atoms: &mut Atoms,
        sample: &SampleView,
    ) -> Option<Identity> {
        let header = sample.header;
        if header.process_id == 0 {
            return None;
        }
        let known = self.0.get(&header.process_id);
        // An exiting process gives up its name and its dictionary on the way.
        let is_partial = header.identity_is_partial != 0 || header.is_exiting();
        if let Some(known) = known.filter(|_| is_partial) {
            return Some(known.clone());
        }

        let initial_call = atoms.function_name(memory, header.initial_call, None);
        // Without the dictionary, all that is left is the wrapper that `proc_lib` spawned.
        let is_lost = is_partial
            && initial_call
                .as_ref()
                .is_none_or(|it| it.starts_with("proc_lib:init_p/"));
        let identity = Identity {
            pid: known.map_or_else(
                || layout.pid_text(header.process_id).into(),
                |it| it.pid.clone(),
            ),
            name: atoms
                .text(memory, header.registered_name)
                .map(|name| notation::process_name(&name).into()),
            label: (header.label != 0 && header.identity_is_partial == 0).then(|| {
                label::text(memory, layout, atoms, header.label, sample.label_parts).into()
            }),
            initial_call: if is_lost {
                Some("[unknown]".into())
            } else {
                initial_call
            },
        };
        if !is_partial && known != Some(&identity) {
            if self.0.len() >= MAX_REMEMBERED {
                self.0.clear();
            }
            self.0.insert(header.process_id, identity.clone());
        }
        Some(identity)
    }
}
