//! Reading a saved profile, or saying why a file is none. Other programs' CPU profiles are read too.
//!
//! A file is untrusted. A few bytes can describe gigabytes, so all that is built from it is first
//! taken from a [`budget::Budget`].

mod budget;
mod locations;
mod message;
mod reader;
mod saved_times;
mod wire;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

pub use self::saved_times::SavedTimes;
use crate::Profile;

/// The version of beamprof's additions to pprof that is written, and the latest that is read.
pub const FORMAT: u64 = 2;
const MAX_BYTES: usize = 256 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ONLY_PPROF: &str = "Only pprof files can be read: save the recording with `-o FILE.pb.gz`";
const GET_IT_AGAIN: &str = "Copy or record it again";
const RECORD_LESS: &str = "Record for a shorter time, or with --process";
const OTHER_FORMATS: [(&[u8], &str); 6] = [
    (b"<!doctype html", "an HTML page"),
    (b"<?xml", "an SVG or XML file"),
    (b"{", "a JSON file"),
    (b"\x7felf", "a program or a core file"),
    (b"perfile2", "a recording of perf"),
    (b"=erl_crash_dump", "an Erlang crash dump"),
];

/// Each message goes after "cannot read FILE: ".
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Unreadable(io::Error),
    #[error("it is empty. {GET_IT_AGAIN}")]
    Empty,
    #[error("it is truncated. {GET_IT_AGAIN}")]
    Truncated,
    #[error("its compressed data is damaged. {GET_IT_AGAIN}")]
    BadCompression,
    #[error("it is truncated or damaged. {GET_IT_AGAIN}")]
    Damaged,
    #[error("it is {0}. {ONLY_PPROF}")]
    OtherFormat(&'static str),
    #[error("it {0} the limit of {limit} MiB. {RECORD_LESS}", limit = MAX_BYTES >> 20)]
    TooLong(&'static str),
    #[error("it holds more {0} than beamprof can load. {RECORD_LESS}")]
    TooMany(&'static str),
    #[error("it holds several profiles, joined as by `cat`. Give them as separate files")]
    Joined,
    #[error("it holds negative counts. Give a recording, not a difference")]
    Negative,
    #[error("it is a pprof file of {0}. Give one that holds samples of CPU or wall-clock time")]
    OtherValues(String),
    #[error("it is in format {0}, of a later beamprof. Upgrade")]
    LaterFormat(u64),
}

type Result<T> = std::result::Result<T, Refusal>;

/// It may be gzipped.
pub fn load(path: &Path) -> Result<Profile> {
    let content = read(path)?;
    if content.is_empty() {
        return Err(Refusal::Empty);
    }
    reader::decode(&content).map_err(|refusal| match refusal {
        Refusal::Damaged => what_else(&content[..content.len().min(1024)], path),
        other => other,
    })
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut file = BufReader::new(File::open(path).map_err(Refusal::Unreadable)?);
    let start = file.fill_buf().map_err(Refusal::Unreadable)?;
    match start.starts_with(GZIP_MAGIC) {
        true => up_to_the_limit(MultiGzDecoder::new(file), "inflates to more than"),
        false => up_to_the_limit(file, "is larger than"),
    }
}

fn up_to_the_limit(mut stream: impl Read, excess: &'static str) -> Result<Vec<u8>> {
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::UnexpectedEof => Refusal::Truncated,
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => Refusal::BadCompression,
        _ => Refusal::Unreadable(error),
    };
    let mut content = Vec::new();
    let mut start = stream.by_ref().take(MAX_BYTES as u64);
    start.read_to_end(&mut content).map_err(failed)?;
    match stream.read(&mut [0]).map_err(failed)? {
        0 => Ok(content),
        _ => Err(Refusal::TooLong(excess)),
    }
}

/// For a file that is no whole pprof message.
fn what_else(start: &[u8], path: &Path) -> Refusal {
    let lower_case = start.to_ascii_lowercase();
    let name = path.to_string_lossy().to_lowercase();
    let text = String::from_utf8_lossy(start);
    if let Some((_, format)) = OTHER_FORMATS.iter().find(|it| lower_case.starts_with(it.0)) {
        Refusal::OtherFormat(format)
    } else if name.ends_with(".otlp.pb") {
        Refusal::OtherFormat("an OTLP request")
    } else if text
        .chars()
        .all(|it| it.is_whitespace() || !it.is_control())
    {
        Refusal::OtherFormat("text, such as folded stacks")
    // Field 1, a value type, whose own first field is a number.
    } else if matches!(start, [0x0a, _, 0x08, ..]) {
        Refusal::Damaged
    } else {
        Refusal::OtherFormat("not a pprof file")
    }
}
