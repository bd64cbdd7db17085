//! How a quantity behaves along the runs, and whether it is new.

use std::ops::Range;

use saltus_engine::{Batch, Program};
use saltus_solve::Projection;

use crate::statistics::{dot, median};
use crate::survey::MEDIAN_SIZE;
use crate::{Evidence, Form, Span};

/// Gradients are compared at this many states.
const POINTS: usize = 96;
const FEWEST_ROWS_PER_GROUP: usize = 16;

/// Rows in groups, within each of which a law has one value.
#[derive(Default)]
pub struct Sample {
    pub rows: Vec<usize>,
    pub groups: Vec<Range<usize>>,
    /// For each row, the nearest whose noise is independent.
    neighbours: Vec<usize>,
    /// For each row, the share of its span's rows whose noise is its neighbour's.
    overlaps: Vec<f64>,
}

impl Sample {
    /// About `most` rows. A group is a span, and as many rows again from the same run's `companions`.
    fn new(spans: &[Span], companions: &[Span], most: usize, memory: usize) -> Self {
        let per_group = (most / spans.len()).max(FEWEST_ROWS_PER_GROUP);
        let mut sample = Sample::default();
        for span in spans.iter().step_by((spans.len() * per_group / most).max(1)) {
            let first = sample.rows.len();
            let before = companions.iter().rfind(|other| other.run == span.run && other.rows.start < span.rows.start);
            for rows in before.into_iter().chain([span]).map(|span| &span.rows) {
                let count = per_group.min(span.rows.len()).min(rows.len());
                // The jitter keeps the rows from falling into step with an oscillation.
                let place = |k: usize| (k as f64 + (k as f64 * 0.618_034).fract()) / count as f64;
                for row in (0..count).map(|k| rows.start + (place(k) * rows.len() as f64) as usize) {
                    let is_last = row + memory >= rows.end;
                    sample.rows.push(row);
                    sample.neighbours.push(if is_last {
                        row.saturating_sub(memory).max(rows.start)
                    } else {
                        row + memory
                    });
                    sample.overlaps.push(((rows.len() + before.map_or(0, |span| span.rows.len())) as f64).recip());
                }
            }
            sample.groups.push(first..sample.rows.len());
        }
        sample
    }

    /// Takes each group's mean off, and returns the means.
    pub fn centre(&self, values: &mut [f64]) -> Vec<f64> {
        let centre = |group: &Range<usize>| {
            let own = &mut values[group.clone()];
            let origin = own[0];
            let mean = origin + own.iter().map(|value| value - origin).sum::<f64>() / own.len() as f64;
            own.iter_mut().for_each(|value| *value -= mean);
            mean
        };
        self.groups.iter().map(centre).collect()
    }

    pub fn freedom(&self) -> f64 {
        (self.rows.len() - self.groups.len()) as f64
    }
}

/// Sizes are distances from a level set, in deviations of the states.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conduct {
    /// How far it strays within a run.
    pub drift: f64,
    /// The part of that which neighbouring rows share, and so is not noise.
    pub excess: f64,
    /// The least excess that could be told from none.
    pub resolution: f64,
    /// The drift that the columns' noise would give it.
    pub noise: f64,
    /// The part of the drift that goes one way with time.
    pub trend: f64,
    /// How much it differs between runs.
    pub spread: f64,
}

pub struct Inspection {
    pub training: Conduct,
    pub held_out: Conduct,
    /// The share of its gradient that is independent of the known laws.
    pub novelty: f64,
    gradients: Vec<Vec<f64>>,
}

/// A row, with an orthonormal basis of the known laws' gradients there.
pub type Point = (usize, Vec<Vec<f64>>);

impl Inspection {
    /// A drift, larger for a quantity that is mostly a known law, as it is judged by what it adds.
    pub fn novel(&self, drift: f64) -> f64 {
        drift / (3.0 * self.novelty).min(1.0)
    }

