//! Which rows train and which validate, and random samples of them.

use std::ops::Range;

use rand::RngExt;
use rand::seq::SliceRandom;
use saltus_data::Runs;
use saltus_engine::Real;

use crate::{Random, Scaling};

/// An interval this many times its run's median is a gap in the record, which no single step should cross.
const GAP: f64 = 20.0;
/// It must also be this many times a neighbour, as times that spread out smoothly have no gaps.
const SUDDEN: f64 = 5.0;
/// From this many runs on, whole runs are held out. With fewer, the end of each is.
const ENOUGH_RUNS: usize = 10;

/// Two or more rows in a row, with no gap between them.
#[derive(Clone, Debug)]
pub struct Span {
    pub run: usize,
    pub rows: Range<usize>,
}

pub struct Split {
    pub training: Vec<Span>,
    pub held_out: Vec<Span>,
    /// The median time between rows.
    pub step: f64,
    /// How many intervals were left out as gaps.
    pub gaps: usize,
}

/// The median of at most some ten thousand evenly spread intervals, each given by its first row.
fn median_interval(times: &[f64], count: usize, rows: impl Iterator<Item = usize>) -> f64 {
    let mut intervals: Vec<f64> = rows.step_by((count / 10_000) | 1).map(|row| times[row + 1] - times[row]).collect();
    intervals.sort_by(f64::total_cmp);
    intervals.get(intervals.len() / 2).copied().unwrap_or(f64::NAN)
}

impl Span {
    /// The first row of each interval.
    pub fn intervals(&self) -> Range<usize> {
        self.rows.start..self.rows.end - 1
    }
}

impl Split {
    pub fn new(runs: &Runs, holdout: f64, random: &mut Random) -> Self {
        let mut order: Vec<usize> = (0..runs.len()).filter(|&run| runs.rows_of(run).len() > 1).collect();
        order.shuffle(random);
        let held_runs = ((holdout * order.len() as f64).ceil() as usize).min(order.len().saturating_sub(1));
        let mut split = Split { training: vec![], held_out: vec![], step: 0.0, gaps: 0 };
        for (rank, &run) in order.iter().enumerate() {
            let Range { start, end } = runs.rows_of(run);
            let cut = match order.len() >= ENOUGH_RUNS {
                true if rank < held_runs => start,
                true => end - 1,
                false => end - 1 - (holdout * (end - 1 - start) as f64) as usize,
            };
            let longest = GAP * median_interval(runs.times(), end - start, start..end - 1);
            for (spans, rows) in [(&mut split.training, start..cut + 1), (&mut split.held_out, cut..end)] {
                let interval = |row: usize| {
                    if row > start && row < end { runs.times()[row] - runs.times()[row - 1] } else { f64::INFINITY }
                };
                let is_gap = |&row: &usize| {
                    interval(row) > longest && interval(row) > SUDDEN * interval(row - 1).min(interval(row + 1))
                };
                let gaps = (rows.start + 1..rows.end).filter(is_gap);
                let bounds: Vec<usize> = [rows.start].into_iter().chain(gaps).chain([rows.end]).collect();
                split.gaps += bounds.len() - 2;
                spans.extend(
                    bounds.windows(2).filter(|two| two[1] - two[0] > 1).map(|two| Span { run, rows: two[0]..two[1] }),
                );
            }
        }
        split.training.sort_by_key(|span| span.rows.start);
        let median = median_interval(runs.times(), split.intervals(), split.training.iter().flat_map(Span::intervals));
        // A difference of rounded times is 0.09999999999999998 where 0.1 was meant.
        split.step = format!("{median:.11e}").parse().unwrap_or(median);
        split
    }

    /// How many intervals there are to train on.
    pub fn intervals(&self) -> usize {
        self.training.iter().map(|span| span.intervals().len()).sum()
    }
}

/// Draws the samples of an [`Objective`](crate::Objective), each interval being as likely as any other.
pub struct Sampler<'a> {
    runs: &'a Runs,
    spans: &'a [Span],
    scaling: &'a Scaling,
    /// How many intervals there are up to the end of each span.
    ends: Vec<usize>,
    with_distant_state: bool,
}

impl<'a> Sampler<'a> {
    pub fn new(runs: &'a Runs, spans: &'a [Span], scaling: &'a Scaling, with_distant_state: bool) -> Self {
        let mut total = 0;
        let ends = spans.iter().map(|span| {
            total += span.intervals().len();
            total
        });
        Sampler { runs, spans, scaling, ends: ends.collect(), with_distant_state }
    }

    pub fn intervals(&self) -> usize {
        self.ends[self.ends.len() - 1]
    }

    pub fn draw<T: Real>(&self, count: usize, random: &mut Random, samples: &mut Vec<T>) {
        samples.clear();

        for _ in 0..count {
            self.push(random.random_range(0..self.intervals()), random, samples);
        }
    }

    /// Every interval, or `most` of them evenly spread. Returns the samples and their number.
    pub fn spread<T: Real>(&self, most: usize, random: &mut Random) -> (Vec<T>, usize) {
        let (mut samples, count) = (Vec::new(), most.min(self.intervals()));
        (0..count).for_each(|index| self.push(index * self.intervals() / count, random, &mut samples));
        (samples, count)
    }

    /// Pairs of standardised states from anywhere in one span.
    pub fn distant_pairs(&self, count: usize, random: &mut Random) -> Vec<[Vec<f64>; 2]> {
        let pair = |_| {
            let interval = random.random_range(0..self.intervals());
            let rows = &self.spans[self.ends.partition_point(|&end| end <= interval)].rows;
            [(); 2].map(|()| self.scaling.standardise(self.runs.row(random.random_range(rows.clone()))).collect())
        };
        (0..count).map(pair).collect()
    }

    fn push<T: Real>(&self, interval: usize, random: &mut Random, samples: &mut Vec<T>) {
        let index = self.ends.partition_point(|&end| end <= interval);
        let rows = &self.spans[index].rows;
        let row = rows.end - 1 - (self.ends[index] - interval);
        let (from, to, Scaling { mean, scale, .. }) = (self.runs.row(row), self.runs.row(row + 1), self.scaling);
        // The difference is taken in f64, so that f32 keeps all the digits of a small increment.
        let mut push_difference = |a: &[f64], b: &[f64]| {
            samples.extend(a.iter().zip(b).zip(scale).map(|((a, b), scale)| T::of((a - b) / scale)));
        };
        push_difference(from, mean);
        push_difference(to, from);
        samples.push(T::of(self.runs.times()[row + 1] - self.runs.times()[row]));
        if self.with_distant_state {
            samples.extend(self.scaling.standardise(self.runs.row(random.random_range(rows.clone()))).map(T::of));
        }
    }
}
