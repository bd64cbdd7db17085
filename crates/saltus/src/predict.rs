//! Solves a model from the starts of measured runs.

use std::sync::atomic::{AtomicUsize, Ordering};

use saltus_data::{Run, Runs};
use saltus_learn::Scaling;
use saltus_solve::{Drive, Occurrence, Request, Settings, Solution, Solver, Status, Stepping};

use crate::grid::{Grid, check_size};
use crate::inputs::Drives;
use crate::model::DEFAULT_MAX_STEPS;
use crate::{Derivatives, Error, Model, Progress, Result, require, require_positive};

/// A fixed step is refused if a run would need more steps than this, which points to a mistake of units.
const MOST_FIXED_STEPS: f64 = 1e9;
/// Solutions are copied into the result after about this many numbers, so that they are not held twice.
const NUMBERS_AT_A_TIME: usize = 1 << 23;

/// When to predict. By default, at each run's own times.
#[derive(Clone, Debug, Default)]
pub struct PredictOptions {
    /// The last time of a grid that begins at each run's first. By default, the run's last.
    pub until: Option<f64>,
    /// The grid's spacing. By default, that of the training data.
    pub every: Option<f64>,
    /// How many leading rows may be looked at. By default, as many as the model needs.
    pub given: Option<usize>,
}

/// Computed runs.
#[derive(Clone, Debug)]
pub struct Prediction {
    /// The rows that each run reached.
    pub runs: Runs,
    /// How each run ended.
    pub outcomes: Vec<Outcome>,
}

/// How a computed run ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Why it ended.
    pub status: Status,
    /// The last time that it reached.
    pub time: f64,
    /// Its state at that time.
    pub state: Vec<f64>,
    /// The events that fired, in order. [`Model::event_label`] names each.
    pub events: Vec<Occurrence>,
    /// Where it touched a guard too lightly to tell whether it crossed.
    pub grazes: Vec<Occurrence>,
    /// The steps that the solver tried, rejected ones included.
    pub steps: usize,
    /// Its derivatives, if they were asked for.
    pub derivatives: Option<Derivatives>,
}

/// Why a run ended, in words.
pub fn explain(status: Status) -> &'static str {
    match status {
        Status::Ok => "it reached its end",
        Status::Stopped => "an event stopped it",
        Status::Graze => {
            "graze; it touched a guard too lightly to tell whether it crossed, which a lower --rtol may settle"
        }
        Status::EventCascade => {
            "event-cascade; events set each other off without end, or switches do; a gap between their guards prevents it"
        }
        Status::Explosion => {
            "explosion; a threshold event fires so fast that the end is out of reach, as when each event sets off more than one"
        }
        Status::Interrupted => "interrupted",
        Status::BlowUp => "blow-up; the state or its rate grows without bound",
        Status::Undefined => "undefined; the flow, a guard or an update is not a number beyond here",
        Status::StepLimit => "step-limit; it needs more steps than --max-steps allows, as a process that explodes does",
        Status::ProjectionFailed => "projection-failed; no nearby state has the invariants' starting values",
    }
}

impl Prediction {
    /// Adds a run, less any states beyond the columns and any events that are the model's own affair.
    pub(crate) fn push(
        &mut self,
        model: &Model,
        label: &str,
        times: &[f64],
        solution: Solution,
        mut derivatives: Option<Derivatives>,
    ) {
        let Solution { mut samples, mut events, grazes, status, time, mut state, steps } = solution;
        let (width, rows) = (self.runs.width(), samples.len() / state.len());
        if state.len() > width {
            samples = samples.chunks(state.len()).flat_map(|row| &row[..width]).copied().collect();
            state.truncate(width);
        }
        for (_, change) in derivatives.iter_mut().flat_map(|all| all.parameters.iter_mut().chain(&mut all.start)) {
            let mut events = events.iter();
            change.event_times.retain(|_| events.next().is_some_and(|event| model.is_listed(event)));
        }
        events.retain(|event| model.is_listed(event));
        self.runs.push_computed(label, &times[..rows], &samples);
        self.outcomes.push(Outcome { status, time, state, events, grazes, steps, derivatives });
    }
}

impl Model {
    /// Predicts each run from its start. A run that fails gets its [`Status`], and leaves the others whole.
    pub fn predict(&self, data: &Runs, options: &PredictOptions, progress: Progress<'_>) -> Result<Prediction> {
        require_positive("--every", options.every)?;
        require(options.given != Some(0), "--given must be at least 1")?;
        let data = self.align(data)?;

        let grids = self.grids(&data, options)?;
        let times: Vec<&[f64]> =
            (0..data.len()).map(|index| grids.get(index).map_or(data.run(index).times, Vec::as_slice)).collect();
        self.predict_at(&data, &times, options.given, progress)
    }

    /// Predicts each run at its own rising `times`, the first of which is that of its first row.
    pub fn predict_at(
        &self,
        data: &Runs,
        times: &[&[f64]],
        given: Option<usize>,
        progress: Progress<'_>,
    ) -> Result<Prediction> {
        let data = self.align(data)?;
        let fits = |(run, times): (Run<'_>, &&[f64])| {
            times.first() == run.times.first() && times.is_sorted() && times[times.len() - 1].is_finite()
        };
        require(
            times.len() == data.len() && data.iter().zip(times).all(fits),
            "each run needs rising times that begin with its first row's",
        )?;
        if let Some(file) = self.observed() {
            self.require_cpu("predicting from data that shows the state in part, or drives it,")?;
            return self.predict_observed(file, &data, times, given, progress);
        }
        let (starts, drives) = (self.starts(&data, given)?, Drives::new(&self.inputs(), &data));
        let requests: Vec<_> = starts
            .chunks(self.scaling.mean.len())
            .enumerate()
            .map(|(index, start)| drives.request(index, start, times[index]))
            .collect();
        self.solve(&requests, |index| data.run(index).label.to_owned(), self.settings(), progress)
    }

