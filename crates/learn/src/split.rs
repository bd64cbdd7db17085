//! Which rows train and which validate.

use std::ops::Range;

use rand::seq::SliceRandom;
use saltus_data::Runs;

use crate::sampling::{median_interval, stretches};
use crate::statistics::median;
use crate::{Noise, Random, Scaling, Span};

/// From this many runs on, whole runs are held out. With fewer, a stretch of each is.
const ENOUGH_RUNS: usize = 10;
const MOST_TESTED_RUNS: usize = 64;
/// A stretch that varies by less than this share of what its run's do on average would test nothing.
const LEAST_LIFE: f64 = 0.6;
/// Training cannot spare a stretch that has more than this share of all its run's variation.
const MOST_LIFE: f64 = 0.3;
/// Under noise, a rest is within this many of its deviations, for this many rows and a twentieth of its span.
const REST_WIDTH: f64 = 4.0;
const SHORTEST_REST: usize = 20;
/// In deviations of the noise.
const FAINT: f64 = 30.0;

pub struct Split {
    pub training: Vec<Span>,
    pub held_out: Vec<Span>,
    /// For a test that chooses nothing.
    pub tested: Vec<Span>,
    /// The median time between rows.
    pub step: f64,
    /// How many intervals were left out as gaps.
    pub gaps: usize,
}

impl Split {
    pub fn new(runs: &Runs, holdout: f64, random: &mut Random) -> Self {
        let mut order: Vec<usize> = (0..runs.len()).filter(|&run| runs.rows_of(run).len() > 1).collect();
        order.shuffle(random);
        let held_runs = ((holdout * order.len() as f64).ceil() as usize).min(order.len().saturating_sub(1));
        let mut split = Split { training: vec![], held_out: vec![], tested: vec![], step: 0.0, gaps: 0 };
        let scale = if (1..ENOUGH_RUNS).contains(&order.len()) { Scaling::moments(runs).1 } else { Vec::new() };
        for (rank, &run) in order.iter().enumerate() {
            let Range { start, end } = runs.rows_of(run);
            let held = match order.len() >= ENOUGH_RUNS {
                true if rank < held_runs => start..end,
                true => end - 1..end,
                false => last_lively(runs, start..end, (holdout * (end - 1 - start) as f64) as usize, &scale),
            };
            let stretches = stretches(runs.run(run).times);
            split.gaps += stretches.len() - 1;
            for (is_held, rows) in [(false, start..held.start + 1), (false, held.end - 1..end), (true, held)] {
                let spans = if is_held { &mut split.held_out } else { &mut split.training };
                let within = |own: &Range<usize>| rows.start.max(start + own.start)..rows.end.min(start + own.end);
                spans.extend(stretches.iter().map(within).filter(|rows| rows.len() > 1).map(|rows| Span { run, rows }));
            }
        }
        split.training.sort_by_key(|span| span.rows.start);
        let median = median_interval(runs.times(), split.intervals(), split.training.iter().flat_map(Span::intervals));
        // A difference of rounded times is 0.09999999999999998 where 0.1 was meant.
        split.step = format!("{median:.11e}").parse().unwrap_or(median);
        split
    }

    /// Takes about half as much again out of training, for a test that chooses nothing: whole runs if runs are
    /// held out, or else what comes just before each stretch that is. It leaves at least `fewest` intervals.
    pub fn reserve_test(&mut self, runs: &Runs, fewest: usize) {
        let (before, mut test) = (self.training.clone(), Vec::new());
        let mut held: Vec<usize> = self.held_out.iter().map(|span| span.run).collect();
        held.dedup();
        if self.training.iter().all(|span| !held.contains(&span.run)) {
            let mut trained: Vec<usize> = self.training.iter().map(|span| span.run).collect();
            trained.dedup();
            let count = held.len().div_ceil(2).min(MOST_TESTED_RUNS);
            // A network knows nothing beyond its training data, so the runs that reach furthest stay in that.
            let (furthest, mut inner) = (furthest(runs, &trained), trained.clone());
            inner.retain(|run| !furthest.contains(run));
            let trained = if inner.len() >= count { inner } else { trained };
            let tested: Vec<usize> = (0..count).map(|k| trained[(2 * k + 1) * trained.len() / (2 * count)]).collect();
            test.extend(self.training.extract_if(.., |span| tested.contains(&span.run)));
        }
        for held in &self.held_out {
            let length = held.intervals().len() / 2;
            let leads =
                |span: &&mut Span| span.rows.end == held.rows.start + 1 && length > 0 && span.rows.len() > length + 1;
            if let Some(span) = self.training.iter_mut().find(leads) {
                span.rows.end -= length;
                test.push(Span { run: span.run, rows: span.rows.end - 1..span.rows.end + length });
            }
        }
        if self.intervals() < fewest {
            (self.training, test) = (before, Vec::new());
        }
        self.tested = test;
    }

    /// The spans that train and that are held out, joined where they meet, and across a test's rows. A model that is
    /// chosen by its evidence needs nothing held out.
    pub fn joined(&self) -> Vec<Span> {
        let mut spans = [&self.training[..], &self.held_out].concat();
        spans.sort_by_key(|span| span.rows.start);
        spans.dedup_by(|next, last| {
            let between = last.rows.end - 1..next.rows.start + 1;
            let meet =
                next.run == last.run && (between.len() == 1 || self.tested.iter().any(|own| own.rows == between));
            last.rows.end = if meet { next.rows.end } else { last.rows.end };
            meet
        });
        spans
    }

