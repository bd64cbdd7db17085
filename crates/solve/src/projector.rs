//! Discrete projection in prediction, where the step's end is unknown and has to be iterated for.
//!
//! A fixed step first solves FINDE's Eq. 11, since a base trained under it leaves its normal part to that projection.
//! Newton's method on the invariants then removes what the iteration left. An adaptive step is already within its
//! tolerance of the level set, and needs only the second part. The level is always that of the run's start, so
//! rounding does not add up.

use saltus_engine::{Kernel, Program, Real, Tile, Weights};
use saltus_graph::Shape;

use crate::{Projection, System};

const ANCHOR: usize = 0;
const INCREMENT: usize = 1;
const GUESS: usize = 2;
const LEVEL: usize = 3;

const MOST_ITERATIONS: usize = 30;

/// The compiled programs.
pub struct Projections<T> {
    kernels: [(Kernel<T>, Weights<T>); 2],
    states: usize,
    invariants: usize,
}

impl<T: Real> Projections<T> {
    pub fn new(system: &System, weights: &[T], lanes: usize) -> Self {
        let (row, invariants) = (system.state_shape(), system.invariant_count());
        let level = system.function(&[row], Projection::Discrete, |bound, x| vec![bound.invariants(x[0])]);
        let iterate = system.function(&[row, row, row, Shape::row(invariants)], Projection::Discrete, |bound, x| {
            let excess = bound.invariants(x[ANCHOR]) - x[LEVEL];
            vec![x[ANCHOR] + bound.project_step(x[ANCHOR], x[GUESS], x[INCREMENT], excess)]
        });
        let kernels = [Program::new(level, 1), Program::new(iterate, LEVEL + 1)].map(|program| {
            let kernel = Kernel::new(&program, lanes);
            let weights = kernel.weights(weights);
            (kernel, weights)
        });
        Projections { kernels, states: row.cols, invariants }
    }
}

/// One point to project.
#[derive(Default)]
struct Task {
    anchor: Vec<f64>,
    increment: Vec<f64>,
    guess: Vec<f64>,
    level: Vec<f64>,
    polishing: bool,
    iterations: usize,
    last_change: f64,
    succeeded: bool,
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |most, x| if x.abs() > most || x.is_nan() { x.abs() } else { most })
}

impl Task {
    fn start_over(&mut self) {
        self.guess.clear();
        self.guess.extend(self.anchor.iter().zip(&self.increment).map(|(u, step)| u + step));
    }

    fn start_polishing(&mut self) {
        self.anchor.clone_from(&self.guess);
        self.increment.fill(0.0);
        (self.polishing, self.iterations, self.last_change) = (true, 0, f64::INFINITY);
    }

    /// Takes an iterate, and says whether another is needed.
    fn advance(&mut self, next: &[f64], epsilon: f64) -> bool {
        let change = largest(next.iter().zip(&self.guess).map(|(next, guess)| next - guess));
        let (size, shrinking) = (largest(self.guess.iter().copied()), change < self.last_change);
        self.guess.copy_from_slice(next);
        self.iterations += 1;
        self.last_change = change;
        if self.polishing {
            self.anchor.copy_from_slice(next);
            // Nearly dependent invariants magnify rounding, so that the change stalls above it.
            self.succeeded = change <= 100.0 * epsilon * size || !shrinking && change <= 10.0 * epsilon.sqrt() * size;
            return !self.succeeded && change.is_finite() && self.iterations < MOST_ITERATIONS;
        }
        let step = largest(self.increment.iter().copied());
        let settled = change <= epsilon.sqrt() * step + 4.0 * epsilon * size;
        if settled || !change.is_finite() || self.iterations == MOST_ITERATIONS {
            if !settled && (change > 0.01 * step || change.is_nan()) {
                self.start_over();
            }
            self.start_polishing();
        }
        true
    }
}

/// One thread's queue of points.
pub struct Projector<'p, T> {
    projections: &'p Projections<T>,
    tiles: [Tile<T>; 2],
    /// Kept beyond `queued`, so that their memory is used again.
    tasks: Vec<Task>,
    queued: usize,
    follows_step: bool,
}

impl<'p, T: Real> Projector<'p, T> {
    pub fn new(projections: &'p Projections<T>, follows_step: bool) -> Self {
        let tiles = projections.kernels.each_ref().map(|(kernel, _)| kernel.tile());
        Projector { projections, tiles, tasks: Vec::new(), queued: 0, follows_step }
    }

    /// The invariants at each state, of which there is at most a tile.
    pub fn levels(&mut self, states: &[&[f64]]) -> Vec<Vec<f64>> {
        states.iter().enumerate().for_each(|(lane, state)| self.tiles[0].set(0, lane, state));
        self.tiles[0].run(&self.projections.kernels[0].1, states.len());
        let mut levels = vec![vec![0.0; self.projections.invariants]; states.len()];
        levels.iter_mut().enumerate().for_each(|(lane, level)| self.tiles[0].get(0, lane, level));
        levels
    }

    pub fn push(&mut self, anchor: &[f64], increment: &[f64], level: &[f64]) {
        if self.queued == self.tasks.len() {
            self.tasks.push(Task::default());
        }
        let task = &mut self.tasks[self.queued];
        self.queued += 1;
        anchor.clone_into(&mut task.anchor);
        increment.clone_into(&mut task.increment);
        level.clone_into(&mut task.level);
        (task.polishing, task.iterations, task.succeeded) = (false, 0, false);
        task.start_over();
        if !self.follows_step {
            task.start_polishing();
        }
    }

    /// Projects the queued points. Each comes back in its turn, or as nothing if no point of the level set was found.
    pub fn project(&mut self) -> impl Iterator<Item = Option<&[f64]>> {
        let (tile, tasks) = (&mut self.tiles[1], &mut self.tasks[..std::mem::take(&mut self.queued)]);
        let mut next = vec![0.0; self.projections.states];
        let mut open: Vec<&mut Task> = tasks.iter_mut().collect();
        while !open.is_empty() {
            let mut working = open.split_off(open.len().saturating_sub(tile.lanes()));
            for (lane, task) in working.iter().enumerate() {
                tile.set(ANCHOR, lane, &task.anchor);
                tile.set(INCREMENT, lane, &task.increment);
                tile.set(GUESS, lane, &task.guess);
                tile.set(LEVEL, lane, &task.level);
            }
            tile.run(&self.projections.kernels[1].1, working.len());
            for (lane, task) in working.drain(..).enumerate() {
                tile.get(0, lane, &mut next);
                if task.advance(&next, T::EPSILON) {
                    open.push(task);
                }
            }
        }
        tasks.iter().map(|task| task.succeeded.then_some(&task.guess[..]))
    }
}
