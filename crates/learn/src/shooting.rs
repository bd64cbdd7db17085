//! Windows of a found system's standardised state, as a problem for the estimator.

use saltus_solve::{Settings, System};

use crate::estimate::normal::Normal;
use crate::estimate::{
    Column, Curves, Effort, Guess, Knots, NoiseModel, Problem, Record, Scope, Shot, Source, Subject, Unknown,
};
use crate::statistics::median;

/// A row that a solution does not reach, or misses by more, counts as missed by this many deviations.
const WORST_MISS: f64 = 10.0;
const MOST_STEPS_PER_ROW: usize = 40;
const ON_PROCESSOR: &str = "only a card has faults";

/// Rows of the standardised state.
#[derive(Clone)]
pub struct Window {
    pub record: Record<'static>,
    /// Where solutions start.
    pub start: Vec<f64>,
}

impl Window {
    /// The last states are the value and the rate of each of the `inputs`.
    pub fn new(times: &[f64], rows: Vec<f64>, inputs: usize) -> Self {
        let width = rows.len() / times.len();
        let values = rows.chunks(width).flat_map(|row| &row[width - 2 * inputs..]).copied().collect();
        let (knots, start) = (
            if inputs > 0 { Knots { times: times.to_vec(), values } } else { Knots::default() },
            rows[..width].to_vec(),
        );
        Window { record: Record { run: 0, times: times.to_vec().into(), rows: rows.into(), width, knots }, start }
    }

    pub fn rows(&self) -> usize {
        self.record.times.len()
    }
}

/// For each window's cost, whether it is like most others. Of a few, all are.
pub fn usual(costs: &[f64]) -> Vec<bool> {
    let limit = if costs.len() < 8 { f64::INFINITY } else { 1.8 * median(costs.to_vec()) };
    costs.iter().map(|&cost| cost <= limit).collect()
}

pub struct Shooting {
    problem: Problem<'static>,
    /// A shot for each record, in their order.
    guess: Guess,
    /// The first weights, which are scalars.
    pub parameters: Vec<f64>,
}

impl Shooting {
    /// A miss in each state is multiplied by its `emphasis`.
    pub fn new(system: &System, weights: Vec<f64>, settings: Settings, windows: Vec<Window>, emphasis: &[f64]) -> Self {
        let subject = Subject {
            system: system.clone(),
            weights,
            settings,
            card: None,
            scaling: None,
            start: None,
            observe: None,
        };
        let curves = Curves::new(subject).expect(ON_PROCESSOR);
        let column = |(state, emphasis): (usize, &f64)| {
            let noise = NoiseModel::white(emphasis.recip());
            Column { mean: Source::State(state), deviation: None, noise, worst: WORST_MISS, jumps: false }
        };
        let (columns, parameters) =
            (emphasis.iter().enumerate().map(column).collect(), curves.subject().weights[..curves.parameters].to_vec());
        let problem = Problem { curves, records: Vec::new(), columns, unknowns: Vec::new() };
        let mut shooting = Shooting { problem, guess: Guess::default(), parameters };
        shooting.exchange(windows);
        shooting
    }

    /// The rows in each window.
    pub fn lengths(&self) -> impl ExactSizeIterator<Item = usize> {
        self.problem.records.iter().map(|record| record.times.len())
    }

    /// Takes other windows, and gives back the present ones.
    pub fn exchange(&mut self, windows: Vec<Window>) -> Vec<Window> {
        self.problem
            .curves
            .set_max_steps(MOST_STEPS_PER_ROW * (windows.iter().map(Window::rows).max().unwrap_or(0) + 10));
        let shots =
            windows.iter().enumerate().map(|(k, window)| Shot::new(k, [&self.parameters[..], &window.start].concat()));
        let guess = Guess::new(shots);
        let shots = std::mem::replace(&mut self.guess, guess).shots;
        let records =
            std::mem::replace(&mut self.problem.records, windows.into_iter().map(|window| window.record).collect());
        records
            .into_iter()
            .zip(shots)
            .map(|(record, shot)| Window { record, start: shot.values[self.parameters.len()..].to_vec() })
            .collect()
    }

