//! A report on memory, with the fields of the Python classes. Sizes are in bytes.

use serde::Serialize;

use super::trend::Growth;
use crate::dump::vm_memory::Split;

#[derive(Serialize)]
pub struct MemoryReport {
    pub os_pid: u32,
    pub node: Option<String>,
    pub otp_release: u32,
    pub memory: Split,
    pub anonymous_bytes: Option<u64>,
    pub atom_count: Option<u32>,
    pub atom_limit: Option<u32>,
    pub process_count: usize,
    pub table_count: Option<usize>,
    pub processes: Vec<ProcessRow>,
    pub kinds: Vec<KindRow>,
    pub tables: Option<Vec<TableRow>>,
    pub persistent_terms: Option<PersistentTerms>,
    pub ports: Option<Vec<PortRow>>,
    pub nodes: Option<Vec<NodeRow>>,
    pub allocators: Option<Vec<AllocatorRow>>,
    pub binaries: Binaries,
    pub growth: Option<VmGrowth>,
    pub newest_atoms: Option<Vec<String>>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct ProcessRow {
    pub pid: String,
    pub name: Option<String>,
    pub label: Option<String>,
    pub initial_call: Option<String>,
    pub kind: String,
    pub function: Option<String>,
    pub total_bytes: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub mailbox_bytes: Option<u64>,
    pub message_queue_len: Option<u64>,
    pub binary_bytes: Option<u64>,
    pub shared_binary_bytes: Option<u64>,
    pub growth: Option<Growth>,
    pub is_in_kind: bool,
    pub contents: Option<Vec<Part>>,
    pub records: Option<Vec<Part>>,
    pub message_tags: Option<Vec<Part>>,
}

#[derive(Serialize)]
pub struct Part {
    pub name: String,
    pub count: Option<u64>,
    pub bytes: Option<u64>,
}

#[derive(Clone, Default, Serialize)]
pub struct KindRow {
    pub kind: String,
    pub count: u64,
    pub total_bytes: u64,
    pub memory_bytes: u64,
    pub mailbox_bytes: u64,
    pub message_queue_len: u64,
    pub binary_bytes: u64,
    pub shared_binary_bytes: u64,
    pub growth: Option<Growth>,
}

#[derive(Serialize)]
pub struct TableRow {
    pub name: String,
    pub owner: String,
    pub owner_name: Option<String>,
    pub r#type: &'static str,
    pub size: Option<u64>,
    pub total_bytes: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub binary_bytes: Option<u64>,
    pub shared_binary_bytes: Option<u64>,
    pub growth: Option<Growth>,
}

#[derive(Serialize)]
pub struct PersistentTerms {
    pub count: usize,
    pub total_bytes: u64,
    pub memory_bytes: u64,
    pub binary_bytes: u64,
    pub growth: Option<Growth>,
    pub keys: Option<Vec<Part>>,
}

#[derive(Serialize)]
pub struct PortRow {
    pub port: String,
    pub name: Option<String>,
    pub owner: String,
    pub owner_name: Option<String>,
    pub queued_bytes: u64,
    pub growth: Option<Growth>,
}

#[derive(Serialize)]
pub struct NodeRow {
    pub node: String,
    pub queued_bytes: u64,
    pub growth: Option<Growth>,
}

#[derive(Serialize)]
pub struct AllocatorRow {
    pub name: String,
    pub used_bytes: u64,
    pub unused_bytes: u64,
}

#[derive(Serialize)]
pub struct Binaries {
    pub count: u64,
    pub held_bytes: u64,
    pub shared_bytes: u64,
    pub elsewhere_bytes: Option<u64>,
}

#[derive(Serialize)]
pub struct VmGrowth {
    pub duration_ns: u64,
    pub readings: usize,
    pub total: Option<Growth>,
    pub processes: Option<Growth>,
    pub binary: Option<Growth>,
    pub ets: Option<Growth>,
    pub code: Option<Growth>,
    pub resident: Option<Growth>,
    pub atom_count: Option<Growth>,
}
