//! Where the network of a law starts.
//!
//! From random weights it settles on whatever merely moves slowly. But among sums of fixed features, the one that the
//! data conserves best is an eigenvector, with no such local minima. The features are quadratics, or a random layer.

use faer::linalg::solvers::Solve;
use faer::{Col, ColRef, Mat, Side};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::inspection::{Gauge, extend_basis};
use super::{Finding, Quadratic};
use crate::{Evidence, Form, Layers, Random, Span};

/// Pairs are as many as make about this many numbers of samples.
const POOL_NUMBERS: usize = 4_000_000;
const SOLVED_PAIRS: usize = 8000;
/// Gradients are compared in about this many numbers.
const GRADIENT_NUMBERS: usize = 3200;
/// The least variance that a direction counts as having, of an average of one.
const LEAST_MOTION: f64 = 1e-4;
const RANDOM_UNITS: usize = 384;
/// Units that are nearly linear make smooth sums, as laws are.
const GAIN: f64 = 0.5;

/// Two rows of one span, and how far the states move between them, up to one deviation.
pub struct RowPair {
    pub first: usize,
    pub second: usize,
    pub motion: f64,
    /// An orthonormal basis of the known laws' gradients at the first row, in the metric.
    pub known: Vec<Vec<f64>>,
}

pub struct Comparisons<'a> {
    evidence: &'a Evidence<'a>,
    pub pairs: Vec<RowPair>,
    /// The root of the covariance of the states' changes. A gradient times this is how much the quantity would change
    /// by chance.
    pub metric: Mat<f64>,
}

impl<'a> Comparisons<'a> {
    /// The rows of a pair are at any distance, from near to far.
    pub fn new(evidence: &'a Evidence<'a>, known: &[Finding], random: &mut Random) -> Self {
        let (spans, width) = (evidence.inner(&evidence.split.training), evidence.runs.width());
        let steps = Span::windows(&spans, 2, 100_000, 2);
        let nearest = (evidence.stride * if evidence.is_noisy() { 0.5 } else { 0.1 }).max(1.0);
        let pair = |_| {
            let first = steps[random.random_range(0..steps.len())].rows.start;
            let span = &spans[spans.partition_point(|span| span.rows.end <= first + 1)].rows;
            let lag = (nearest * (span.len() as f64 / nearest).max(1.0).powf(random.random())) as usize;
            let is_late = first - span.start >= span.end - first;
            let second =
                if is_late { first.saturating_sub(lag).max(span.start) } else { (first + lag).min(span.end - 1) };
            RowPair {
                first,
                second,
                motion: (first.abs_diff(second) as f64 / evidence.stride).min(1.0),
                known: Vec::new(),
            }
        };
        let mut pairs: Vec<RowPair> =
            (0..(POOL_NUMBERS / width / (4 + known.len())).clamp(2000, 40_000)).map(pair).collect();
        let metric = metric(evidence, &pairs);
        for law in known {
            let readings = Gauge::new(evidence, &law.form, &law.weights).read(pairs.iter().map(|pair| pair.first));
            for (pair, reading) in pairs.iter_mut().zip(readings.chunks(width + 1)) {
                let measured: Vec<f64> = (&metric * ColRef::from_slice(&reading[1..])).iter().copied().collect();
                extend_basis(&mut pair.known, &measured);
            }
        }
        Comparisons { evidence, pairs, metric }
    }

    fn points(&self) -> &[RowPair] {
        &self.pairs[..GRADIENT_NUMBERS / self.evidence.runs.width() + 1]
    }

    /// Puts features' gradients, at one point after another, in the metric and out of the known directions.
    fn novel(&self, mut gradients: Mat<f64>) -> Mat<f64> {
        let width = self.evidence.runs.width();
        for (index, pair) in self.points().iter().enumerate() {
            let mut block = &self.metric * gradients.subrows(index * width, width);
            for direction in pair.known.iter().map(|direction| ColRef::from_slice(direction)) {
                block -= direction * (direction.transpose() * &block);
            }
            gradients.subrows_mut(index * width, width).copy_from(block);
        }
        gradients
    }

    pub fn best_quadratic(&self) -> Quadratic {
        let Evidence { runs, design, .. } = self.evidence;
        let (moving, width) = (design.moving(), runs.width());
        let state = |row: usize| -> Vec<f64> {
            moving.iter().map(|&k| (runs.row(row)[k] - design.scaling.mean[k]) / design.scaling.scale[k]).collect()
        };
        let terms = super::quadratic::Terms::new(moving.len());
        let ends: Vec<_> =
            self.pairs.iter().take(SOLVED_PAIRS).map(|pair| [pair.first, pair.second].map(state)).collect();
        let gaps = Mat::from_fn(ends.len(), terms.len(), |k, term| {
            terms.value(term, &ends[k][1]) - terms.value(term, &ends[k][0])
        });
        let gradients = self.novel(Mat::from_fn(self.points().len() * width, terms.len(), |row, term| {
            moving.binary_search(&(row % width)).map_or(0.0, |state| terms.slope(term, &ends[row / width][0], state))
        }));
        let [linear, any] = [moving.len(), terms.len()].map(|size| self.steadiest(&gaps, &gradients, size, 1e-13));
        // A linear form is preferred unless a quadratic one drifts half as much.
        terms.form(if 4.0 * linear.0 >= any.0 { &linear.1 } else { &any.1 })
    }

