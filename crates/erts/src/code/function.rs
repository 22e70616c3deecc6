use std::ops::Range;
use std::sync::{Arc, OnceLock};

use beamprof_process::Memory;
use beamprof_unwind::Cpu;

use super::lines::Line;
use crate::Location;
use crate::machine::{FrameAnalysis, x86};

pub struct Function {
    name: Arc<str>,
    pub range: Range<u64>,
    /// All functions of its module.
    siblings: Range<u64>,
    lines: Vec<Line>,
    analysis: OnceLock<Option<FrameAnalysis>>,
}

impl Function {
    pub fn new(name: Arc<str>, range: Range<u64>, siblings: Range<u64>, lines: Vec<Line>) -> Self {
        Self {
            name,
            range,
            siblings,
            lines,
            analysis: OnceLock::new(),
        }
    }

    pub fn location(&self, address: u64) -> Location {
        let after = self.lines.partition_point(|line| line.start <= address);
        let line = self.lines[..after].last().filter(|it| it.line != 0);
        Location {
            function: self.name.clone(),
            file: line.and_then(|it| it.file.clone()),
            line: line.map(|it| it.line),
        }
    }

    /// An x86-64 module ends in jumps to shared code, which OTP 28 and later count to its last function.
    pub fn is_trampoline(&self, memory: &dyn Memory, address: u64) -> bool {
        self.range.end == self.siblings.end && x86::is_far_jump(memory, address)
    }

    pub fn analysis(&self, cpu: Cpu, memory: &dyn Memory) -> Option<&FrameAnalysis> {
        self.analysis
            .get_or_init(|| FrameAnalysis::new(cpu, memory, &self.range, &self.siblings))
            .as_ref()
    }
}
