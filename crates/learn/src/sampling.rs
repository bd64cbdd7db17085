//! Stretches of rows, and random samples of them.

use std::ops::Range;

use rand::RngExt;
use saltus_data::Runs;
use saltus_engine::Real;

use crate::statistics::median;
use crate::{Random, Scaling};

const SHORT_WINDOW: usize = 10;
/// An interval this many times its run's median is a gap in the record, which no single step should cross.
const GAP: f64 = 20.0;
/// It must also be this many times a neighbour, as times that spread out smoothly have no gaps.
const SUDDEN: f64 = 5.0;

/// Two or more rows in a row, with no gap between them.
#[derive(Clone, Debug)]
pub struct Span {
    pub run: usize,
    pub rows: Range<usize>,
}

/// The median of at most some ten thousand evenly spread intervals, each given by its first row.
pub fn median_interval(times: &[f64], count: usize, rows: impl Iterator<Item = usize>) -> f64 {
    median(rows.step_by((count / 10_000) | 1).map(|row| times[row + 1] - times[row]).collect())
}

/// The rows of one run, cut at its gaps.
pub fn stretches(times: &[f64]) -> Vec<Range<usize>> {
    let longest = GAP * median_interval(times, times.len(), 0..times.len() - 1);
    let interval = |row: usize| if row > 0 && row < times.len() { times[row] - times[row - 1] } else { f64::INFINITY };
    let is_gap =
        |&row: &usize| interval(row) > longest && interval(row) > SUDDEN * interval(row - 1).min(interval(row + 1));
    let bounds: Vec<usize> = [0].into_iter().chain((1..times.len()).filter(is_gap)).chain([times.len()]).collect();
    bounds.windows(2).map(|two| two[0]..two[1]).collect()
}

impl Span {
    /// The runs that have more than one row.
    pub fn all(runs: &Runs) -> Vec<Span> {
        (0..runs.len()).map(|run| Span { run, rows: runs.rows_of(run) }).filter(|span| span.rows.len() > 1).collect()
    }

    /// The first row of each interval.
    pub fn intervals(&self) -> Range<usize> {
        self.rows.start..self.rows.end - 1
    }

    /// The spans, cut wherever one of some columns changes. The parts share the rows at which they meet.
    pub fn steady(spans: &[Span], runs: &Runs, columns: &[usize]) -> Vec<Span> {
        let parts = |span: &Span| {
            let changes = |&row: &usize| columns.iter().any(|&k| runs.row(row)[k] != runs.row(row - 1)[k]);
            let cuts = (span.rows.start + 1..span.rows.end - 1).filter(changes);
            let ends: Vec<usize> = [span.rows.start].into_iter().chain(cuts).chain([span.rows.end - 1]).collect();
            ends.windows(2).map(|two| Span { run: span.run, rows: two[0]..two[1] + 1 }).collect::<Vec<_>>()
        };
        if columns.is_empty() { spans.to_vec() } else { spans.iter().flat_map(parts).collect() }
    }

    /// The spans in parts of up to `length` rows, and of those an even spread with about `most` rows in all.
    pub fn parts(spans: &[Span], length: usize, most: usize) -> Vec<Span> {
        let of_span = |Span { run, rows }: &Span| {
            let (run, first, all, count) = (*run, rows.start, rows.len(), rows.len().div_ceil(length));
            (0..count).map(move |part| Span { run, rows: first + part * all / count..first + (part + 1) * all / count })
        };
        let rows: usize = spans.iter().map(|span| span.rows.len()).sum();
        spans.iter().flat_map(of_span).step_by((rows / most).max(1)).collect()
    }

    /// The most rows that may count as one, for a typical span to keep a few.
    pub fn coarsest(spans: &[Span]) -> usize {
        (median(spans.iter().map(|span| span.rows.len() as f64).collect()) as usize / SHORT_WINDOW).max(1)
    }

    /// An even spread of the spans, with about `most` rows in all.
    pub fn thinned(spans: Vec<Span>, most: usize) -> Vec<Span> {
        let rows: usize = spans.iter().map(|span| span.rows.len()).sum();
        let count = (spans.len() * most).div_ceil(rows.max(1)).min(spans.len());
        (0..count).map(|k| spans[k * spans.len() / count].clone()).collect()
    }