    /// Each run's grid, or none if the runs keep their own times.
    fn grids(&self, data: &Runs, options: &PredictOptions) -> Result<Vec<Vec<f64>>> {
        if options.until.is_none() && options.every.is_none() {
            return Ok(Vec::new());
        }
        let every = options.every.or(self.learned().map(|learned| learned.solving.step));
        let every = every.ok_or_else(|| Error("a model file has no step of its own; give --every".to_owned()))?;
        let grid =
            |run: Run<'_>| Grid::new(run.times[0], options.until.unwrap_or(run.times[run.times.len() - 1]), every);
        let grids = data.iter().map(grid).collect::<Result<Vec<_>>>()?;
        check_size(grids.iter().map(Grid::rows).sum(), self.columns.len())?;
        Ok(grids.iter().map(Grid::times).collect())
    }

    pub(crate) fn solver(&self, requests: &[Request<'_>], settings: Settings) -> Result<Solver<f64>> {
        Ok(Solver::new(&self.system, &self.weights, Self::sufficient(requests, settings)?))
    }

    /// The settings, with enough fixed steps allowed.
    fn sufficient(requests: &[Request<'_>], mut settings: Settings) -> Result<Settings> {
        if let Stepping::Fixed { step, .. } = settings.stepping {
            let longest =
                requests.iter().map(|Request { times, .. }| times[times.len() - 1] - times[0]).fold(0.0, f64::max);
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
        solver: &Solver<f64>,
        requests: &[Request<'_>],
        progress: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Vec<Solution>> {
        let (Scaling { mean, scale, .. }, width) = (&self.scaling, self.scaling.mean.len());
        let starts: Vec<f64> = requests.iter().flat_map(|request| self.scaling.standardise(request.start)).collect();
        let of_inputs = |drive: Drive<'_>| {
            let inputs = (self.columns.len()..width).cycle();
            drive.values.iter().zip(inputs).map(|(value, k)| (value - mean[k]) / scale[k]).collect::<Vec<f64>>()
        };
        let drives: Vec<_> = requests.iter().map(|request| request.drive.map_or(Vec::new(), of_inputs)).collect();
        let standardised = requests.iter().zip(starts.chunks(width)).zip(&drives).map(|((request, start), values)| {
            Request { start, drive: request.drive.map(|drive| Drive { values, ..drive }), ..*request }
        });
        let standardised: Vec<_> = standardised.collect();
        let mut solutions = match &self.card {
            Some(card) => solver.solve_on(&**card, &standardised)?,
            None => solver.solve(&standardised, progress),
        };
        for (Solution { samples, state, .. }, request) in solutions.iter_mut().zip(requests) {
            self.scaling.restore(samples);
            self.scaling.restore(state);
            samples[..width].copy_from_slice(request.start);
            for angle in self.angles() {
                angle.wrap(&mut samples[width..], width);
                angle.wrap(state, width);
            }
        }
        Ok(solutions)
    }

    /// A guard within one region of a flow switches nothing where it is crossed in another.
    fn drop_idle_switches(
        &self,
        solver: &Solver<f64>,
        requests: &[Request<'_>],
        solutions: &mut [Solution],
    ) -> Result<()> {
        let Some(design) =
            self.learned().map(|learned| &learned.design).filter(|design| design.equations.switches.len() > 1)
        else {
            return Ok(());
        };
        let times = |(request, solution): (&Request<'_>, &Solution)| {
            request.times[..1]
                .iter()
                .copied()
                .chain(solution.events.iter().map(|event| event.time))
                .collect::<Vec<f64>>()
        };
        let times: Vec<Vec<f64>> = requests.iter().zip(solutions.iter()).map(times).collect();
        let again: Vec<_> = requests.iter().zip(&times).map(|(request, times)| Request { times, ..*request }).collect();
        let (width, switches) = (self.scaling.mean.len(), design.equations.switches.len());
        let solved = self.solve_with(solver, &again, &|_| true)?;
        let rows = solved.iter().zip(&times).flat_map(|(there, times)| {
            times.iter().copied().zip(there.samples.chunks(width).chain(std::iter::repeat(&there.state[..]))).skip(1)
        });
        let guards = crate::fit::switch_guards(design, rows);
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
        let (settings, width) = (Self::sufficient(requests, settings)?, self.columns.len());
        let is_same = |(known, weights, _): &(Settings, Vec<f64>, _)| *known == settings && *weights == self.weights;
        let compile = || (settings, self.weights.clone(), Solver::new(&self.system, &self.weights, settings));
        let compiled = self.compiled.take(is_same).unwrap_or_else(compile);
        let solver = &compiled.2;
        let (rows, done) = (requests.iter().map(|request| request.times.len()).sum::<usize>(), AtomicUsize::new(0));
        let report = |count: usize| progress((done.fetch_add(count, Ordering::Relaxed) + count) as f64 / rows as f64);
        let group = (NUMBERS_AT_A_TIME * requests.len() / (rows * width))
            .max(saltus_engine::TILE_LANES * rayon::current_num_threads());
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
