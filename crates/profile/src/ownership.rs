//! Whose a sample is: its activity, its process and its VM. Recordings, dumps and reports all go by
//! these rules.

use foldhash::HashMap;

use crate::labels::{ACTIVITY, INITIAL_CALL, LABEL, NAME, OS_PID, PID, STATUS};
use crate::stacks::Memo;
use crate::{Frame, IndexMap, IndexSet, Labels, Profile, Row, Text, Value};

/// The initial call of every process that was spawned with a fun.
const SPAWNED_WITH_A_FUN: &str = "erlang:apply/2";
const FUN_IN: &str = "fun in ";
const INSTANCE: &str = "service.instance.id";
const HOST: &str = "host.name";
const CONTAINER: &str = "container.id";

/// A process that waits has no activity, so a wall-clock profile is split by status.
pub fn activity(labels: &Labels) -> &str {
    let status = labels.text(STATUS).filter(|it| !it.is_empty());
    status.or(labels.text(ACTIVITY)).unwrap_or("other")
}

/// The agent can leave pids out, and keep names.
pub(crate) fn has_process(labels: &Labels) -> bool {
    [PID, NAME, INITIAL_CALL].iter().any(|key| labels.has(key))
}

/// Its registered name, or else its initial call. For a fun, the Erlang function that is the
/// outermost frame of the stack says more.
pub fn process_name(labels: &Labels, outermost: Option<&str>) -> Text {
    let name = labels.get(NAME).map(Value::to_text);
    name.filter(|it| !it.is_empty()).unwrap_or_else(|| {
        match (labels.get(INITIAL_CALL).map(Value::to_text), outermost) {
            (Some(call), Some(function)) if call == SPAWNED_WITH_A_FUN => {
                smol_str::format_smolstr!("{FUN_IN}{function}")
            }
            (call, _) => call.unwrap_or(Text::new_static("(no initial call)")),
        }
    })
}

/// The Erlang processes that were asked for. Without any, all are kept.
#[derive(Clone, Debug, Default)]
pub struct ProcessFilter(Vec<String>);

impl ProcessFilter {
    pub fn new(wanted: &[String]) -> Self {
        // A shell takes angle brackets for itself, and Elixir writes names and pids its own way.
        let spellings = wanted.iter().flat_map(|text| {
            let prefixes = ["#PID", "Elixir.", ":"];
            let bare = prefixes.iter().find_map(|it| text.strip_prefix(it));
            [text.clone(), format!("<{text}>")]
                .into_iter()
                .chain(bare.map(str::to_owned))
        });
        Self(spellings.collect())
    }

    pub fn keeps_all(&self) -> bool {
        self.0.is_empty()
    }

    /// `outermost` is the outermost frame of the stack, if that is an Erlang function.
    pub fn keeps(&self, labels: &Labels, outermost: Option<&str>) -> bool {
        // Asking for the call that all funs share gives only those that have no better name.
        let call = (labels.text(INITIAL_CALL)).filter(|it| *it != SPAWNED_WITH_A_FUN);
        let names = [PID, NAME, LABEL].map(|key| labels.text(key));
        self.keeps_all()
            || names
                .into_iter()
                .chain([call])
                .flatten()
                .any(|it| self.wants(it))
            || has_process(labels) && self.wants(&process_name(labels, outermost))
    }

    /// Whether it keeps these labels with some stack. It spares the work of finding the stack.
    pub fn may_keep(&self, labels: &Labels) -> bool {
        self.keeps(labels, None)
            || self.0.iter().any(|it| it.starts_with(FUN_IN))
                && process_name(labels, None) == SPAWNED_WITH_A_FUN
    }

    /// Whether this very name or pid was asked for.
    pub fn wants(&self, name: &str) -> bool {
        self.0.iter().any(|it| it == name)
    }
}

/// What tells a VM from all others, also from one with the same pid on another host.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct VmIdentity(Labels);

impl VmIdentity {
    pub fn of(resource: &Labels, labels: &Labels) -> Self {
        // A VM's other attributes can change: it can become a node while it runs.
        let is_lasting = |key: &str| [INSTANCE, HOST, CONTAINER, OS_PID].contains(&key);
        let lasting = resource.keeping(|key| is_lasting(key) || !resource.has(INSTANCE));
        Self(lasting.with_all(&labels.keeping(|key| key == OS_PID)))
    }

    pub fn is_known(&self) -> bool {
        self.0.has(INSTANCE) || self.0.has(OS_PID)
    }

    /// Its OS pid, with more to tell it apart at each level of `detail`.
    pub fn name(&self, detail: usize) -> String {
        let text = |key| self.0.get(key).map(Value::to_text);
        let host = text(HOST).map(|it| format!(" on {it}"));
        let container = text(CONTAINER).map(|it| format!(" in {:.12}", it.as_str()));
        let parts = [text(OS_PID).map(String::from), host, container];
        let name: String = parts.into_iter().take(detail + 1).flatten().collect();
        name.trim_start().to_owned()
    }
}

/// The VMs of a profile.
pub(crate) struct Vms {
    pub identities: IndexSet<VmIdentity>,
    /// An index into `identities` for each row.
    pub of_rows: Vec<u32>,
}

impl Vms {
    pub fn of(profile: &Profile) -> Self {
        let (mut identities, mut known) = (IndexSet::default(), HashMap::default());
        let of_rows = profile.rows.iter().map(|row| {
            let labels = profile.labels(row);
            let key = (row.resource, labels.get(OS_PID));
            *known.entry(key).or_insert_with(|| {
                let identity = VmIdentity::of(profile.resource(row), labels);
                identities.insert_full(identity).0 as u32
            })
        });
        let of_rows = of_rows.collect();
        Self {
            identities,
            of_rows,
        }
    }

    /// As short as they can be, and no two alike.
    pub fn names(&self) -> Vec<Text> {
        let mut names: Vec<_> = self.identities.iter().map(|it| it.name(0)).collect();
        for detail in 1..=3 {
            let mut namesakes = IndexMap::<String, Vec<usize>>::default();
            for (vm, name) in names.iter().enumerate() {
                namesakes.entry(name.clone()).or_default().push(vm);
            }
            for vms in namesakes.values().filter(|it| it.len() > 1) {
                for (place, &vm) in vms.iter().enumerate() {
                    names[vm] = match detail {
                        3 => format!("{} #{}", names[vm], place + 1),
                        _ => self.identities[vm].name(detail),
                    };
                }
            }
        }
        names.iter().map(|it| it.trim_start().into()).collect()
    }
}

impl Profile {
    pub(crate) fn outermost_function(&self, row: &Row) -> Option<&str> {
        let outermost = self.stacks.frames_of(row.stack).next_back();
        outermost.and_then(Frame::erlang_function)
    }

    /// Gives the name of a row's process, or `None` if it has no process.
    pub(crate) fn process_namer(&self) -> impl FnMut(&Row) -> Option<Text> {
        let mut by_labels = Memo::new(self.label_sets.len());
        let mut of_funs = HashMap::default();
        move |row| {
            let labels = self.labels(row);
            let name = || has_process(labels).then(|| process_name(labels, None));
            let name = by_labels.get(row.labels, name)?;
            if name != SPAWNED_WITH_A_FUN {
                return Some(name);
            }
            let known = of_funs.entry((row.labels, self.stacks.stack(row.stack).last()));
            let name = known.or_insert_with(|| process_name(labels, self.outermost_function(row)));
            Some(name.clone())
        }
    }
}