    /// Counts the quantity as known at the inspector's points.
    pub fn add_to(&self, points: &mut [Point]) {
        points.iter_mut().zip(&self.gradients).for_each(|((_, known), gradient)| extend_basis(known, gradient));
    }
}

pub struct Inspector<'a> {
    pub evidence: &'a Evidence<'a>,
    pub training: Sample,
    held_out: Sample,
    pub points: Vec<Point>,
    /// How far the standardised states stray within a run.
    pub motion: f64,
}

/// The part of a gradient that is not along any of the orthonormal `known`.
pub fn remainder(gradient: &[f64], known: &[Vec<f64>]) -> Vec<f64> {
    let mut rest = gradient.to_vec();
    for direction in known {
        let along = dot(&rest, direction);
        rest.iter_mut().zip(direction).for_each(|(rest, direction)| *rest -= along * direction);
    }
    rest
}

/// Adds a gradient's own direction to the known ones. It is zero if the gradient has none.
pub fn extend_basis(known: &mut Vec<Vec<f64>>, gradient: &[f64]) {
    let rest = remainder(&remainder(gradient, known), known);
    let length = dot(&rest, &rest).sqrt();
    let factor = if length > 1e-9 * dot(gradient, gradient).sqrt() { length.recip() } else { 0.0 };
    known.push(rest.iter().map(|rest| if factor > 0.0 { rest * factor } else { 0.0 }).collect());
}

pub struct Gauge<'a> {
    evidence: &'a Evidence<'a>,
    batch: Batch<f64>,
    outputs: usize,
}

impl<'a> Gauge<'a> {
    /// Gives a law's value, and then its gradient in the standardised states.
    pub fn new(evidence: &'a Evidence<'a>, form: &Form, weights: &[f64]) -> Self {
        Self::of(evidence, form, weights, 2)
    }

    pub fn values(evidence: &'a Evidence<'a>, form: &Form, weights: &[f64]) -> Self {
        Self::of(evidence, form, weights, 1)
    }

    fn of(evidence: &'a Evidence<'a>, form: &Form, weights: &[f64], parts: usize) -> Self {
        let design = evidence.design.with_law(form);
        let system = design.system().expect("the formulas have been checked");
        let function = system.function(&[system.state_shape()], Projection::None, |bound, state| {
            [bound.invariants(state[0]), bound.jacobian(state[0])][..parts].to_vec()
        });
        let program = Program::new(function, 1);
        let mut batch = Batch::new(&program, 256);
        batch.share(weights);
        Gauge { evidence, batch, outputs: program.lane_output_size() }
    }

    pub fn read(&mut self, rows: impl Iterator<Item = usize>) -> Vec<f64> {
        let Evidence { runs, design, .. } = self.evidence;
        let states: Vec<f64> = rows.flat_map(|row| design.scaling.standardise(runs.row(row))).collect();
        let mut readings = vec![0.0; states.len() / runs.width() * self.outputs];
        self.batch.run(&states, &mut readings, &mut []);
        readings
    }
}

