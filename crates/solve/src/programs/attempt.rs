//! One attempted step, with its verdict and with each guard as a polynomial.
//!
//! It takes the step's size, whether that is negligible, the slope and the absolute tolerances; and with a probe, that
//! tangent and its tolerances. It gives three numbers, then the end, its slope and the next tolerances, the probe's two
//! rows, each guard's coefficients, error and rounding, and last the dense output.

use saltus_graph::{Axis, Shape, Var, forward};

use super::At;
use crate::step::Step;
use crate::switches::is_finite;
use crate::{Method, Stepping, dense, roots};

pub const ACCEPTED: usize = 0;
/// The factor for the next step's size.
pub const GROWTH: usize = 1;
/// The square of the step times the flow's largest eigenvalue, roughly.
pub const STIFFNESS: usize = 2;
pub const END: usize = 3;

/// An automatic `atol` is `rtol` times this share of the largest size that the state has had.
pub const PEAK_SHARE: f64 = 1e-3;

const SAFETY: f64 = 0.9;
const LEAST_GROWTH: f64 = 0.2;
const MOST_GROWTH: f64 = 10.0;
/// The probe is there to catch instability, not to set the step, so its tolerance is this much wider.
const PROBE_SLACK: f64 = 10.0;

/// The mean square of a row in units of the tolerance.
fn norm<'g>(row: Var<'g>, tolerance: Var<'g>) -> Var<'g> {
    row.select(row / tolerance, row.graph().number(0.0)).powf(2.0).mean()
}

fn squared_error<'g>(errors: &[Var<'g>], tolerance: Var<'g>) -> Var<'g> {
    match errors.iter().map(|&error| norm(error, tolerance)).collect::<Vec<_>>()[..] {
        [fine, coarse] => fine.select(fine * (fine / (fine + 0.01 * coarse)), fine),
        ref norms => norms[0],
    }
}

impl<'g> At<'_, 'g> {
    pub(super) fn attempt(&self, inputs: &[Var<'g>], wants_dense: bool) -> Vec<Var<'g>> {
        let (&[size, negligible, slope, atol], probe) = inputs.split_first_chunk().expect("these inputs come first");
        // The probe follows the first stage too, so that is not carried over from the step before.
        let step = self.step(if probe.is_empty() { slope } else { self.hybrid.flow(self.t, self.u) }, size);
        let dense = if wants_dense { step.dense.clone() } else { vec![step.increment] };
        let finite = is_finite((step.end.abs() + dense[dense.len() - 1].abs()).sum(Axis::Cols));
        let mut outputs = vec![finite, self.number(1.0), self.number(0.0), step.end, step.end_slope, atol];
        if let Stepping::Adaptive { rtol, atol: given, .. } = self.problem.settings.stepping {
            // A state at rest at zero has no scale to measure its error by, and can only leave in a negligible step.
            let excused = (self.u.abs() + slope.abs()).select(self.number(0.0), negligible);
            let tolerance = excused.select(
                self.number(f64::INFINITY),
                atol + rtol * self.u.abs().max(step.end.abs()) + self.noise(&step, size),
            );
            let mut error = squared_error(&step.errors, tolerance);
            if let &[tangent, tangent_atol] = probe {
                let (probe_error, rows) =
                    self.probe([&[step.end], &step.errors[..]].concat(), tangent, tangent_atol, rtol);
                error = error.max(negligible.select(self.number(0.0), probe_error));
                outputs.extend(rows);
            }
            // The exponent is 1 / (2 order), rounded to one that square roots can reach.
            let ideal = SAFETY * error.powf(-(16.0 / f64::from(self.scheme.method.order())).round() / 32.0);
            let usable = finite * self.number(LEAST_GROWTH).less(ideal);
            outputs[ACCEPTED] = finite * error.less(self.number(1.0));
            outputs[GROWTH] = usable.select(ideal.min(self.number(MOST_GROWTH)), self.number(LEAST_GROWTH));
            outputs[STIFFNESS] = norm(step.stiffness[0], tolerance) / norm(step.stiffness[1], tolerance);
            if given.is_none() {
                outputs[END + 2] = atol.max(step.end.abs() * (rtol * PEAK_SHARE));
            }
        }
        outputs.extend(self.guard_polynomials(&dense, size));
        [outputs, dense].concat()
    }

    /// What the rounding of the flow adds to a step. Just past a switch, and while a guard is held, a rate is the
    /// difference of nearly equal terms, and a state that is still near zero cannot be held to less than that.
    fn noise(&self, step: &Step<'g>, size: Var<'g>) -> Var<'g> {
        let is_switched = !self.problem.switches.jumps.is_empty() || !self.hybrid.held.is_empty();
        if !is_switched || self.scheme.method == Method::Rodas4 {
            return self.number(0.0);
        }
        // The second pass takes it from a velocity on to its position.
        let flow = self.hybrid.free_flow(self.t + size, step.end);
        let direct = size * saltus_graph::rounding(flow, &[(step.end, self.number(0.0))]);
        size * self.rounding(flow, &[(step.end, direct)])
    }

    /// Carries one tangent through the step. Where the state stands still, only its error keeps the step stable.
    fn probe(
        &self,
        end_and_errors: Vec<Var<'g>>,
        tangent: Var<'g>,
        atol: Var<'g>,
        rtol: f64,
    ) -> (Var<'g>, [Var<'g>; 2]) {
        let parameters = self.hybrid.bound.weights[..self.problem.parameters].iter().enumerate();
        let nudge = |(k, &p): (usize, &Var<'g>)| (p, p.select(p, self.number(1.0)) * (2.0 + (k as f64).cos()));
        let seeds: Vec<_> = parameters.map(nudge).chain([(self.u, tangent)]).collect();
        let moved = forward(&end_and_errors, &seeds);
        // The tangent of a state at rest is rounding, and is measured against the state's own size.
        let floor = self.u.abs() * (rtol * PEAK_SHARE * PEAK_SHARE);
        let error = squared_error(&moved[1..], PROBE_SLACK * (atol + floor + rtol * tangent.abs().max(moved[0].abs())));
        // A tangent that does not exist must not stop the solution.
        let exists = is_finite(error + moved[0].abs().sum(Axis::Cols));
        let next = exists.select(moved[0], tangent);
        (exists.select(error, self.number(0.0)), [next, atol.max(next.abs() * (rtol * PEAK_SHARE))])
    }

    fn guard_polynomials(&self, dense: &[Var<'g>], size: Var<'g>) -> Vec<Var<'g>> {
        if self.problem.guards == 0 {
            return Vec::new();
        }
        let (graph, terms) = (self.t.graph(), self.problem.guard_terms());
        let point = |x: f64| {
            (self.t + size * x, self.u + dense::increment(|row| dense[row], dense.len(), self.scheme.substeps, x))
        };
        let values: Vec<Vec<Var<'g>>> =
            roots::nodes(terms).map(point).map(|(t, u)| self.hybrid.watched(t, u)).collect();

        let to_bernstein = graph.constant(Shape::new(terms, terms), &roots::bernstein_from_nodes(terms));
        let to_tail = graph.constant(Shape::new(terms, 2), &roots::tail_from_nodes(terms));
        let polynomial = |guard: usize| {
            let first = values[0][guard];
            let changes = Var::concat(Axis::Cols, &values.iter().map(|node| node[guard]).collect::<Vec<_>>()) - first;
            [changes.dot(to_bernstein) + first, changes.dot(to_tail).abs().sum(Axis::Cols), self.rounding(first, &[])]
        };
        (0..self.problem.guards).flat_map(polynomial).collect()
    }
}
