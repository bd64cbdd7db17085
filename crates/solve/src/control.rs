//! One attempted step with its verdict, as a program. A lane whose step fails keeps its state.

use saltus_engine::Program;
use saltus_graph::{Axis, Shape, Var};

use crate::step::Step;
use crate::{Settings, Stepping, System};

/// The first three inputs are also the first three outputs, and are carried from step to step.
pub const STATE: usize = 0;
pub const SLOPE: usize = 1;
pub const ATOL: usize = 2;

pub const TIME: usize = 3;
pub const SIZE: usize = 4;
/// One if the step is too short to matter. A state at rest at zero has no scale to measure its error by, and can only
/// leave zero in such a step.
pub const NEGLIGIBLE: usize = 5;

pub const ACCEPTED: usize = 3;
/// The factor for the next step's size.
pub const GROWTH: usize = 4;
pub const FIRST_DENSE: usize = 5;

/// An automatic `atol` is `rtol` times this share of the largest size that the state has had.
pub const PEAK_SHARE: f64 = 1e-3;

const SAFETY: f64 = 0.9;
const LEAST_GROWTH: f64 = 0.2;
const MOST_GROWTH: f64 = 10.0;

/// The program, and how many rows its dense output has.
pub fn attempt(system: &System, settings: &Settings, interpolates: bool) -> (Program, usize) {
    let (row, scalar) = (system.state_shape(), Shape::SCALAR);
    let function = system.function(&[row, row, row, scalar, scalar, scalar], settings.projection, |bound, inputs| {
        let number = |value| bound.graph.number(value);
        let mut step = bound.step(settings.stepping.scheme(), inputs[TIME], inputs[STATE], inputs[SLOPE], inputs[SIZE]);
        if !interpolates {
            step.dense = vec![step.increment];
        }
        let last = step.dense[step.dense.len() - 1];
        let finite = (step.end.abs() + last.abs()).sum(Axis::Cols).less(number(f64::INFINITY));
        let (mut accepted, mut growth, mut atol) = (finite, number(1.0), inputs[ATOL]);
        if let Stepping::Adaptive { method, rtol, atol: given, .. } = settings.stepping {
            let tolerance = atol + rtol * inputs[STATE].abs().max(step.end.abs());
            let excused = (inputs[STATE].abs() + inputs[SLOPE].abs()).select(number(0.0), inputs[NEGLIGIBLE]);
            let error = squared_error(&step, excused.select(number(f64::INFINITY), tolerance));
            accepted = finite * error.less(number(1.0));
            // The exponent is 1 / (2 order), rounded to one that square roots can reach.
            let ideal = SAFETY * error.powf(-(16.0 / f64::from(method.order())).round() / 32.0);
            let usable = finite * number(LEAST_GROWTH).less(ideal);
            growth = usable.select(ideal.min(number(MOST_GROWTH)), number(LEAST_GROWTH));
            if given.is_none() {
                atol = atol.max(step.end.abs() * (rtol * PEAK_SHARE));
            }
        }
        let carried =
            [step.end, step.end_slope, atol].into_iter().zip(inputs).map(|(new, &old)| accepted.select(new, old));
        carried.chain([accepted, growth]).chain(step.dense).collect()
    });
    let dense_rows = function.outputs().len() - FIRST_DENSE;
    (Program::new(function, NEGLIGIBLE + 1), dense_rows)
}

/// The mean square of the error in units of the tolerance.
fn squared_error<'g>(step: &Step<'g>, tolerance: Var<'g>) -> Var<'g> {
    let zero = tolerance.graph().number(0.0);
    let norms: Vec<Var<'g>> =
        step.errors.iter().map(|&error| error.select(error / tolerance, zero).powf(2.0).mean()).collect();
    match norms[..] {
        [fine, coarse] => fine.select(fine * (fine / (fine + 0.01 * coarse)), zero),
        _ => norms[0],
    }
}

/// From the time and the state to the slope.
pub fn slope(system: &System, settings: &Settings) -> Program {
    let shapes = [Shape::SCALAR, system.state_shape()];
    Program::new(system.function(&shapes, settings.projection, |bound, x| vec![bound.flow(x[0], x[1])]), 2)
}
