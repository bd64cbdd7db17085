//! Windows of a found system's standardised state, as a problem for the estimator.

use saltus_solve::{Settings, System};

use crate::estimate::normal::Normal;
use crate::estimate::{
    Cell, Column, Curves, Effort, Guess, Knots, NoiseModel, Problem, Record, Scope, Shot, Source, Subject, Unknown,
};
use crate::statistics::{dot, median};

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
    /// A row that a solution does not reach, or misses by more, counts as missed by this many deviations.
    pub const WORST_MISS: f64 = 10.0;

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
            Column { mean: Source::State(state), deviation: None, noise, worst: Self::WORST_MISS, jumps: false }
        };
        let (columns, parameters) =
            (emphasis.iter().enumerate().map(column).collect(), curves.subject().weights[..curves.parameters].to_vec());
        let problem = Problem { curves, records: Vec::new(), columns, unknowns: Vec::new() };
        let mut shooting = Shooting { problem, guess: Guess::default(), parameters };
        shooting.exchange(windows);
        shooting
    }

    /// The noise of each state that is measured.
    pub fn set_noise(&mut self, noise: &[Option<NoiseModel>]) {
        self.problem.columns.iter_mut().zip(noise).for_each(|(column, own)| column.noise = own.unwrap_or(column.noise));
    }

    pub fn loosen(&mut self, tolerance: f64) {
        self.problem.curves.loosen(tolerance).expect(ON_PROCESSOR);
    }

    pub fn records(&self) -> &[Record<'static>] {
        &self.problem.records
    }

    /// With their present starts.
    pub fn windows(&mut self) -> Vec<Window> {
        let windows = self.exchange(Vec::new());
        self.exchange(windows.clone());
        windows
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

    /// Keeps some windows, and gives back all.
    pub fn retain(&mut self, is_kept: &[bool]) -> Vec<Window> {
        let all = self.exchange(Vec::new());
        self.exchange(all.iter().zip(is_kept).filter(|own| *own.1).map(|own| own.0.clone()).collect());
        all
    }

    /// Each window's misses in its first `rows` rows.
    pub fn misses(&mut self, rows: usize) -> Vec<Vec<f64>> {
        self.problem.misses(&self.guess, rows).expect(ON_PROCESSOR)
    }

    /// The rows that each window's solution reaches.
    pub fn solutions(&mut self) -> Vec<Vec<f64>> {
        self.problem.along(&self.guess.shots, usize::MAX, |_, _, curve| curve.values.into_states()).expect(ON_PROCESSOR)
    }

    pub fn steps_per_row(&mut self) -> f64 {
        let steps =
            self.problem.along(&self.guess.shots, usize::MAX, |_, _, curve| curve.solution.steps).expect(ON_PROCESSOR);
        steps.iter().sum::<usize>() as f64
            / self.records().iter().map(|record| record.times.len()).sum::<usize>() as f64
    }

    /// Of each window's misses, in the noise's deviations.
    pub fn mean_squares(&mut self) -> Vec<f64> {
        let square = |this: &Problem<'_>, shot: &Shot, curve| {
            let cells = this
                .columns
                .iter()
                .enumerate()
                .flat_map(|(k, own)| this.cells(shot, &curve, k, usize::MAX).map(move |cell| (own, cell)));
            let miss = |(own, cell): (&Column, Cell)| {
                own.noise.miss(&cell).abs().min(own.worst) / own.noise.deviation(cell.measured)
            };
            let misses: Vec<f64> = cells.map(miss).collect();
            dot(&misses, &misses) / misses.len() as f64
        };
        self.problem.along(&self.guess.shots, usize::MAX, square).expect(ON_PROCESSOR)
    }

    /// The factor by which a slight change of some states of a start typically grows within its window.
    pub fn amplification(&mut self, states: &[usize]) -> f64 {
        const SLIGHT: f64 = 1e-4;
        let before = self.solutions();
        for shot in &mut self.guess.shots {
            states.iter().for_each(|state| shot.values[self.parameters.len() + state] += SLIGHT);
        }
        let apart = |(a, b): (&Vec<f64>, Vec<f64>)| a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        median(before.iter().zip(self.solutions()).map(apart).collect()) / SLIGHT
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
