//! The times that a world's files get in a scratch copy.
//!
//! Build tools go by them: `make` rebuilds what is older than its sources, and Python compiles a module
//! again if its time has changed. A world keeps no times, and a false one would have stale code tested.
//! So what a command has made is older than all that was there before it, what a script wrote is the
//! newest, and a file's time changes with its contents.

use std::time::{Duration, SystemTime};

use xxhash_rust::xxh3::xxh3_64;

use crate::FileOrigin;

/// The starts of 1981, 2000 and 2010, in seconds since 1970. A zip file can hold no time before 1980.
const OLDEST: u64 = 347_155_200;
const FIRST_IMPORTED: u64 = 946_684_800;
const FIRST_WRITTEN: u64 = 1_262_304_000;

/// How many seconds the files of one generation are spread over, and those of each other origin.
const GENERATION_SPAN: u64 = 1 << 16;
const SOURCE_SPAN: u64 = 1 << 28;

pub fn modified(origin: FileOrigin, contents: &[u8]) -> SystemTime {
    let (first, span) = match origin {
        FileOrigin::Made(generation) => {
            let age = GENERATION_SPAN * u64::from(generation);
            let first = FIRST_IMPORTED.saturating_sub(age).max(OLDEST);
            (first, GENERATION_SPAN)
        }
        FileOrigin::Imported => (FIRST_IMPORTED, SOURCE_SPAN),
        FileOrigin::Written => (FIRST_WRITTEN, SOURCE_SPAN),
    };
    SystemTime::UNIX_EPOCH + Duration::from_secs(first + xxh3_64(contents) % span)
}
