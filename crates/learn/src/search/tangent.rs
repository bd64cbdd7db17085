//! A flow linearised about a path: how the path answers to a push.
//!
//! Pushes are carried on by the trapezoid rule, and are themselves integrated to a higher order. So Newton's method
//! settles on a path of that higher order, which is defect correction (Stetter, 1978).

use super::sample::{Mesh, Sample};

pub struct Tangent<'a> {
    mesh: &'a Mesh,
    states: usize,
    /// For the interval before each node, the matrix that carries a change across it, and the one that a push meets.
    matrices: Vec<f64>,
}

/// Replaces `[a b]` by `[1 a⁻¹b]`. Here `a` is near the identity, and needs no pivots.
fn eliminate(rows: &mut [f64], count: usize) {
    let length = rows.len() / count;
    for pivot in 0..count {
        let factor = rows[pivot * length + pivot].recip();
        rows[pivot * length..][..length].iter_mut().for_each(|value| *value *= factor);
        for row in (0..count).filter(|&row| row != pivot) {
            let factor = rows[row * length + pivot];
            (pivot..length).for_each(|k| rows[row * length + k] -= factor * rows[pivot * length + k]);
        }
    }
}

impl<'a> Tangent<'a> {
    /// `slopes` are as [`Slopes::at`](super::flow::Slopes::at) gives them.
    pub fn new(mesh: &'a Mesh, states: usize, slopes: &[f64]) -> Self {
        let size = slopes.len() / mesh.intervals.len() / states;
        let (mut matrices, mut rows) =
            (Vec::with_capacity(2 * states * states * mesh.intervals.len()), vec![0.0; 3 * states * states]);
        for (node, (span, ..)) in mesh.intervals.iter().enumerate() {
            for (i, row) in rows.chunks_mut(3 * states).enumerate() {
                let [before, now] = [node.saturating_sub(1), node].map(|at| &slopes[(at * states + i) * size + 1..]);
                for j in 0..states {
                    let one = f64::from(i == j);
                    (row[j], row[states + j], row[2 * states + j]) =
                        (one - 0.5 * span * now[j], one + 0.5 * span * before[j], one);
                }
            }
            eliminate(&mut rows, states);
            rows.chunks(3 * states).for_each(|row| matrices.extend(&row[states..]));
        }
        Tangent { mesh, states, matrices }
    }

    /// Turns pushes into answers. Each node has a row of `columns` for each state. At a window's first node, that is
    /// the change of its start, and elsewhere the integral of the push over the interval before it.
    pub fn answer(&self, pushes: &mut [f64], columns: usize) {
        let (states, size) = (self.states, self.states * columns);
        let mut next = vec![0.0; size];
        for node in self.mesh.windows.iter().flat_map(|window| window.start + 1..window.end) {
            let both = &mut pushes[(node - 1) * size..][..2 * size];
            let matrix = self.matrices[2 * states * states * node..].chunks(2 * states);
            next.fill(0.0);
            for (sums, weights) in next.chunks_exact_mut(columns).zip(matrix) {
                for (&weight, row) in
                    weights.iter().zip(both.chunks_exact(columns)).filter(|(weight, _)| **weight != 0.0)
                {
                    sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value);
                }
            }
            both[size..].copy_from_slice(&next);
        }
    }

    /// The answers, in the layout of `slopes`: to the path's own defect, to a change of each start by its `scale`, and
    /// to each further slope.
    pub fn answers(&self, sample: &Sample, path: &[f64], slopes: &[f64], scale: &[f64]) -> Vec<f64> {
        let (states, size) = (self.states, slopes.len() / sample.len());
        let (mut pushes, columns) = (self.mesh.integrate(size, |node| &slopes[node * size..]), size / states);
        for window in &self.mesh.windows {
            for node in window.clone() {
                for (k, (row, &state)) in pushes[node * size..].chunks_mut(columns).zip(&sample.moving).enumerate() {
                    row[1..=states].fill(0.0);
                    match node == window.start {
                        true => row[1 + k] = scale[k],
                        false => row[0] -= path[node * sample.width + state] - path[(node - 1) * sample.width + state],
                    }
                }
            }
        }
        self.answer(&mut pushes, columns);
        pushes
    }
}