    /// One random layer, and the weights with which its sum is conserved best.
    pub fn best_layer(&self, random: &mut Random) -> (Layers, Vec<f64>) {
        let (layers, width) = (Layers::dense(vec![RANDOM_UNITS]), self.evidence.runs.width());
        let form = Form::Network { count: RANDOM_UNITS, quadratic: None, layers: Some(layers.clone()) };
        let design = self.evidence.design.with_law(&form);
        let inputs = design.networks()[0].inputs();
        let spread = GAIN / (inputs as f64).sqrt();
        let mut weights: Vec<f64> =
            (0..inputs * RANDOM_UNITS).map(|_| spread * random.sample::<f64, _>(StandardNormal)).collect();
        weights.extend((0..RANDOM_UNITS).map(|_| random.random_range(-1.0..1.0)));
        // With the identity for its last layer, the network shows its units.
        let identity = (0..(RANDOM_UNITS + 1) * RANDOM_UNITS).map(|at| f64::from(at % (RANDOM_UNITS + 1) == 0));
        let showing: Vec<f64> = weights.iter().copied().chain(identity).collect();
        let (mut values, pairs) = (Gauge::values(self.evidence, &form, &showing), self.pairs.iter().take(SOLVED_PAIRS));
        let [first, second] =
            [values.read(pairs.clone().map(|pair| pair.first)), values.read(pairs.map(|pair| pair.second))];
        let at = |pair: usize, unit: usize| pair * RANDOM_UNITS + unit;
        let gaps =
            Mat::from_fn(first.len() / RANDOM_UNITS, RANDOM_UNITS, |k, unit| second[at(k, unit)] - first[at(k, unit)]);
        let readings = Gauge::new(self.evidence, &form, &showing).read(self.points().iter().map(|pair| pair.first));
        let gradients = self.novel(Mat::from_fn(self.points().len() * width, RANDOM_UNITS, |row, unit| {
            readings[(row / width * (width + 1) + 1) * RANDOM_UNITS + unit * width + row % width]
        }));
        weights.extend(self.steadiest(&gaps, &gradients, RANDOM_UNITS, 1e-11).1.iter().chain(&[0.0]));
        (layers, weights)
    }

    /// The largest ratio of steepness to drift among the first `size` features, and the coefficients that reach it
    /// with a gradient of length one.
    fn steadiest(&self, gaps: &Mat<f64>, gradients: &Mat<f64>, size: usize, ridge: f64) -> (f64, Col<f64>) {
        const ITERATIONS: usize = 100;
        let [mut drift, steepness] =
            [gaps, gradients].map(|all| all.subcols(0, size).transpose() * all.subcols(0, size));
        let ridge = ridge * gaps.squared_norm_l2() + f64::MIN_POSITIVE.sqrt();
        (0..size).for_each(|feature| drift[(feature, feature)] += ridge);
        let ratio = drift.partial_piv_lu().solve(&steepness);
        // Power iteration. Where it is slow the leading sums are equally good, and any mixture of them will do.
        let mut sum = Col::from_fn(size, |feature| (1.0 + feature as f64).sin());
        for _ in 0..ITERATIONS {
            let next = &ratio * &sum;
            if next.norm_l2().is_normal() {
                sum = &next / next.norm_l2();
            }
        }
        let steep = sum.transpose() * &steepness * &sum;
        let length = (steep / self.points().len() as f64).sqrt().max(1e-12);
        let coefficients =
            Col::from_fn(gaps.ncols(), |feature| if feature < size { sum[feature] / length } else { 0.0 });
        (steep / (sum.transpose() * drift * &sum), coefficients)
    }
}

fn metric(Evidence { runs, design, .. }: &Evidence<'_>, pairs: &[RowPair]) -> Mat<f64> {
    let change = |k: usize, state: usize| {
        let change = (runs.row(pairs[k].second)[state] - runs.row(pairs[k].first)[state]) / design.scaling.scale[state];
        if design.still.contains(&state) { 0.0 } else { change }
    };
    let (changes, width) = (Mat::from_fn(pairs.len(), runs.width(), change), runs.width());
    let covariance = changes.transpose() * &changes * (width as f64 / changes.squared_norm_l2());
    match covariance.self_adjoint_eigen(Side::Lower) {
        // On a grid, the fine detail that hardly moves is what an energy consists of.
        Ok(eigen) if design.grid.is_none() => {
            let root = |k: usize| (eigen.S()[k].max(0.0) + LEAST_MOTION).sqrt();
            Mat::from_fn(width, width, |i, k| eigen.U()[(i, k)] * root(k)) * eigen.U().transpose()
        }
        _ => Mat::identity(width, width),
    }
}