impl<'a> Inspector<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Self {
        let (width, memory) = (evidence.runs.width(), evidence.noise.memory);
        let most = if evidence.is_noisy() {
            (1_000_000 / width).clamp(8000, 16_000)
        } else {
            4000.max(40 * width).min(10_000)
        };
        let spans = evidence.inner(&evidence.split.training);
        let training = Sample::new(&spans, &[], most, memory);
        let held_out = Sample::new(&evidence.inner(evidence.split.judged()), &spans, most, memory);
        let spacing = training.rows.len().div_ceil(POINTS);
        let points = training.rows.iter().step_by(spacing).map(|&row| (row, Vec::new())).collect();
        let square = |state: usize| {
            let mut values: Vec<f64> = training.rows.iter().map(|&row| evidence.runs.row(row)[state]).collect();
            training.centre(&mut values);
            dot(&values, &values) / training.freedom() / evidence.design.scaling.scale[state].powi(2)
        };
        let moving = evidence.design.moving();
        let motion = (moving.iter().map(|&state| square(state)).sum::<f64>() / moving.len() as f64).sqrt();
        Inspector { evidence, training, held_out, points, motion }
    }

    /// The typical share of some gradients, one at each point, that is independent of the known laws.
    pub fn novelty<'g>(&self, gradients: impl Iterator<Item = &'g [f64]>) -> f64 {
        let share = |(gradient, (_, known)): (&[f64], &Point)| {
            let rest = remainder(gradient, known);
            (dot(&rest, &rest) / dot(gradient, gradient)).sqrt().max(0.0)
        };
        median(gradients.zip(&self.points).map(share).collect())
    }

    pub fn inspect(&self, form: &Form, weights: &[f64]) -> Inspection {
        let mut gauge = Gauge::new(self.evidence, form, weights);
        let readings = gauge.read(self.points.iter().map(|&(row, _)| row));
        let gradients: Vec<Vec<f64>> =
            readings.chunks(self.evidence.runs.width() + 1).map(|r| r[1..].to_vec()).collect();
        let [training, held_out] = [&self.training, &self.held_out].map(|sample| self.conduct(&mut gauge, sample));
        Inspection { training, held_out, novelty: self.novelty(gradients.iter().map(Vec::as_slice)), gradients }
    }

    fn conduct(&self, gauge: &mut Gauge<'_>, sample: &Sample) -> Conduct {
        let (size, shares) = (self.evidence.runs.width() + 1, self.evidence.noise_shares());
        let [now, later] = [&sample.rows, &sample.neighbours].map(|rows| gauge.read(rows.iter().copied()));
        let [mut changes, mut later] = [&now, &later].map(|all| all.iter().step_by(size).copied().collect::<Vec<_>>());
        let (mut levels, count) = (sample.centre(&mut changes), sample.rows.len() as f64);
        sample.centre(&mut later);
        let slopes: Vec<f64> = now.chunks(size).map(|reading| dot(&reading[1..], &reading[1..])).collect();
        let noise = now.chunks(size).flat_map(|r| r[1..].iter().zip(&shares)).map(|(g, share)| (g * share).powi(2));
        let slope = slopes.iter().sum::<f64>() / count;
        let distance = |sum: f64| (sum.abs() / sample.freedom() / slope).sqrt();

        // Near a singularity the gradient is huge, and makes any change look small. The typical row does not.
        let typical = median(changes.iter().zip(&slopes).map(|(c, slope)| (c * c / slope).sqrt().max(0.0)).collect());
        let mean_drift = distance(dot(&changes, &changes));
        let stretch = (typical / MEDIAN_SIZE / mean_drift / 2.0).max(1.0);

        let mean = levels.iter().sum::<f64>() / levels.len() as f64;
        levels.iter_mut().for_each(|level| *level -= mean);
        let mut times: Vec<f64> = sample.rows.iter().map(|&row| self.evidence.runs.times()[row]).collect();
        sample.centre(&mut times);
        // A decay goes one way in all runs, or towards the middle from both sides.
        let own_level = sample.groups.iter().zip(&levels).flat_map(|(group, level)| group.clone().map(move |_| level));
        let inwards: Vec<f64> = times.iter().zip(own_level).map(|(time, level)| time * level).collect();
        let trend = [times, inwards].map(|course| distance(dot(&course, &changes).powi(2) / dot(&course, &course)));
        // The two means share some noise, which makes the products too small.
        let products = changes.iter().zip(&later).zip(&sample.overlaps).map(|((a, b), overlap)| a * (b + a * overlap));
        let products: Vec<f64> = products.collect();
        let chance =
            (dot(&products, &products) * self.evidence.noise.memory as f64).sqrt().min(dot(&changes, &changes) / 16.0);
        Conduct {
            drift: stretch * mean_drift,
            excess: stretch * distance(products.iter().sum()),
            resolution: distance(4.0 * chance),
            noise: (noise.sum::<f64>() / count / slope).sqrt(),
            trend: stretch * trend[0].max(trend[1]),
            spread: (dot(&levels, &levels) / levels.len() as f64 / slope).sqrt(),
        }
    }
}
