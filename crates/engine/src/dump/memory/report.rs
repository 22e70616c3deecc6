//! Picks the largest holders, and those that grow most, from what can be millions.

use std::cmp::Reverse;

use beamprof_erts::census::Reading;
use beamprof_process::Memory;
use beamprof_profile::labels::{INITIAL_CALL, LABEL, NAME};

use super::Holdings;
use super::rows::{
    AllocatorRow, Binaries, KindRow, MemoryReport, NodeRow, PersistentTerms, PortRow, ProcessRow,
    TableRow, VmGrowth,
};
use super::trend::{Growth, History, Key};
use crate::inspect::filter::ProcessFilter;
use crate::inspect::parties::short_name;

/// Of each sort of holder, so many of the largest, and as many of those that grow most.
pub(super) const ROWS: usize = 20;
/// A process among so many of the largest, and so many times the usual size of its kind, would
/// hide what the others of that kind hold.
const APART_ROWS: usize = 5;
const APART_FACTOR: u64 = 20;
const APART_BYTES: u64 = 1_000_000;
/// What a binary's block has besides its bytes, at most.
const BINARY_OVERHEAD: u64 = 64;

pub struct Reporter<'a> {
    pub memory: &'a dyn Memory,
    pub holdings: &'a Holdings,
    pub history: &'a History,
    pub peeks: bool,
}

/// The indices of the `count` largest, then those of the others among the `count` that grow most.
fn notable(
    figures: impl Iterator<Item = (usize, Option<u64>, Option<Growth>)>,
    count: usize,
) -> Vec<usize> {
    fn first<K: Ord>(mut keys: Vec<(Reverse<K>, usize)>, count: usize) -> Vec<usize> {
        if count < keys.len() {
            keys.select_nth_unstable(count);
            keys.truncate(count);
        }
        keys.sort_unstable();
        keys.into_iter().map(|it| it.1).collect()
    }
    let (mut sizes, mut growths) = (Vec::new(), Vec::new());
    for (index, size, growth) in figures {
        sizes.push((Reverse(size), index));
        let growth = growth.filter(|it| it.amount > 0);
        growths.extend(growth.map(|it| (Reverse(it.amount), index)));
    }
    let (mut indices, mut growing) = (first(sizes, count), first(growths, count));
    growing.retain(|it| !indices.contains(it));
    indices.extend(growing);
    indices
}

