//! The links of a stretch of a solution, with the point at which each was applied.

use crate::programs::Link;

/// A result that a link's end is.
#[derive(Clone, Copy)]
pub enum Output {
    Sample(usize),
    EventTime(usize),
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub regime: usize,
    pub link: Link,
    pub output: Option<Output>,
    /// Whether the solution goes on from the link's end. Otherwise the link only branches off to its output.
    pub advances: bool,
}

#[derive(Clone)]
pub struct Tape {
    pub entries: Vec<Entry>,
    /// For each entry, the first inputs of its link's program.
    pub rows: Vec<f64>,
    /// The lane pauses at its next step once there are this many entries.
    pub limit: usize,
    /// The request's.
    pub parameters: Vec<f64>,
}

impl Tape {
    pub fn new(row_size: usize, parameters: &[f64]) -> Self {
        // Growing from nothing would cost a short solve as much as several of its steps.
        const ROOM: usize = 32;
        Tape {
            entries: Vec::with_capacity(ROOM),
            rows: Vec::with_capacity(ROOM * row_size),
            limit: 0,
            parameters: parameters.to_vec(),
        }
    }

    pub fn row(&self, entry: usize) -> &[f64] {
        let size = self.rows.len() / self.entries.len();
        &self.rows[entry * size..][..size]
    }

    /// The two constants of an entry's link.
    pub fn constants(&self, entry: usize) -> [f64; 2] {
        *self.row(entry).last_chunk().expect("a row ends with them")
    }

    /// Empties the tape for the given stretch. Stretches lengthen, so that the tape and the number of checkpoints both
    /// grow as the root of the number of steps.
    pub fn begin(&mut self, stretch: usize) {
        self.entries.clear();
        self.rows.clear();
        self.limit = stretch.saturating_mul(16).saturating_add(1024);
    }
}
