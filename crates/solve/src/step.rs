//! One Runge-Kutta step, as a graph. Training and solving both use it; each keeps only the nodes it needs.

use saltus_graph::Var;

use crate::{Bound, Method, Scheme, rodas};

pub struct Step<'g> {
    pub increment: Var<'g>,
    pub end: Var<'g>,
    pub end_slope: Var<'g>,
    pub errors: Vec<Var<'g>>,
    /// The coefficients that [`crate::dense`] evaluates, for each substep in turn.
    pub dense: Vec<Var<'g>>,
    /// Two rows whose ratio of lengths estimates the step times the flow's largest eigenvalue.
    pub stiffness: [Var<'g>; 2],
}

pub struct Stepper<'a, 'g> {
    pub flow: &'a dyn Fn(Var<'g>, Var<'g>) -> Var<'g>,
    pub positions: &'a [bool],
}

pub fn combine<'g>(weights: &[f64], slopes: &[Var<'g>]) -> Var<'g> {
    weights.iter().zip(slopes).fold(slopes[0].graph().number(0.0), |sum, (&weight, &slope)| sum + slope * weight)
}

impl<'g> Bound<'_, 'g> {
    /// The change of the state over `span`. Unlike the new state, it keeps its digits in f32.
    pub fn increment(&self, scheme: Scheme, time: Var<'g>, state: Var<'g>, span: Var<'g>) -> Var<'g> {
        let stepper = Stepper { flow: &|t, u| self.flow(t, u), positions: &self.system.positions };
        stepper.step(scheme, time, state, self.flow(time, state), span).increment
    }
}

impl<'g> Stepper<'_, 'g> {
    pub fn step(&self, scheme: Scheme, time: Var<'g>, state: Var<'g>, slope: Var<'g>, span: Var<'g>) -> Step<'g> {
        let size = span / scheme.substeps as f64;
        let mut whole = self.single_step(scheme.method, time, state, slope, size);
        for index in 1..scheme.substeps {
            let next = self.single_step(scheme.method, time + size * index as f64, whole.end, whole.end_slope, size);
            whole =
                Step { increment: whole.increment + next.increment, dense: [whole.dense, next.dense].concat(), ..next };
        }
        whole
    }

    fn single_step(&self, method: Method, time: Var<'g>, state: Var<'g>, slope: Var<'g>, size: Var<'g>) -> Step<'g> {
        let Some(tableau) = method.tableau() else { return rodas::step(self.flow, time, state, slope, size) };
        let add_stages = |slopes: &mut Vec<Var<'g>>, rows: &[&[f64]]| {
            rows.iter().fold(state, |_, row| {
                let stage = state + size * combine(row, slopes);
                slopes.push((self.flow)(time + size * row.iter().sum::<f64>().min(1.0), stage));
                stage
            })
        };
        let mut slopes = vec![slope];
        let last_stage = add_stages(&mut slopes, tableau.stages);
        let mut mean_slope = combine(tableau.weights, &slopes);
        if let Some(weights) = tableau.position_weights {
            let mask: Vec<f64> = self.positions.iter().map(|&is_position| is_position.into()).collect();
            mean_slope = state.graph().row(&mask).select(combine(weights, &slopes), mean_slope);
        }
        let increment = size * mean_slope;
        let end = state + increment;
        let end_slope = (self.flow)(time + size, end);
        let stiffness = [size * (end_slope - slopes[slopes.len() - 1]), end - last_stage];
        slopes.push(end_slope);
        add_stages(&mut slopes, tableau.dense_stages);
        let scaled = |rows: &[&[f64]]| rows.iter().map(|row| size * combine(row, &slopes)).collect::<Vec<_>>();
        let cubic = vec![increment, size * slope - increment, 2.0 * increment - size * (slope + end_slope)];
        let dense = [cubic, scaled(tableau.dense)].concat();
        Step { increment, end, end_slope, errors: scaled(tableau.errors), dense, stiffness }
    }
}
