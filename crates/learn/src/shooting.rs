//! Fits the starts of windows, and numbers in the flow, to all the windows' rows at once.

use saltus_solve::{Drive, Request, Settings, Solution, Solver, System};

use crate::least_squares::{self, Normal};
use crate::statistics::median;

/// A row that a solution does not reach, or misses by more, counts as missed by this many deviations.
const WORST_MISS: f64 = 10.0;
const MOST_STEPS_PER_ROW: usize = 40;

/// Rows of the standardised state.
#[derive(Clone)]
pub struct Window {
    pub times: Vec<f64>,
    pub rows: Vec<f64>,
    /// For each row, the value and the rate of each input.
    pub drive: Vec<f64>,
    /// Where solutions start.
    pub start: Vec<f64>,
}

impl Window {
    /// The last states are the value and the rate of each of the `inputs`.
    pub fn new(times: &[f64], rows: Vec<f64>, inputs: usize) -> Self {
        let width = rows.len() / times.len();
        let drive = rows.chunks(width).flat_map(|row| &row[width - 2 * inputs..]).copied().collect();
        Window { times: times.to_vec(), start: rows[..width].to_vec(), rows, drive }
    }

    fn request(&self, rows: usize) -> Request<'_> {
        let drive = (!self.drive.is_empty()).then_some(Drive { times: &self.times, values: &self.drive });
        Request { drive, ..Request::new(&self.start, &self.times[..rows.min(self.times.len())]) }
    }
}

/// For each window's cost, whether it is like most others. Of a few, all are.
pub fn usual(costs: &[f64]) -> Vec<bool> {
    let limit = if costs.len() < 8 { f64::INFINITY } else { 1.8 * median(costs.to_vec()) };
    costs.iter().map(|&cost| cost <= limit).collect()
}

fn most_steps(windows: &[Window]) -> usize {
    MOST_STEPS_PER_ROW * (windows.iter().map(|window| window.times.len()).max().unwrap_or(0) + 10)
}

pub struct Shooting {
    solver: Solver<f64>,
    pub weights: Vec<f64>,
    pub windows: Vec<Window>,
    /// What a miss in each state is multiplied by.
    emphasis: Vec<f64>,
}

impl Shooting {
    pub fn new(
        system: &System,
        weights: Vec<f64>,
        settings: Settings,
        windows: Vec<Window>,
        emphasis: Vec<f64>,
    ) -> Self {
        let settings = Settings { max_steps: most_steps(&windows), ..settings };
        Shooting { solver: Solver::new(system, &weights, settings), weights, windows, emphasis }
    }

    /// Takes other windows, and gives back the present ones.
    pub fn exchange(&mut self, windows: Vec<Window>) -> Vec<Window> {
        self.solver.set_max_steps(most_steps(&windows));
        std::mem::replace(&mut self.windows, windows)
    }

    pub fn set_weights(&mut self, weights: Vec<f64>) {
        self.solver.set_weights(&weights);
        self.weights = weights;
    }

