//! Phase portraits, with the guards and the events that can be shown in them.

use saltus_data::Runs;
use saltus_graph::{Axis, Var};
use saltus_solve::Projection;

use super::plot::{Mark, Plot};
use crate::invariants::Evaluator;
use crate::{Model, Prediction};

const GRID: usize = 140;
const RUNS: usize = 6;
const ROWS: usize = 1000;

/// The points of the plane at which a guard changes sign, for the guards that depend on no other state.
fn guards(model: &Model, states: &Runs, [x, y]: [usize; 2]) -> Vec<(f64, f64)> {
    let (system, ranges, width) = (&model.system, saltus_learn::ranges(states), states.width());
    let place = |column: usize, index: usize| {
        let [low, high] = ranges[column];
        low + (high - low) * (1.06 * index as f64 / (GRID - 1) as f64 - 0.03)
    };
    let point = |index: usize| (place(x, index % GRID), place(y, index / GRID));
    let [first, second] = [0, states.times().len() / 3].map(|row| {
        let function = system.function(&[system.state_shape()], Projection::None, |bound, state| {
            let time = bound.graph.number(states.times()[row]);
            vec![Var::concat(
                Axis::Cols,
                &system.events.iter().map(|event| bound.call(&event.guard, time, state[0])).collect::<Vec<_>>(),
            )]
        });
        let mut grid = states.row(row).repeat(GRID * GRID);
        grid.chunks_mut(width).enumerate().for_each(|(index, row)| (row[x], row[y]) = point(index));
        let mut signs = Vec::new();
        Evaluator::new(function, &model.scaling, &model.weights).for_each(&grid, width, |_, values| {
            signs.push(values.iter().map(|&value| value > 0.0).collect::<Vec<_>>())
        });
        signs
    });
    let planar: Vec<usize> = (0..system.events.len())
        .filter(|&event| first.iter().zip(&second).all(|(a, b)| a[event] == b[event]))
        .collect();
    let differs =
        |a: usize, b: usize| b < GRID * GRID && planar.iter().any(|&event| first[a][event] != first[b][event]);
    let between = |a: usize, b: usize| (0.5 * (point(a).0 + point(b).0), 0.5 * (point(a).1 + point(b).1));
    let neighbours = (0..GRID * GRID).flat_map(|a| [(a, a + GRID), (a, a + usize::from((a + 1) % GRID > 0))]);
    neighbours.filter(|&(a, b)| differs(a, b)).map(|(a, b)| between(a, b)).collect()
}

/// `measured` has the first of the prediction's columns, and `at_events` the first run's state at each of its events.
pub fn portrait(
    model: &Model,
    measured: &Runs,
    prediction: &Prediction,
    at_events: Option<&Runs>,
    plane: [usize; 2],
) -> Plot {
    let (predicted, [x, y]) = (&prediction.runs, plane);
    let path = |runs: &Runs, run: usize| {
        runs.rows_of(run).take(ROWS).map(|row| (runs.row(row)[x], runs.row(row)[y])).collect::<Vec<_>>()
    };
    let mut plot = Plot::new(&predicted.columns()[x].name, &predicted.columns()[y].name);
    for run in (0..measured.len().min(RUNS)).filter(|_| x.max(y) < measured.width() - model.input_count()) {
        plot = plot.with(if run == 0 { "data" } else { "" }, Mark::Data, path(measured, run));
    }
    for run in 0..predicted.len().min(RUNS) {
        plot = plot.with(if run == 0 { "prediction" } else { "" }, Mark::Line(0), path(predicted, run));
    }
    if !model.system.events.is_empty() && predicted.columns() == model.columns() && predicted.width() <= 64 {
        let curves = guards(model, predicted, plane);
        plot = if curves.is_empty() { plot } else { plot.with("guards", Mark::Specks(2), curves) };
    }
    at_events
        .into_iter()
        .fold(plot, |plot, states| plot.with("events", Mark::Dots(1), path(states, 0).into_iter().skip(1)))
}
