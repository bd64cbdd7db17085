//! The rows that a search sees, with enough nodes between them to integrate on, and their windows.

use std::ops::Range;

use super::weights::OUTLYING;
use crate::{Evidence, Smoother, Span, quadrature};

/// Rates are integrated, and states interpolated, by the polynomial through this many nodes.
const STENCIL: usize = 6;
/// The work of a search grows with its nodes times its states.
const MOST_CELLS: usize = 3200;
/// Where there are more, they come from at least this many places.
const FEWEST_PARTS: usize = 10;
/// Nodes for each deviation that the states move by: those that the stencil needs, and those beyond which rows are pooled.
const NODES_PER_DEVIATION: [f64; 2] = [4.0, 24.0];
const MOST_DIVISIONS: f64 = 8.0;

pub struct Sample {
    /// The states that move.
    pub moving: Vec<usize>,
    /// For each node, the whole smoothed state and then the time.
    pub nodes: Vec<f64>,
    pub width: usize,
    /// For each node, the measurement of each moving state, or not a number.
    pub measured: Vec<f64>,
    /// Each is the nodes of one span. Where a held input steps, two nodes have one time.
    spans: Vec<Range<usize>>,
    /// Each row that is a node by itself, with that node.
    pub rows: Vec<(usize, usize)>,
    /// The nodes in which the states move by a deviation.
    pub stride: f64,
}

/// Windows, each of which has a start of its own.
pub struct Mesh {
    pub windows: Vec<Range<usize>>,
    /// For the interval before each node: its length, its stencil's nodes, and their weights.
    pub intervals: Vec<(f64, Range<usize>, [f64; STENCIL])>,
}

impl Sample {
    pub fn new(evidence: &Evidence<'_>) -> Self {
        let (moving, spans) = (evidence.design.moving(), evidence.split.joined());
        let (rows, most) = (spans.iter().map(|span| span.rows.len()).sum::<usize>(), MOST_CELLS / moving.len());
        let is_poolable = evidence.held.is_empty();
        let pool = ((evidence.stride / NODES_PER_DEVIATION[1]) as usize).min(rows / most + 1);
        let pool = if is_poolable { pool.clamp(1, Span::coarsest(&spans)) } else { 1 };
        let room = (most as f64 * pool as f64 * (evidence.stride / NODES_PER_DEVIATION[0]).min(1.0)) as usize;
        let spans =
            if rows > room { Span::windows(&spans, (room / FEWEST_PARTS).max(STENCIL), usize::MAX, 1) } else { spans };
        let spans = Span::thinned(spans, room.max(STENCIL));
        let mut smooth =
            evidence.runs.excerpt(spans.iter().map(|span| evidence.runs.part(span.run, span.rows.clone())));
        let raw = evidence.raw_states();
        if evidence.is_noisy() && !raw.is_empty() {
            Smoother::denoise(&mut smooth, &raw);
        }
        let (width, stride) = (evidence.runs.width() + 1, (evidence.stride / pool as f64).max(NODES_PER_DEVIATION[0]));
        let mut sample = Sample { moving, nodes: vec![], width, measured: vec![], spans: vec![], rows: vec![], stride };
        for (span, run) in spans.iter().zip(smooth.iter()) {
            let first = sample.len();
            let (times, rows, measured) = sample.pooled(evidence, span, run.values, pool);
            let nodes = sample.add(evidence, &times, &rows, &measured, pool as f64 * evidence.split.step);
            sample.rows.extend(span.rows.clone().zip(nodes).filter(|_| pool == 1));
            sample.spans.push(first..sample.len());
        }
        sample
    }

    /// The times, smoothed rows and measurements of each `pool` rows. Without noise, the first stands for them.
    fn pooled(
        &self,
        evidence: &Evidence<'_>,
        span: &Span,
        smooth: &[f64],
        pool: usize,
    ) -> (Vec<f64>, Vec<f64>, Vec<f64>) {
        let (runs, count) =
            (evidence.unsmoothed.as_deref().unwrap_or(evidence.runs), if evidence.is_noisy() { pool } else { 1 });
        let (mut times, mut rows, mut measured) = (Vec::new(), Vec::new(), Vec::new());
        for first in (span.rows.start..(span.rows.end + 1).saturating_sub(count)).step_by(pool) {
            let mean = |value: &dyn Fn(usize) -> f64| (first..first + count).map(value).sum::<f64>() / count as f64;
            times.push(mean(&|row| runs.times()[row]));
            // A smoother that suits most of a run flattens what is sudden in it.
            let near = |row: usize, k: usize| {
                let (own, reach) = (evidence.runs.row(row)[k], OUTLYING * evidence.noise.deviation[k]);
                smooth[(row - span.rows.start) * runs.width() + k].clamp(own - reach, own + reach)
            };
            rows.extend((0..runs.width()).map(|k| mean(&|row| near(row, k))));
            let is_hidden = (first..first + count).any(|row| evidence.split.hides(row));
            measured.extend(self.moving.iter().map(|state| match is_hidden || evidence.estimated.contains(state) {
                true => f64::NAN,
                false => mean(&|row| runs.row(row)[*state]),
            }));
        }
        (times, rows, measured)
    }