impl Reporter<'_> {
    pub fn report(&self, wanted: &[String]) -> MemoryReport {
        let dump = &self.holdings.dump;
        let (filter, mut warnings) = (ProcessFilter::new(wanted), dump.warnings.clone());
        let figures: Vec<_> = (0..dump.processes.len())
            .map(|it| self.process_figures(it))
            .collect();
        let apart = self.apart_from_their_kinds(&figures);
        let kept = (figures.iter().copied()).filter(|it| {
            let process = &dump.processes[it.0];
            let names = process.names.as_deref();
            filter.keeps_all()
                || names.is_some_and(|it| filter.keeps(it, dump.outermost_function(process)))
                || filter.wants(&dump.pid_text(process.id))
        });
        let processes = notable(kept, ROWS).into_iter().map(|index| {
            let mut row = self.process(figures[index], !apart.contains(&index));
            self.look_inside(
                &dump.processes[index],
                &mut row,
                !filter.keeps_all(),
                &mut warnings,
            );
            row
        });
        MemoryReport {
            os_pid: dump.pid,
            node: dump.node.clone(),
            otp_release: dump.otp_release(),
            memory: dump.memory.split,
            anonymous_bytes: dump.memory.resident.map(|it| it.anonymous_bytes),
            atom_count: dump.memory.atoms.map(|it| it.count),
            atom_limit: dump.memory.atoms.map(|it| it.limit),
            process_count: dump.processes.len(),
            table_count: dump.memory.ets.as_ref().map(|it| it.tables.len()),
            processes: processes.collect(),
            kinds: self.kinds(&apart),
            tables: self.tables(),
            persistent_terms: self.persistent_terms(),
            ports: self.ports(),
            nodes: self.nodes(),
            allocators: self.allocators(),
            binaries: self.binaries(),
            growth: self.growth(),
            newest_atoms: self.newest_atoms(),
            warnings,
        }
    }

    fn process_figures(&self, index: usize) -> (usize, Option<u64>, Option<Growth>) {
        let process = &self.holdings.dump.processes[index];
        let growth = (self.history).process_growth(process.id, self.holdings.filled_bytes(index));
        (
            index,
            self.holdings.holders.process_bytes(process, index),
            growth,
        )
    }

    fn process(
        &self,
        (index, total_bytes, growth): (usize, Option<u64>, Option<Growth>),
        is_in_kind: bool,
    ) -> ProcessRow {
        let Holdings { dump, holders, .. } = self.holdings;
        let process = &dump.processes[index];
        let names = process.names.as_deref();
        let (own, binaries) = (process.usage.own.ok(), process.usage.binaries.as_ref().ok());
        let innermost = process
            .stack
            .and_then(|it| dump.stacks[it as usize].first());
        ProcessRow {
            pid: dump.pid_text(process.id),
            name: names.and_then(|it| it.text(NAME)).map(str::to_owned),
            label: names.and_then(|it| it.text(LABEL)).map(str::to_owned),
            initial_call: names
                .and_then(|it| it.text(INITIAL_CALL))
                .map(str::to_owned),
            kind: holders.kind_names[holders.kinds[index] as usize].to_string(),
            function: innermost.map(|it| it.function.to_string()),
            total_bytes,
            memory_bytes: own.map(|it| it.bytes),
            mailbox_bytes: own.map(|it| it.mailbox_bytes),
            message_queue_len: process.mailbox,
            binary_bytes: binaries.map(|it| it.bytes),
            shared_binary_bytes: binaries.map(|_| holders.processes[index].shared),
            growth,
            is_in_kind,
            contents: None,
            records: None,
            message_tags: None,
        }
    }

    fn apart_from_their_kinds(
        &self,
        figures: &[(usize, Option<u64>, Option<Growth>)],
    ) -> Vec<usize> {
        let kinds = &self.holdings.holders.kinds;
        let mut largest = notable(figures.iter().copied(), APART_ROWS);
        largest.retain(|&index| {
            let alike = figures.iter().filter(|it| kinds[it.0] == kinds[index]);
            let mut sizes: Vec<u64> = alike.map(|it| it.1.unwrap_or(0)).collect();
            let middle = (sizes.len() - 1) / 2;
            let usual = *sizes.select_nth_unstable(middle).1;
            figures[index].1 >= Some(usual.saturating_mul(APART_FACTOR).max(APART_BYTES))
        });
        largest
    }

    fn kinds(&self, apart: &[usize]) -> Vec<KindRow> {
        let Holdings { dump, holders, .. } = self.holdings;
        let mut rows = vec![KindRow::default(); holders.kind_names.len()];
        for (index, process) in dump
            .processes
            .iter()
            .enumerate()
            .filter(|it| !apart.contains(&it.0))
        {
            let row = &mut rows[holders.kinds[index] as usize];
            let add =
                |sum: &mut u64, more: Option<u64>| *sum = sum.saturating_add(more.unwrap_or(0));
            row.count += 1;
            add(&mut row.total_bytes, holders.process_bytes(process, index));
            add(&mut row.memory_bytes, process.usage.memory_bytes());
            add(
                &mut row.mailbox_bytes,
                process.usage.own.ok().map(|it| it.mailbox_bytes),
            );
            add(&mut row.message_queue_len, process.mailbox);
        }
        for ((row, share), kind) in rows.iter_mut().zip(holders.of_kinds(apart)).zip(0..) {
            let name = &holders.kind_names[kind as usize];
            let mut sizes: Vec<_> = self.history.sizes(&Key::Kind(name.clone())).collect();
            for &index in apart.iter().filter(|&&it| holders.kinds[it] == kind) {
                let key = Key::Process(dump.processes[index].id);
                for (size, own) in sizes.iter_mut().zip(self.history.sizes(&key)) {
                    *size = size.map(|it| it.saturating_sub(own.unwrap_or(0)));
                }
            }
            (row.kind, row.growth) = (name.to_string(), Growth::of(sizes));
            (row.binary_bytes, row.shared_binary_bytes) = (share.all, share.shared);
        }
        rows.retain(|it| it.count > 1);
        let figures = rows
            .iter()
            .enumerate()
            .map(|(index, it)| (index, Some(it.total_bytes), it.growth));
        notable(figures, ROWS)
            .into_iter()
            .map(|it| rows[it].clone())
            .collect()
    }

    /// The pid and the name of a table's or a port's owner.
    fn owner(&self, id: u64) -> (String, Option<String>) {
        let dump = &self.holdings.dump;
        let number = |it: &Reading| dump.layout.pid_number(it.id);
        let index = dump
            .processes
            .binary_search_by_key(&dump.layout.pid_number(id), number);
        let name = index.ok().and_then(|index| {
            let process = &dump.processes[index];
            Some(short_name(process, dump.outermost_function(process))?.to_string())
        });
        (dump.layout.pid_text(id), name)
    }

    fn tables(&self) -> Option<Vec<TableRow>> {
        let tables = &self.holdings.dump.memory.ets.as_ref()?.tables;
        let shares = &self.holdings.holders.tables;
        let figures = |index: usize| {
            let table = &tables[index];
            let part = shares[index].map_or(0, |it| it.part);
            let growth = self
                .history
                .growth(&Key::Table(table.address, table.name.clone()));
            (index, table.bytes.map(|it| it.saturating_add(part)), growth)
        };
        let rows = notable((0..tables.len()).map(figures), ROWS)
            .into_iter()
            .map(|index| {
                let (table, (_, total_bytes, growth)) = (&tables[index], figures(index));
                let (owner, owner_name) = self.owner(table.owner);
                TableRow {
                    name: table.name.clone(),
                    owner,
                    owner_name,
                    r#type: table.type_name,
                    size: table.rows,
                    total_bytes,
                    memory_bytes: table.bytes,
                    binary_bytes: shares[index].map(|it| it.all),
                    shared_binary_bytes: shares[index].map(|it| it.shared),
                    growth,
                }
            });
        Some(rows.collect())
    }

    fn persistent_terms(&self) -> Option<PersistentTerms> {
        let (terms, _) = self.holdings.terms.as_ref()?;
        let (total_bytes, share) = (self.holdings.term_bytes()?, self.holdings.holders.terms);
        Some(PersistentTerms {
            count: terms.len(),
            total_bytes,
            memory_bytes: total_bytes - share.part,
            binary_bytes: share.all,
            growth: self.history.growth(&Key::PersistentTerms),
            keys: self.peeks.then(|| self.term_keys(terms)),
        })
    }

    fn ports(&self) -> Option<Vec<PortRow>> {
        let ports = self.holdings.ports.as_ref()?;
        let growth = |index: usize| self.history.growth(&Key::Port(ports[index].id));
        let figures = (0..ports.len()).map(|it| (it, Some(ports[it].queued_bytes), growth(it)));
        let rows = notable(figures, ROWS).into_iter().map(|index| {
            let port = &ports[index];
            let (owner, owner_name) = self.owner(port.owner);
            PortRow {
                port: port.text.clone(),
                name: port.name.clone(),
                owner,
                owner_name,
                queued_bytes: port.queued_bytes,
                growth: growth(index),
            }
        });
        Some(rows.collect())
    }

    /// Those with queued output.
    fn nodes(&self) -> Option<Vec<NodeRow>> {
        let nodes = self.holdings.nodes.as_ref()?;
        let growth = |index: usize| self.history.growth(&Key::Node(nodes[index].name.clone()));
        let queued = (0..nodes.len()).filter(|&it| nodes[it].queued_bytes > 0);
        let figures = queued.map(|it| (it, Some(nodes[it].queued_bytes), growth(it)));
        let rows = notable(figures, ROWS).into_iter().map(|index| NodeRow {
            node: nodes[index].name.to_string(),
            queued_bytes: nodes[index].queued_bytes,
            growth: growth(index),
        });
        Some(rows.collect())
    }

    fn allocators(&self) -> Option<Vec<AllocatorRow>> {
        let all = &self.holdings.dump.memory.allocators.as_ref()?.all;
        let rows = all.iter().map(|it| AllocatorRow {
            name: it.name.clone(),
            used_bytes: it.block_bytes,
            unused_bytes: it.carrier_bytes.saturating_sub(it.block_bytes),
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|it| Reverse(it.unused_bytes));
        Some(rows)
    }

    fn binaries(&self) -> Binaries {
        let Holdings {
            dump,
            holders,
            terms,
            ports,
            nodes,
            ..
        } = self.holdings;
        let knows_all_holders = dump.memory.ets.is_some()
            && terms.is_some()
            && holders.tables.iter().all(Option::is_some)
            && dump.processes.iter().all(|it| it.usage.binaries.is_ok());
        let elsewhere = || {
            let of_nodes = nodes.as_ref()?.iter().map(|it| it.queued_bytes);
            let queued: u64 = ports
                .as_ref()?
                .iter()
                .map(|it| it.queued_bytes)
                .chain(of_nodes)
                .sum();
            let known = holders
                .all
                .all
                .saturating_add(BINARY_OVERHEAD * holders.binary_count + queued);
            Some(dump.memory.split.binary?.saturating_sub(known))
        };
        Binaries {
            count: holders.binary_count,
            held_bytes: holders.all.all,
            shared_bytes: holders.all.shared,
            elsewhere_bytes: elsewhere().filter(|_| knows_all_holders),
        }
    }

    fn growth(&self) -> Option<VmGrowth> {
        let history = self.history;
        Some(VmGrowth {
            duration_ns: history.duration()?.as_nanos() as u64,
            readings: history.0.len(),
            total: history.growth_by(|it| it.split.total),
            processes: history.growth_by(|it| it.split.processes),
            binary: history.growth_by(|it| it.split.binary),
            ets: history.growth_by(|it| it.split.ets),
            code: history.growth_by(|it| it.split.code),
            resident: history.growth_by(|it| it.split.resident),
            atom_count: history.growth_by(|it| it.atom_count.map(u64::from)),
        })
    }
}
