//! Measurements that one solution is compared with.

use std::borrow::Cow;
use std::ops::Range;

use saltus_solve::Drive;

/// The times at which measured inputs change, each with every input's value and rate from then on.
#[derive(Clone, Default)]
pub struct Knots {
    pub times: Vec<f64>,
    pub values: Vec<f64>,
}

impl Knots {
    pub fn drive(&self) -> Option<Drive<'_>> {
        (!self.values.is_empty()).then_some(Drive { times: &self.times, values: &self.values })
    }

    /// The first values and rates.
    pub fn first(&self) -> &[f64] {
        &self.values[..self.values.len() / self.times.len().max(1)]
    }

    fn between(&self, [from, to]: [f64; 2]) -> Knots {
        let [first, end] = [from, to].map(|limit| self.times.partition_point(|&time| time <= limit));
        let (first, width) = (first.saturating_sub(1), self.first().len());
        Knots { times: self.times[first..end].to_vec(), values: self.values[first * width..end * width].to_vec() }
    }
}

#[derive(Clone)]
pub struct Record<'a> {
    /// The run that it is all or a piece of.
    pub run: usize,
    /// They do not fall. Replicates have the same one.
    pub times: Cow<'a, [f64]>,
    /// A row for each of the first times, which begins with the observed columns. A missing cell is not a number.
    pub rows: Cow<'a, [f64]>,
    pub width: usize,
    pub knots: Knots,
}

impl<'a> Record<'a> {
    pub fn cell(&self, row: usize, column: usize) -> f64 {
        self.rows.get(row * self.width + column).copied().filter(|_| column < self.width).unwrap_or(f64::NAN)
    }

    /// The times and the values of a column's measured cells.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = (f64, f64)> {
        self.times
            .iter()
            .enumerate()
            .map(move |(row, &time)| (time, self.cell(row, column)))
            .filter(|cell| !cell.1.is_nan())
    }

    /// With no more than its first rows, and all its inputs.
    pub fn leading(&self, rows: usize) -> Record<'a> {
        let part = self.part(0..rows.min(self.times.len()));
        Record { times: part.times[..rows.min(self.times.len())].to_vec().into(), knots: self.knots.clone(), ..part }
    }

    /// With its inputs alone, for a solution at other times.
    pub fn at(&self, times: Cow<'a, [f64]>) -> Record<'a> {
        Record { knots: self.knots.between([times[0], f64::INFINITY]), times, rows: Cow::Borrowed(&[]), ..*self }
    }

    /// Some rows, and the time of the next.
    pub fn part(&self, rows: Range<usize>) -> Record<'a> {
        let cut = |all: &Cow<'a, [f64]>, range: Range<usize>| {
            let range = range.start.min(all.len())..range.end.min(all.len());
            match all {
                Cow::Borrowed(all) => Cow::Borrowed(&all[range]),
                Cow::Owned(all) => Cow::Owned(all[range].to_vec()),
            }
        };
        let times = cut(&self.times, rows.start..rows.end + 1);
        let knots = self.knots.between([times[0], times[times.len() - 1]]);
        Record { rows: cut(&self.rows, rows.start * self.width..rows.end * self.width), times, knots, ..*self }
    }
}
