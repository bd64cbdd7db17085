//! RODAS, the stiffly accurate Rosenbrock method of order 4 of Hairer and Wanner. It is linearly implicit, so a step is
//! a fixed graph with no iteration, and is differentiated like any other.

use saltus_graph::{Axis, Var};

use crate::hybrid::{along, slopes};
use crate::step::{Step, combine};

const GAMMA: f64 = 0.25;
const TIMES: [f64; 6] = [0.0, 0.386, 0.21, 0.63, 1.0, 1.0];
const TIME_SLOPES: [f64; 6] = [0.25, -0.1043, 0.1035, -0.0362, 0.0, 0.0];
const STAGES: [&[f64]; 5] = [
    &[1.544],
    &[0.9466785280815826, 0.2557011698983284],
    &[3.314825187068521, 2.896124015972201, 0.9986419139977817],
    &[1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895],
    &[1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895, 1.0],
];
const COUPLINGS: [&[f64]; 5] = [
    &[-5.6688],
    &[-2.430093356833875, -0.2063599157091915],
    &[-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    &[7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616],
    &[8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054],
];
const DENSE: [&[f64]; 2] = [
    &[10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662],
    &[-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386, -6.594389125716872],
];

/// Steps the states that move. The others, such as modes, would only slow the solves and pick up their rounding.
pub fn step<'g>(
    flow: &dyn Fn(Var<'g>, Var<'g>) -> Var<'g>,
    time: Var<'g>,
    state: Var<'g>,
    slope: Var<'g>,
    size: Var<'g>,
) -> Step<'g> {
    let rates = flow(time, state).columns();
    let moving: Vec<usize> = (0..rates.len()).filter(|&k| rates[k].as_number() != Some(0.0)).collect();
    if moving.is_empty() || moving.len() == rates.len() {
        return step_all(flow, time, state, slope, size);
    }
    let part = |row: Var<'g>| Var::concat(Axis::Cols, &moving.iter().map(|&k| row.col(k)).collect::<Vec<_>>());
    let within = |whole: Var<'g>, part: Var<'g>| {
        let mut columns = whole.columns();
        moving.iter().zip(part.columns()).for_each(|(&k, value)| columns[k] = value);
        Var::concat(Axis::Cols, &columns)
    };
    let own = step_all(&|t, u| part(flow(t, within(state, u))), time, part(state), part(slope), size);
    let padded = |part: Var<'g>| within(state.graph().zeros(state.shape()), part);
    Step {
        increment: padded(own.increment),
        end: within(state, own.end),
        end_slope: padded(own.end_slope),
        errors: own.errors.into_iter().map(padded).collect(),
        dense: own.dense.into_iter().map(padded).collect(),
        stiffness: own.stiffness.map(padded),
    }
}

fn step_all<'g>(
    flow: &dyn Fn(Var<'g>, Var<'g>) -> Var<'g>,
    time: Var<'g>,
    state: Var<'g>,
    slope: Var<'g>,
    size: Var<'g>,
) -> Step<'g> {
    let graph = state.graph();
    let jacobian = slopes(|u| flow(time, u), state);
    let in_time = size * along(flow, [time, state], [graph.number(1.0), graph.number(0.0)]);
    let matrix = (graph.identity(state.shape().cols) - jacobian * (GAMMA * size)).t();
    let solve =
        |rate: Var<'g>, earlier: Var<'g>| matrix.solve(((size * rate + earlier) * GAMMA).broadcast(state.shape()));
    let mut k = vec![solve(slope + in_time * TIME_SLOPES[0], graph.number(0.0))];
    for stage in 1..TIMES.len() {
        let rate = flow(time + size * TIMES[stage], state + combine(STAGES[stage - 1], &k));
        k.push(solve(rate + in_time * TIME_SLOPES[stage], combine(COUPLINGS[stage - 1], &k)));
    }
    let increment = combine(STAGES[4], &k) + k[5];
    let [bend, twist] = DENSE.map(|row| combine(row, &k));
    // A very stiff step can be right at its end and wrong before it, so the defect in its middle counts as error too.
    let middle = state + 0.5 * increment + 0.25 * bend + 0.125 * twist;
    let defect = solve(flow(time + 0.5 * size, middle), -(increment + 0.25 * twist));
    // The trace of the square is the sum of the eigenvalues' squares, whatever the states' units.
    let radius = (jacobian * jacobian.t()).sum(Axis::Rows).sum(Axis::Cols).abs().sqrt();
    Step {
        increment,
        end: state + increment,
        end_slope: flow(time + size, state + increment),
        errors: vec![k[5].abs().max(defect.abs())],
        dense: vec![increment, bend, twist],
        stiffness: [size * radius * increment, increment],
    }
}