    fn requests(&self, rows: usize) -> Vec<Request<'_>> {
        self.windows.iter().map(|window| window.request(rows)).collect()
    }

    fn misses_of(&self, window: &Window, solution: &Solution, rows: usize) -> Vec<f64> {
        let miss = |((at, measured), emphasis): ((usize, &f64), &f64)| {
            let miss = solution.samples.get(at).map(|value| value - measured).filter(|miss| miss.abs() < WORST_MISS);
            emphasis * miss.unwrap_or(WORST_MISS)
        };
        let measured = window.rows.iter().take(rows.saturating_mul(self.emphasis.len()));
        measured.enumerate().zip(self.emphasis.iter().cycle()).map(miss).collect()
    }

    /// Each window's misses in its first `rows` rows.
    pub fn misses(&self, rows: usize) -> Vec<Vec<f64>> {
        let solutions = self.solver.solve(&self.requests(rows), &|_| true);
        self.windows.iter().zip(&solutions).map(|(window, solution)| self.misses_of(window, solution, rows)).collect()
    }

    /// The rows that each window's solution reaches.
    pub fn solutions(&self) -> Vec<Vec<f64>> {
        self.solver.solve(&self.requests(usize::MAX), &|_| true).into_iter().map(|solution| solution.samples).collect()
    }

    /// Keeps so few windows, but at least `fewest`, that they take as long as all would at `steps_per_row`.
    pub fn thin(&mut self, steps_per_row: f64, fewest: usize) {
        let steps: usize = self.solver.solve(&self.requests(usize::MAX), &|_| true).iter().map(|own| own.steps).sum();
        let rows: usize = self.windows.iter().map(|window| window.times.len()).sum();
        let stride = ((steps as f64 / rows as f64 / steps_per_row) as usize).min(self.windows.len() / fewest);
        self.windows = self.windows.drain(..).step_by(stride.max(1)).collect();
    }

    fn costs(&self, rows: usize) -> Vec<f64> {
        self.misses(rows).iter().map(|misses| misses.iter().map(|miss| miss * miss).sum()).collect()
    }

    /// Keeps the windows that are like most. Returns the share that were missed by far more than those, and by more
    /// than a solver would.
    pub fn drop_outliers(&mut self) -> f64 {
        let costs = self.costs(usize::MAX);
        let (mut is_usual, limit) = (usual(&costs).into_iter(), (3.0 * median(costs.clone())).max(1e-10));
        self.windows.retain(|_| is_usual.next() == Some(true));
        costs.iter().filter(|&&cost| cost > limit).count() as f64 / costs.len() as f64
    }

    /// Keeps the windows whose misses have a mean square below a limit.
    pub fn drop_worse_than(&mut self, limit: f64) {
        let (mut costs, measured) =
            (self.costs(usize::MAX).into_iter(), self.emphasis.iter().filter(|&&own| own > 0.0).count());
        self.windows
            .retain(|window| costs.next().is_some_and(|cost| cost < limit * (measured * window.times.len()) as f64));
    }

    /// Each window's normal equations, in the first `parameters` weights and the `free` states of its start.
    pub fn linearise(&self, parameters: usize, free: &[usize], rows: usize) -> Vec<Normal> {
        let axes = (0..parameters).map(|k| 1 + self.emphasis.len() + k).chain(free.iter().map(|state| 1 + state));
        let directions: Vec<Vec<f64>> = axes.map(|axis| self.solver.axis(axis)).collect();
        let solved = self.solver.forward(&self.requests(rows), |_| directions.clone());
        let normal = |(window, (solution, changes)): (&Window, (Solution, Vec<saltus_solve::Variation>))| {
            let misses = self.misses_of(window, &solution, rows);
            let mut slopes = vec![0.0; misses.len() * changes.len()];
            for (slopes, change) in slopes.chunks_mut(misses.len()).zip(&changes) {
                for ((slope, value), emphasis) in
                    slopes.iter_mut().zip(&change.samples).zip(self.emphasis.iter().cycle())
                {
                    *slope = if value.is_finite() { value * emphasis } else { 0.0 };
                }
            }
            Normal::new(&misses, &slopes)
        };
        self.windows.iter().zip(solved).map(normal).collect()
    }

    /// Levenberg-Marquardt in those unknowns. Returns the sum of the squared misses.
    pub fn descend(&mut self, parameters: usize, free: &[usize], rows: usize, iterations: usize) -> f64 {
        let (mut costs, mut damping) = (self.costs(rows), 1e-9);
        for _ in 0..iterations * usize::from(parameters + free.len() > 0) {
            let (before, normals) = (costs.iter().sum::<f64>(), self.linearise(parameters, free, rows));
            while damping < 1e3 && !self.try_step(&normals, (parameters, free), damping, rows, &mut costs) {
                damping *= 100.0;
            }
            // Under noise, a gain of less than one miss's share means nothing.
            let misses: usize =
                self.windows.iter().map(|window| window.rows.len().min(rows.saturating_mul(self.emphasis.len()))).sum();
            if costs.iter().sum::<f64>() > before * (1.0 - (1.0 / misses as f64).min(0.02)) {
                break;
            }
            damping /= 10.0;
        }
        costs.iter().sum()
    }

    fn try_step(
        &mut self,
        normals: &[Normal],
        (parameters, free): (usize, &[usize]),
        damping: f64,
        rows: usize,
        costs: &mut Vec<f64>,
    ) -> bool {
        let (shared, own) = least_squares::step(normals, &vec![0.0; parameters], damping);
        let (weights, starts) =
            (self.weights.clone(), self.windows.iter().map(|w| w.start.clone()).collect::<Vec<_>>());
        let add = |value: &mut f64, change: f64| *value += if change.is_finite() { change } else { 0.0 };
        self.weights.iter_mut().zip(shared).for_each(|(weight, change)| add(weight, change));
        for (window, own) in self.windows.iter_mut().zip(own) {
            free.iter().zip(own).for_each(|(&state, change)| add(&mut window.start[state], change));
        }
        self.solver.set_weights(&self.weights);
        let mut new = self.costs(rows);
        let is_lower = new.iter().sum::<f64>() < costs.iter().sum();
        // Windows that share nothing keep or drop their steps one by one.
        for (index, (window, start)) in self.windows.iter_mut().zip(starts).enumerate() {
            if if parameters == 0 { new[index] >= costs[index] } else { !is_lower } {
                (window.start, new[index]) = (start, costs[index]);
            }
        }
        if !is_lower {
            self.set_weights(weights);
        }
        std::mem::replace(costs, new) != *costs
    }

    /// Moves the `free` states of each start to where they best explain its first `rows` rows.
    pub fn estimate_starts(&mut self, free: &[usize], rows: usize) {
        // A poor start goes astray over many rows, so few come first.
        for rows in [rows / 16, rows / 4, rows].into_iter().filter(|&fewer| fewer > 8 || fewer == rows) {
            self.descend(0, free, rows, 4);
        }
    }
}