    /// Whether a row is a test's alone.
    pub fn hides(&self, row: usize) -> bool {
        self.tested.iter().any(|span| span.rows.start < row && row + 1 < span.rows.end)
    }

    /// The spans that models are judged on.
    pub fn judged(&self) -> &[Span] {
        if self.held_out.is_empty() { &self.training } else { &self.held_out }
    }

    /// Leaves out the rows before a run is let go, and after it has come to rest. What holds it is no part of its flow.
    pub fn without_rest(&self, runs: &Runs) -> Split {
        let (scale, noise) = (Scaling::moments(runs).1, Noise::measure(runs, &self.training).raw);
        let widths: Vec<f64> =
            scale.iter().zip(&noise).map(|(scale, noise)| (1e-12 * scale).max(REST_WIDTH * noise)).collect();
        let is_noisy = noise.iter().zip(&scale).any(|(noise, scale)| *noise > 1e-6 * scale);
        let moving = |span: &Span| {
            let all = runs.rows_of(span.run);
            let shortest = if is_noisy { SHORTEST_REST.max(all.len() / 20) } else { 4 };
            let [first, last] = [resting(runs, all.clone(), &widths), resting(runs, all.clone().rev(), &widths)]
                .map(|rows| if rows < shortest { 0 } else { rows });
            let rows = span.rows.start.max(all.start + first)..span.rows.end.min(all.end - last);
            (rows.len() > 1).then_some(Span { run: span.run, rows })
        };
        let [training, held_out] =
            [&self.training, &self.held_out].map(|spans| spans.iter().filter_map(moving).collect());
        Split { training, held_out, tested: self.tested.clone(), ..*self }
    }

    /// Leaves out the pieces that hardly rise above the noise, as the last bounces of a ball do. Breaks go unseen there.
    pub fn without_faint(mut self, runs: &Runs) -> Split {
        if self.training.is_empty() {
            return self;
        }
        let (scale, noise) = (Scaling::moments(runs).1, Noise::measure(runs, &self.training).raw);
        let widths: Vec<f64> = scale.iter().zip(noise).map(|(scale, noise)| (FAINT * noise).min(0.2 * scale)).collect();
        for spans in [&mut self.training, &mut self.held_out] {
            spans.retain(|span| {
                span.rows.len() < SHORTEST_REST / 2 || resting(runs, span.rows.clone(), &widths) < span.rows.len()
            });
        }
        self
    }

    /// How many intervals there are to train on.
    pub fn intervals(&self) -> usize {
        self.training.iter().map(|span| span.intervals().len()).sum()
    }
}

/// The last `length` intervals of some rows or, if the states have all but settled there, the latest in which they move.
fn last_lively(runs: &Runs, rows: Range<usize>, length: usize, scale: &[f64]) -> Range<usize> {
    let life = |part: &Range<usize>| {
        let (first, sample) = (runs.row(part.start), part.clone().step_by(length / 100 + 1));
        let change =
            |row: usize| runs.row(row).iter().zip(first).zip(scale).map(|((a, b), scale)| ((a - b) / scale).powi(2));
        sample.flat_map(change).sum::<f64>().sqrt()
    };
    let ends = (rows.start + length + 1..=rows.end).rev().step_by(length.max(rows.len() / 100).max(1));
    let parts: Vec<(f64, Range<usize>)> =
        ends.map(|end| end - length - 1..end).map(|part| (life(&part), part)).collect();
    let mean = parts.iter().map(|part| part.0).sum::<f64>() / parts.len() as f64;
    let lively = LEAST_LIFE * mean..=MOST_LIFE * mean * rows.len() as f64 / (length + 1) as f64;
    parts.into_iter().find(|part| lively.contains(&part.0)).map_or(rows.end - length - 1..rows.end, |part| part.1)
}

/// How many of some rows, from the first on, are within `widths` of where the first few are.
fn resting(runs: &Runs, rows: impl Iterator<Item = usize> + Clone, widths: &[f64]) -> usize {
    let level = |column: usize| median(rows.clone().take(3).map(|row| runs.row(row)[column]).collect());
    let levels: Vec<f64> = (0..runs.width()).map(level).collect();
    let is_near =
        |&row: &usize| runs.row(row).iter().zip(&levels).zip(widths).all(|((a, b), width)| (a - b).abs() <= *width);
    // In a long rest, noise puts the odd row outside.
    let next = rows.clone().skip(1).map(Some).chain([None]);
    rows.zip(next).take_while(|(row, next)| is_near(row) || next.as_ref().is_some_and(is_near)).count()
}

/// Of some runs, those in which a column has its least or its greatest value.
fn furthest(runs: &Runs, among: &[usize]) -> Vec<usize> {
    let mut records = vec![[(f64::MIN, usize::MAX); 2]; runs.width()];
    for &run in among {
        for row in runs.run(run).values.chunks(runs.width()) {
            for (records, &value) in records.iter_mut().zip(row) {
                for (record, reach) in records.iter_mut().zip([-value, value]) {
                    *record = if reach > record.0 { (reach, run) } else { *record };
                }
            }
        }
    }
    records.into_iter().flatten().map(|(_, run)| run).collect()
}