    /// Up to `most` evenly spread parts of the spans, of `length` rows or, where many spans are shorter, of fewer. Each
    /// row is in at most `overlap` of them.
    pub fn windows(spans: &[Span], length: usize, most: usize, overlap: usize) -> Vec<Span> {
        let mut lengths: Vec<usize> = spans.iter().map(|span| span.rows.len()).collect();
        lengths.sort_unstable();
        let all: usize = lengths.iter().sum();
        let above = |mut left: usize| {
            lengths
                .iter()
                .copied()
                .find(|&rows| left.checked_sub(rows).map(|rest| left = rest).is_none())
                .unwrap_or(length)
        };
        // Many scraps must not leave the longer spans too few rows to measure anything by.
        let length = length.min(above(all / 4).max(above(all / 2).min(SHORT_WINDOW)));
        let firsts = |span: &Span| {
            (span.rows.start..(span.rows.end + 1).saturating_sub(length)).step_by(length.div_ceil(overlap))
        };
        let count: usize = spans.iter().map(|span| firsts(span).len()).sum();
        // An irrational share, so that the choice does not fall into step with runs of one length.
        let share = (most as f64 / count as f64 * (1.0 - 0.01 * std::f64::consts::FRAC_1_PI)).min(1.0);
        let is_taken =
            |index: usize| count <= most || ((index + 1) as f64 * share).ceil() > (index as f64 * share).ceil();
        let all =
            spans.iter().flat_map(|span| firsts(span).map(|first| Span { run: span.run, rows: first..first + length }));
        all.enumerate().filter(|&(index, _)| is_taken(index)).map(|(_, window)| window).collect()
    }
}

/// Draws the samples of an [`Objective`](crate::Objective), each interval being as likely as any other. A sample
/// steps over `lag` rows, or as many as its span has left.
pub struct Sampler<'a> {
    runs: &'a Runs,
    spans: &'a [Span],
    scaling: &'a Scaling,
    /// How many intervals there are up to the end of each span.
    ends: Vec<usize>,
    lag: usize,
}

impl<'a> Sampler<'a> {
    pub fn new(runs: &'a Runs, spans: &'a [Span], scaling: &'a Scaling, lag: usize) -> Self {
        let mut total = 0;
        let ends = spans.iter().map(|span| {
            total += span.intervals().len();
            total
        });
        Sampler { runs, spans, scaling, ends: ends.collect(), lag }
    }

    pub fn intervals(&self) -> usize {
        self.ends[self.ends.len() - 1]
    }

    pub fn draw<T: Real>(&self, count: usize, random: &mut Random, samples: &mut Vec<T>) {
        samples.clear();
        for _ in 0..count {
            self.push(random.random_range(0..self.intervals()), samples);
        }
    }

    /// Every interval, or `most` of them evenly spread. Returns the samples and their number.
    pub fn spread<T: Real>(&self, most: usize) -> (Vec<T>, usize) {
        let (mut samples, count) = (Vec::new(), most.min(self.intervals()));
        (0..count).for_each(|index| self.push(index * self.intervals() / count, &mut samples));
        (samples, count)
    }

    fn push<T: Real>(&self, interval: usize, samples: &mut Vec<T>) {
        let index = self.ends.partition_point(|&end| end <= interval);
        let rows = &self.spans[index].rows;
        let row = rows.end - 1 - (self.ends[index] - interval);
        let last = (row + self.lag).min(rows.end - 1);
        let (from, to, Scaling { mean, scale, .. }) = (self.runs.row(row), self.runs.row(last), self.scaling);
        // The difference is taken in f64, so that f32 keeps all the digits of a small increment.
        let mut push_difference = |a: &[f64], b: &[f64]| {
            samples.extend(a.iter().zip(b).zip(scale).map(|((a, b), scale)| T::of((a - b) / scale)));
        };
        push_difference(from, mean);
        push_difference(to, from);
        samples.push(T::of(self.runs.times()[last] - self.runs.times()[row]));
    }
}
