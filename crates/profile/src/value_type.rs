//! What a count stands for.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Time on a CPU.
    Cpu,
    /// Time that passed, for each process.
    Wall,
    /// Bytes by which resident memory grew.
    Growth,
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Wall, Self::Growth];

    /// As `--mode` and pprof have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Wall => "wall",
            Self::Growth => "growth",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::Cpu | Self::Wall => "nanoseconds",
            Self::Growth => "bytes",
        }
    }

    /// As it stands before "profile" in a sentence.
    pub(crate) fn adjective(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Wall => "wall-clock",
            Self::Growth => "growth",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueType {
    pub mode: Mode,
    /// How much one count stands for, in the mode's unit.
    pub period: u64,
}

impl ValueType {
    /// Such as `99 Hz`.
    pub(crate) fn rate(self) -> String {
        match self.mode {
            Mode::Cpu | Mode::Wall => format!("{} Hz", four_digits(1e9 / self.period as f64)),
            Mode::Growth => format!("one in {} bytes", with_commas(self.period)),
        }
    }
}

fn four_digits(number: f64) -> String {
    if number >= 999.95 {
        return with_commas(number.round() as u64);
    }
    let rounded: f64 = format!("{number:.3e}").parse().unwrap_or(number);
    rounded.to_string()
}

pub(crate) fn with_commas(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}
