//! Takes requests in the data's units through the solver.

use std::sync::atomic::{AtomicUsize, Ordering};

use saltus_data::Runs;
use saltus_engine::{Batch, Program};
use saltus_solve::{DeviceSolver, Request, Settings, Solution, Stepping};

use crate::model::DEFAULT_MAX_STEPS;
use crate::{Model, Prediction, Progress, Result, require};

/// A fixed step is refused if a run would need more steps than this, which points to a mistake of units.
const MOST_FIXED_STEPS: f64 = 1e9;
/// Solutions are copied into the result after about this many numbers, so that they are not held twice.
const NUMBERS_AT_A_TIME: usize = 1 << 23;

impl Model {
    pub(crate) fn solver(&self, requests: &[Request<'_>], settings: Settings) -> Result<DeviceSolver<f64>> {
        self.require_known()?;
        Ok(DeviceSolver::new(
            self.card.as_ref(),
            &self.system,
            &self.weights,
            Self::sufficient(requests.iter().map(|own| own.times), settings)?,
        )?)
    }

    /// The settings, with enough fixed steps allowed.
    pub(crate) fn sufficient<'t>(times: impl Iterator<Item = &'t [f64]>, mut settings: Settings) -> Result<Settings> {
        if let Stepping::Fixed { step, .. } = settings.stepping {
            let longest = times.map(|times| times[times.len() - 1] - times[0]).fold(0.0, f64::max);
            let advice =
                format!("a time of {longest:e} takes too many steps of {step:e}; check --until and the unit of time");
            require(longest / step <= MOST_FIXED_STEPS, &advice)?;
            if settings.max_steps == DEFAULT_MAX_STEPS {
                settings.max_steps += (longest / step) as usize;
            }
        }
        Ok(settings)
    }

    /// Solves in the standardised state, and answers in the data's units.
    pub(crate) fn solve_with(
        &self,
        solver: &mut DeviceSolver<f64>,
        requests: &[Request<'_>],
        progress: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Vec<Solution>> {
        let width = self.scaling.mean.len();
        let starts: Vec<f64> = requests.iter().flat_map(|request| self.scaling.standardise(request.start)).collect();
        let standardised =
            requests.iter().zip(starts.chunks(width)).map(|(request, start)| Request { start, ..*request });
        let standardised: Vec<_> = standardised.collect();
        let mut solutions = solver.solve(&standardised, progress)?;
        for (Solution { samples, state, .. }, request) in solutions.iter_mut().zip(requests) {
            self.scaling.restore(samples);
            self.scaling.restore(state);
            for angle in &self.angles {
                angle.wrap(samples, width);
                angle.wrap(state, width);
            }
            // A run has its start, even if it ended there.
            samples.resize(samples.len().max(width), 0.0);
            samples[..width].copy_from_slice(request.start);
        }
        Ok(solutions)
    }

    /// For each time and whole state, each event's guard, or not a number where its `within` fails.
    pub(crate) fn guards<'r>(&self, rows: impl Iterator<Item = (f64, &'r [f64])>) -> Vec<f64> {
        let Some(guards) = &self.file.guards else { return Vec::new() };
        let inputs: Vec<f64> =
            rows.flat_map(|(time, row)| [time].into_iter().chain(self.scaling.standardise(row))).collect();
        let mut values = vec![0.0; inputs.len() / (1 + self.scaling.mean.len()) * self.system.events.len()];
        let mut batch = Batch::new(&Program::new(guards.clone(), 2), 256);
        batch.share(&self.weights);
        batch.run(&inputs, &mut values, &mut []);
        values
    }

    /// A guard within one region of a flow switches nothing where it is crossed in another.
    fn drop_idle_switches(
        &self,
        solver: &mut DeviceSolver<f64>,
        requests: &[Request<'_>],
        solutions: &mut [Solution],
    ) -> Result<()> {
        if self.description.events.iter().all(|event| event.within.is_empty()) {
            return Ok(());
        }
        let times = |(request, solution): (&Request<'_>, &Solution)| {
            request.times[..1]
                .iter()
                .copied()
                .chain(solution.events.iter().map(|event| event.time))
                .collect::<Vec<f64>>()
        };
        let times: Vec<Vec<f64>> = requests.iter().zip(solutions.iter()).map(times).collect();
        let again: Vec<_> = requests.iter().zip(&times).map(|(request, times)| Request { times, ..*request }).collect();
        let (width, switches) = (self.scaling.mean.len(), self.system.events.len());
        let solved = self.solve_with(solver, &again, &|_| true)?;
        let rows = solved.iter().zip(&times).flat_map(|(there, times)| {
            times.iter().copied().zip(there.samples.chunks(width).chain(std::iter::repeat(&there.state[..]))).skip(1)
        });
        let guards = self.guards(rows);
        let mut guards = guards.chunks(switches);
        for solution in solutions {
            solution.events.retain(|event| guards.next().is_some_and(|guards| !guards[event.event].is_nan()));
        }
        Ok(())
    }

    pub(crate) fn solve(
        &self,
        requests: &[Request<'_>],
        label: impl Fn(usize) -> String,
        settings: Settings,
        progress: Progress<'_>,
    ) -> Result<Prediction> {
        let (settings, width) = (Self::sufficient(requests.iter().map(|own| own.times), settings)?, self.columns.len());
        let is_same = |(known, weights, _): &(Settings, Vec<f64>, _)| *known == settings && *weights == self.weights;
        let compile = || self.solver(&[], settings).map(|solver| (settings, self.weights.clone(), solver));
        let mut compiled = self.compiled.take(is_same).map_or_else(compile, Ok)?;
        let solver = &mut compiled.2;
        let (rows, done) = (requests.iter().map(|request| request.times.len()).sum::<usize>(), AtomicUsize::new(0));
        let report = |count: usize| progress((done.fetch_add(count, Ordering::Relaxed) + count) as f64 / rows as f64);
        let group = (NUMBERS_AT_A_TIME * requests.len() / (rows * width)).max(
            saltus_engine::TILE_LANES
                * self.card.as_ref().map_or(rayon::current_num_threads(), |card| card.capacity().processors),
        );
        let mut prediction = Prediction { runs: Runs::of(self.columns().to_vec()), outcomes: Vec::new() };
        for requests in requests.chunks(group) {
            let mut solutions = self.solve_with(solver, requests, &report)?;
            self.drop_idle_switches(solver, requests, &mut solutions)?;
            for (solution, request) in solutions.into_iter().zip(requests) {
                let label = label(prediction.outcomes.len());
                prediction.push(self, &label, request.times, solution, None);
            }
        }
        self.compiled.put(compiled);
        Ok(prediction)
    }
}