    fn retain(&mut self, mut is_kept: impl Iterator<Item = bool>) {
        let mut windows = self.exchange(Vec::new());
        windows.retain(|_| is_kept.next() == Some(true));
        self.exchange(windows);
    }

    /// Each window's misses in its first `rows` rows.
    pub fn misses(&mut self, rows: usize) -> Vec<Vec<f64>> {
        self.problem.misses(&self.guess, rows).expect(ON_PROCESSOR)
    }

    /// The rows that each window's solution reaches.
    pub fn solutions(&mut self) -> Vec<Vec<f64>> {
        self.problem.along(&self.guess.shots, usize::MAX, |_, _, curve| curve.values.into_states()).expect(ON_PROCESSOR)
    }

    /// Keeps so few windows, but at least `fewest`, that they take as long as all would at `steps_per_row`.
    pub fn thin(&mut self, steps_per_row: f64, fewest: usize) {
        let steps =
            self.problem.along(&self.guess.shots, usize::MAX, |_, _, curve| curve.solution.steps).expect(ON_PROCESSOR);
        let per_row = steps.iter().sum::<usize>() as f64 / self.lengths().sum::<usize>() as f64;
        let stride = ((per_row / steps_per_row) as usize).min(steps.len() / fewest).max(1);
        self.retain((0..).map(|window| window % stride == 0));
    }

    fn costs(&mut self) -> Vec<f64> {
        self.problem.price(&mut [&mut self.guess], usize::MAX).expect(ON_PROCESSOR);
        self.guess.shots.iter().map(|shot| shot.cost).collect()
    }

    /// Keeps the windows that are like most. Returns the share that were missed by far more than those, and by more
    /// than a solver would.
    pub fn drop_outliers(&mut self) -> f64 {
        let costs = self.costs();
        let limit = (3.0 * median(costs.clone())).max(1e-10);
        self.retain(usual(&costs).into_iter());
        costs.iter().filter(|&&cost| cost > limit).count() as f64 / costs.len() as f64
    }

    /// Keeps the windows whose misses have a mean square below a limit.
    pub fn drop_worse_than(&mut self, limit: f64) {
        let (costs, measured) =
            (self.costs(), self.problem.columns.iter().filter(|own| own.noise.constant.is_finite()).count());
        let is_kept: Vec<bool> =
            costs.into_iter().zip(self.lengths()).map(|(cost, rows)| cost < limit * (measured * rows) as f64).collect();
        self.retain(is_kept.into_iter());
    }

    fn seek(&mut self, parameters: usize, free: &[usize]) {
        let own = free.iter().map(|state| Unknown::new(self.parameters.len() + state, Scope::Record));
        self.problem.unknowns = (0..parameters).map(|slot| Unknown::new(slot, Scope::Shared)).chain(own).collect();
    }

    /// Each window's normal equations, in the first `parameters` weights and the `free` states of its start.
    pub fn linearise(&mut self, parameters: usize, free: &[usize]) -> Vec<Normal> {
        self.seek(parameters, free);
        self.problem.linearise(&[&self.guess], usize::MAX).expect(ON_PROCESSOR).remove(0)
    }

    /// Lowers the sum of the squared misses in those unknowns, and returns it.
    pub fn descend(&mut self, parameters: usize, free: &[usize], rows: usize, iterations: usize) -> f64 {
        self.seek(parameters, free);
        // Regression has given a good guess, and under noise a gain of less than one miss's share means nothing.
        let effort = Effort { rows, iterations, gain: 1.0, damping: 1e-9, caution: 0.0 };
        self.problem.descend(&mut [&mut self.guess], effort).expect(ON_PROCESSOR);
        self.guess
            .shots
            .iter()
            .take(1)
            .for_each(|shot| self.parameters = shot.values[..self.parameters.len()].to_vec());
        self.guess.cost()
    }

    /// Moves the `free` states of each start to where they best explain its first `rows` rows.
    pub fn estimate_starts(&mut self, free: &[usize], rows: usize) {
        // A poor start goes astray over many rows, so few come first.
        for rows in [rows / 16, rows / 4, rows].into_iter().filter(|&fewer| fewer > 8 || fewer == rows) {
            self.descend(0, free, rows, 4);
        }
    }
}
