//! Tables in and out, as runs of timed rows.

mod column;
mod events;
mod file;
mod panics;
mod read;
mod runs;
mod write;

pub use column::{Column, find_column};
pub use events::{Events, Sequence};
pub use file::{Staged, write_atomically};
pub use panics::without_panic;
pub use read::{
    DateOrder, Decimal, Expected, Frame, ReadOptions, Series, Source, TimeUnit, parse_time, read, read_events,
};
pub use runs::{Origin, Run, Runs};
pub use write::{write_csv, write_events};

/// What is wrong with some data, where, and what to try.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);
