//! Derivatives of solutions, in forward and in reverse mode.

use saltus_engine::{Real, TILE_LANES};

use crate::lane::Lane;
use crate::replay::{Cotangent, Tangent};
use crate::services::{Services, Shared};
use crate::{Request, Solution, Solver};

/// Up to this many directions share one vector, and cost no more than a reverse sweep.
const FEW_DIRECTIONS: usize = 8;

/// A number for each number of a [`Solution`]: its derivatives in one direction, or an objective's slopes in it.
/// As slopes, missing numbers are zero. A derivative that does not exist is NaN.
#[derive(Clone, Debug, Default)]
pub struct Variation {
    pub samples: Vec<f64>,
    pub event_times: Vec<f64>,
    pub time: f64,
    pub state: Vec<f64>,
}

impl Variation {
    /// As slopes, those in the last time and state.
    pub(crate) fn at_end(&self, states: usize) -> Vec<f64> {
        [self.time].into_iter().chain((0..states).map(|k| self.state.get(k).copied().unwrap_or(0.0))).collect()
    }

    pub(crate) fn add_first_sample(&self, values: &mut [f64]) {
        values[1..].iter_mut().zip(&self.samples).for_each(|(value, slope)| *value += slope);
    }
}

/// The gradient of a sum over trajectories.
#[derive(Clone, Debug)]
pub struct Gradient {
    pub weights: Vec<f64>,
    /// For each trajectory, in its start's time and then in its start.
    pub starts: Vec<Vec<f64>>,
}

fn dot(slopes: &[f64], changes: &[f64]) -> f64 {
    slopes.iter().zip(changes).filter(|(slope, _)| **slope != 0.0).map(|(slope, change)| slope * change).sum()
}

impl<T: Real> Solver<T> {
    /// The direction of [`forward`](Self::forward) in which one number moves: the start's time, a state, or one of the
    /// scalars that come first among the weights, counted in that order.
    pub fn axis(&self, axis: usize) -> Vec<f64> {
        self.problem.axis(axis)
    }

    /// Each solution with its derivatives in the directions that `directions` gives for its index. A direction is a
    /// change of the start's time, of the start, and of the parameters.
    pub fn forward(
        &self,
        requests: &[Request<'_>],
        directions: impl Fn(usize) -> Vec<Vec<f64>> + Sync,
    ) -> Vec<(Solution, Vec<Variation>)> {
        let (states, spreads) =
            (self.problem.states, self.problem.is_for_fitting && self.problem.scheme(false).substeps == 1);
        let groups = self.in_groups(requests.len(), rayon::current_num_threads(), |services, shared, range| {
            let mut lanes: Vec<Lane<'_>> =
                requests[range.clone()].iter().map(|&request| Lane::new(shared.problem, request, true)).collect();
            let start = |values: Vec<f64>, lane: &Lane<'_>| {
                (Variation { samples: values[1..=states].repeat(lane.sampled), ..Default::default() }, values)
            };
            let mut tangents: Vec<Vec<_>> = range
                .zip(&lanes)
                .map(|(run, lane)| directions(run).into_iter().map(|values| start(values, lane)).collect())
                .collect();
            while lanes.iter().any(|lane| !lane.is_finished()) {
                services.serve(shared, &mut lanes, |_| ());
                let all = lanes.iter().zip(&mut tangents).flat_map(|(lane, tangents)| {
                    tangents.iter_mut().map(|(result, values)| Tangent::new(lane.tape(), spreads, values, result))
                });
                services.serve(shared, &mut all.collect::<Vec<_>>(), |_| ());
                lanes.iter_mut().for_each(|lane| lane.begin_stretch(0));
            }
            let finish = |(lane, tangents): (&mut Lane<'_>, Vec<(Variation, Vec<f64>)>)| {
                let solution = lane.take_solution();
                let factor = if solution.status.is_complete() { 1.0 } else { f64::NAN };
                let end = |(result, values): (Variation, Vec<f64>)| Variation {
                    time: factor * values[0],
                    state: values[1..=states].iter().map(|x| factor * x).collect(),
                    ..result
                };
                (solution, tangents.into_iter().map(end).collect())
            };
            lanes.iter_mut().zip(tangents).map(finish).collect::<Vec<_>>()
        });
        groups.into_iter().flatten().collect()
    }

