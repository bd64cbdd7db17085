//! Trajectories to solve, in a card's memory, as `course.cu` reads them.

use saltus_engine::cuda::{Array, Card, Result};

use crate::{Drive, Request};

const RECORD: usize = 7;
const ONE_SET: [usize; 2] = [0, isize::MAX as usize];

pub struct Course {
    pub(super) lanes: usize,
    /// The samples of all lanes.
    pub(super) rows: usize,
    /// Its first run among all, and how many of those have one set of weights.
    pub(super) sets: [usize; 2],
    starts: Array<f64>,
    numbers: Array<f64>,
    records: Array<u64>,
}

/// Appends a request's times and inputs to the numbers, and says where they are.
fn record(numbers: &mut Vec<f64>, request: &Request<'_>, first_row: usize) -> [u64; RECORD] {
    assert!(request.kicks.is_empty(), "a card has no kicks");
    let Drive { times: knots, values } = request.drive.unwrap_or(Drive { times: &[], values: &[] });
    let [times, knots_at, drive] = [request.times, knots, values].map(|own| {
        numbers.extend(own);
        numbers.len() - own.len()
    });
    [times, request.times.len(), knots_at, knots.len(), drive, values.len() / knots.len().max(1), first_row]
        .map(|number| number as u64)
}

impl Course {
    pub fn of(card: &Card, requests: &[Request<'_>]) -> Result<Self> {
        let starts = card.upload(&requests.iter().flat_map(|request| request.start).copied().collect::<Vec<f64>>())?;
        if requests.iter().all(|request| request.drive.is_none() && std::ptr::eq(request.times, requests[0].times)) {
            return Self::alike(card, starts, requests.len(), &requests[0]);
        }
        let (mut numbers, mut records, mut rows) = (Vec::new(), Vec::new(), 0);
        for request in requests {
            records.extend(record(&mut numbers, request, rows));
            rows += request.times.len();
        }
        Ok(Course {
            lanes: requests.len(),
            rows,
            sets: ONE_SET,
            starts,
            numbers: card.upload(&numbers)?,
            records: card.upload(&records)?,
        })
    }

    /// Lanes with a row of `starts` each, and all else from one request.
    pub fn alike(card: &Card, starts: Array<f64>, lanes: usize, request: &Request<'_>) -> Result<Self> {
        let mut numbers = Vec::new();
        let records = card.upload(&record(&mut numbers, request, 0))?;
        Ok(Course {
            lanes,
            rows: lanes * request.times.len(),
            sets: ONE_SET,
            starts,
            numbers: card.upload(&numbers)?,
            records,
        })
    }

    pub fn lanes(&self) -> usize {
        self.lanes
    }

    pub(super) fn words(&self) -> [u64; 6] {
        let (are_alike, [first_run, runs_per_set]) =
            (self.records.len() == RECORD, self.sets.map(|count| count as u64));
        [
            self.starts.address(),
            self.numbers.address(),
            self.records.address(),
            are_alike.into(),
            first_run,
            runs_per_set,
        ]
    }
}