    /// Gives each row's node.
    fn add(&mut self, evidence: &Evidence<'_>, times: &[f64], rows: &[f64], measured: &[f64], step: f64) -> Vec<usize> {
        let mut nodes = Vec::new();
        let (width, count, scale) = (self.width - 1, self.moving.len(), &evidence.design.scaling.scale);
        // Smoothing and interpolation must not take a state across zero, where its logarithm ends.
        let kept = |state: usize, value: f64| {
            let least = evidence.ranges[state][0];
            if least > 0.0 { value.max(0.5 * least) } else { value }
        };
        for (row, now) in rows.chunks(width).enumerate() {
            nodes.push(self.len());
            self.nodes.extend(now.iter().enumerate().map(|(state, &value)| kept(state, value)).chain([times[row]]));
            self.measured.extend(&measured[row * count..][..count]);
            let Some(next) = rows.get((row + 1) * width..(row + 2) * width) else { break };
            let moved = |&k: &usize| ((next[k] - now[k]).abs() - OUTLYING * evidence.noise.deviation[k]) / scale[k];
            let span = times[row + 1] - times[row];
            let path =
                self.moving.iter().map(moved).fold(span / step.max(evidence.split.step * evidence.stride), f64::max);
            let parts = (path * NODES_PER_DEVIATION[0]).ceil().clamp(1.0, MOST_DIVISIONS) as usize;
            let steps = evidence.held.iter().any(|&input| next[input] != now[input]);
            let around = quadrature::around(row, STENCIL, 0..times.len());
            for share in (1..parts + usize::from(steps)).map(|part| part as f64 / parts as f64) {
                let weight = |node: usize| quadrature::lagrange(times, around.clone(), node, row, share);
                let value = |k: usize| match k {
                    _ if self.moving.contains(&k) => {
                        kept(k, around.clone().map(|node| weight(node) * rows[node * width + k]).sum())
                    }
                    _ if evidence.held.contains(&k) => now[k],
                    _ => now[k] + share * (next[k] - now[k]),
                };
                let time = if share == 1.0 { times[row + 1] } else { times[row] + share * span };
                self.nodes.extend((0..width).map(value).chain([time]));
                self.measured.extend(std::iter::repeat_n(f64::NAN, count));
            }
        }
        nodes
    }

    pub fn len(&self) -> usize {
        self.nodes.len() / self.width
    }

    pub fn longest(&self) -> usize {
        self.spans.iter().map(Range::len).max().unwrap_or(0)
    }

    /// The moving states of some nodes.
    pub fn states<'a>(&'a self, nodes: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
        nodes.chunks(self.width).flat_map(|node| self.moving.iter().map(|&state| node[state]))
    }

    /// With windows of up to `length` nodes.
    pub fn mesh(&self, length: usize) -> Mesh {
        let times: Vec<f64> = self.nodes.chunks(self.width).map(|node| node[self.width - 1]).collect();
        let spans: Vec<Span> = self.spans.iter().map(|rows| Span { run: 0, rows: rows.clone() }).collect();
        let windows: Vec<_> = Span::parts(&spans, length, usize::MAX).into_iter().map(|span| span.rows).collect();
        let mut intervals = Vec::new();
        for smooth in windows.iter().flat_map(|window| times[window.clone()].chunk_by(|a, b| a < b)) {
            let first = intervals.len();
            intervals.push((0.0, 0..0, [0.0; STENCIL]));
            for interval in 0..smooth.len() - 1 {
                let (around, mut weights) = (quadrature::around(interval, STENCIL, 0..smooth.len()), [0.0; STENCIL]);
                for (weight, node) in weights.iter_mut().zip(around.clone()) {
                    *weight = quadrature::weight(smooth, around.clone(), node, interval);
                }
                intervals.push((
                    smooth[interval + 1] - smooth[interval],
                    first + around.start..first + around.end,
                    weights,
                ));
            }
        }
        Mesh { windows, intervals }
    }
}

impl Mesh {
    /// The integrals over the interval before each node, of `size` rates at each.
    pub fn integrate<'r>(&self, size: usize, rates: impl Fn(usize) -> &'r [f64]) -> Vec<f64> {
        let mut integrals = vec![0.0; self.intervals.len() * size];
        for ((_, nodes, weights), sums) in self.intervals.iter().zip(integrals.chunks_mut(size)) {
            for (node, weight) in nodes.clone().zip(weights) {
                sums.iter_mut().zip(rates(node)).for_each(|(sum, rate)| *sum += weight * rate);
            }
        }
        integrals
    }
}