    /// The solutions, and the gradient of an objective whose `slopes` in each are given, by whichever mode is cheaper.
    pub fn gradient(
        &self,
        requests: &[Request<'_>],
        slopes: impl Fn(usize, &Solution) -> Variation + Sync,
    ) -> (Vec<Solution>, Gradient) {
        let (own, size) = (1 + self.problem.states, 1 + self.problem.states + self.weights.len());
        if self.problem.parameters < self.weights.len() || requests.len() * size > FEW_DIRECTIONS {
            return self.reverse(requests, slopes);
        }
        let axes = |_| (0..size).map(|axis| self.axis(axis)).collect();
        let (mut solutions, mut gradient) =
            (Vec::new(), Gradient { weights: vec![0.0; size - own], starts: Vec::new() });
        for (run, (solution, changes)) in self.forward(requests, axes).into_iter().enumerate() {
            let slopes = slopes(run, &solution);
            let total = |change: &Variation| {
                dot(&slopes.samples, &change.samples)
                    + dot(&slopes.event_times, &change.event_times)
                    + dot(&slopes.state, &change.state)
                    + dot(&[slopes.time], &[change.time])
            };
            gradient.starts.push(changes[..own].iter().map(total).collect());
            gradient.weights.iter_mut().zip(&changes[own..]).for_each(|(sum, change)| *sum += total(change));
            solutions.push(solution);
        }
        (solutions, gradient)
    }

    /// As [`gradient`](Self::gradient), in reverse mode. The result has the same bits at any thread count.
    pub fn reverse(
        &self,
        requests: &[Request<'_>],
        slopes: impl Fn(usize, &Solution) -> Variation + Sync,
    ) -> (Vec<Solution>, Gradient) {
        let fewest = fewest_groups(requests.len());
        let groups = self.in_groups(requests.len(), fewest, |services, shared, range| {
            let first = range.start;
            let (solutions, starts) =
                sweep(services, shared, &requests[range], |run, solution| slopes(first + run, solution));
            (solutions, (starts, services.drain_gradient(self.weights.len())))
        });
        let (solutions, parts): (Vec<Vec<Solution>>, _) = groups.into_iter().unzip();
        (solutions.into_iter().flatten().collect(), gathered(parts, self.weights.len()))
    }
}

/// It does not depend on the number of threads, and so neither does the order of a gradient's sum.
pub(crate) fn fewest_groups(lanes: usize) -> usize {
    lanes.div_ceil(TILE_LANES).next_power_of_two().min(8)
}

/// From each group's gradients in its starts and in the weights.
pub(crate) fn gathered(groups: Vec<(Vec<Vec<f64>>, Vec<f64>)>, weights: usize) -> Gradient {
    let mut gradient = Gradient { weights: vec![0.0; weights], starts: Vec::new() };
    for (starts, weights) in groups {
        gradient.starts.extend(starts);
        gradient.weights.iter_mut().zip(weights).for_each(|(sum, part)| *sum += part);
    }
    gradient
}

/// Solves in stretches, keeping only a checkpoint of each but the last. Then it goes back through them, solving each
/// again for its tape.
fn sweep<T: Real>(
    services: &mut Services<T>,
    shared: &Shared<'_, T>,
    requests: &[Request<'_>],
    slopes: impl Fn(usize, &Solution) -> Variation,
) -> (Vec<Solution>, Vec<Vec<f64>>) {
    let mut lanes: Vec<Lane<'_>> = requests.iter().map(|&request| Lane::new(shared.problem, request, true)).collect();
    let mut checkpoints: Vec<Vec<Lane<'_>>> = vec![Vec::new(); lanes.len()];
    while lanes.iter().any(|lane| !lane.is_finished()) {
        services.serve(shared, &mut lanes, |_| ());
        for (lane, checkpoints) in lanes.iter_mut().zip(&mut checkpoints).filter(|(lane, _)| !lane.is_finished()) {
            lane.begin_stretch(checkpoints.len() + 1);
            checkpoints.push(lane.checkpoint());
        }
    }
    let solutions: Vec<Solution> = lanes.iter_mut().map(Lane::take_solution).collect();
    let slopes: Vec<Variation> = solutions.iter().enumerate().map(|(run, solution)| slopes(run, solution)).collect();
    let mut values: Vec<Vec<f64>> = slopes.iter().map(|slopes| slopes.at_end(shared.problem.states)).collect();
    loop {
        let all = lanes
            .iter()
            .zip(&mut values)
            .zip(&slopes)
            .map(|((lane, values), slopes)| Cotangent::new(lane.tape(), values, slopes, &[]));
        services.serve(shared, &mut all.collect::<Vec<_>>(), |_| ());
        if checkpoints.iter().all(Vec::is_empty) {
            break;
        }
        for ((lane, checkpoints), &request) in lanes.iter_mut().zip(&mut checkpoints).zip(requests) {
            match checkpoints.pop() {
                Some(_) => {
                    *lane = checkpoints.last().cloned().unwrap_or_else(|| Lane::new(shared.problem, request, true))
                }
                None => lane.abandon(),
            }
        }
        services.serve(shared, &mut lanes, |_| ());
    }
    values.iter_mut().zip(&slopes).for_each(|(values, slopes)| slopes.add_first_sample(values));
    (solutions, values)
}
