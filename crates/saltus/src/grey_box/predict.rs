//! Predictions from starts that have to be estimated, and their bands.

use saltus_data::{Column, Runs};
use saltus_learn::estimate::{DECISIVE, Family, Guess, NoiseModel, Problem, Record, Scope, Shot, Spread, Unknown};
use saltus_model::Start;
use saltus_solve::Solution;

use crate::knowledge::KnownRun;
use crate::{Error, Model, Prediction, Progress, Result};

/// For bands through events: in a prediction, and in a picture.
const DRAWS: [usize; 2] = [400, 100];
/// With runs of this many rows, no picture could show the doubt of the curve beside the noise.
const AMPLE: usize = 5000;

/// Fitted shots with their uncertainty, from which curves and bands can be drawn at any times.
#[derive(Clone, Debug)]
pub struct Solved {
    /// The curves at the data's rows.
    pub fitted: Runs,
    unknowns: Vec<Unknown>,
    /// Each with its run, and its first and last time.
    shots: Vec<(usize, [f64; 2], Shot, Spread)>,
}

impl Solved {
    pub fn new(problem: &Problem<'_>, fitted: Runs, shots: impl Iterator<Item = (Shot, Spread)>) -> Self {
        let placed = |(shot, spread): (Shot, Spread)| {
            let Record { run, times, .. } = &problem.records[shot.record];
            (*run, [times[0], times[times.len() - 1]], shot, spread)
        };
        Solved { fitted, unknowns: problem.unknowns.clone(), shots: shots.map(placed).collect() }
    }

    /// The first runs of the fitted data, each at about so many even times, with bands that hold a `share`.
    pub fn curves(&self, model: &Model, data: &Runs, runs: usize, points: usize, share: f64) -> Result<Runs> {
        let data = data.excerpt(data.iter().take(runs));
        let data = model.align(&data)?;
        let (mut problem, mut shots) = (model.problem(&data)?, Vec::new());
        let whole = std::mem::take(&mut problem.records);
        for (run, [first, last], shot, spread) in self.shots.iter().filter(|own| own.0 < runs) {
            let times = &whole[*run].times;
            let count = (points as f64 * (last - first) / (times[times.len() - 1] - times[0])).ceil().max(1.0);
            let times: Vec<f64> = (0..=count as usize).map(|k| first + (last - first) * k as f64 / count).collect();
            shots.push((Shot::new(problem.records.len(), shot.values.clone()), spread.clone()));
            problem.records.push(whole[*run].at(times.into()));
        }
        problem.unknowns = if data.times().len() < AMPLE * data.len() { self.unknowns.clone() } else { Vec::new() };
        let (columns, bands) = model.banded(&mut problem, &shots, share, DRAWS[1])?;
        let (mut curves, mut pieces) = (Runs::of(columns), problem.records.iter().zip(bands).peekable());
        for (index, run) in data.iter().enumerate() {
            let own = std::iter::from_fn(|| pieces.next_if(|(record, _)| record.run == index));
            let (times, values): (Vec<&[f64]>, Vec<Vec<f64>>) =
                own.map(|(record, values)| (&record.times[..], values)).unzip();
            curves.push_computed(run.label, &times.concat(), &values.concat());
        }
        Ok(curves)
    }
}

impl Model {
    /// What tells a run's values of the parameters that are not shared from those of other runs.
    pub(super) fn keys(&self, data: &Runs, run: usize) -> Vec<String> {
        let key = |parameter: usize| match self.description.parameters[parameter].per.as_deref().unwrap_or_default() {
            // Another file's runs may well have the same labels.
            "run" => {
                let (own, first) = (data.run(run), data.row(data.rows_of(run).start));
                let cells = first[..self.seen.len()].iter().chain(&first[first.len() - self.input_count()..]);
                format!("{} {} {:?}", own.label, own.times[0], cells.collect::<Vec<_>>())
            }
            per => self.group_of(data, per, run).unwrap_or_default(),
        };
        self.learned(false).into_iter().map(key).collect()
    }

    /// The states whose starts a prediction estimates, and those of them that keep their written starts unless refuted.
    fn open_starts(&self) -> (Vec<usize>, Vec<usize>) {
        let (file, observed_as, kinds) = (&self.file.spelt, self.observed_as(), &self.file.starts.kinds);
        let is_open = |&state: &usize| match file.state[state].learn {
            Some(learn) => learn,
            None => observed_as[state].is_some() || kinds[state] != Start::Kept && file.moves(state),
        };
        let open: Vec<usize> = (0..self.columns.len()).filter(is_open).collect();
        let was_kept =
            |state: &&usize| self.knowledge.uncertainty.as_ref().is_some_and(|own| !own.refuted.contains(state));
        let trusted = open
            .iter()
            .filter(|&&state| observed_as[state].is_none() && matches!(kinds[state], Start::Written(_)))
            .filter(was_kept)
            .copied()
            .collect();
        (open, trusted)
    }

    /// Whether each run's first row simply is its start.
    pub(crate) fn starts_from_first_rows(&self, data: &Runs, given: Option<usize>) -> bool {
        let is_whole = |run: usize| !data.row(data.rows_of(run).start).iter().any(|cell| cell.is_nan());
        let is_plain =
            self.learned(false).is_empty() && self.description.state.iter().all(|state| state.learn != Some(false));
        self.shows_states() && is_plain && given.is_none_or(|given| given == 1) && (0..data.len()).all(is_whole)
    }

    /// Has a problem's columns weighed by the noise that the fit found, or else by their spreads.
    fn weigh(&self, problem: &mut Problem<'_>) {
        let stated = vec![None; self.seen.len()];
        match &self.knowledge.uncertainty {
            Some(known) => {
                // Its formula may need columns that only the fit had.
                let plain = |noise: &NoiseModel| {
                    if noise.family == Family::Stated { NoiseModel::white(noise.constant) } else { *noise }
                };
                problem.set_noise(&known.noise.iter().map(plain).collect::<Vec<_>>());
                problem.columns.iter_mut().for_each(|column| column.worst = column.noise.constant / f64::EPSILON);
            }
            None => problem.weigh_by_spread(&stated, &problem.survey(&stated)),
        }
    }

    /// Estimates the starts of some runs, with any parameters of their own unless they are `known`, from leading rows.
    fn shots(
        &self,
        data: &Runs,
        problem: &mut Problem<'_>,
        runs: &[(usize, Option<&KnownRun>)],
        given: Option<usize>,
    ) -> Result<Vec<(Shot, Spread)>> {
        let (known, (open, trusted)) = (self.knowledge.uncertainty.as_ref(), self.open_starts());
        let (parameters, are_known) = (self.description.parameters.len(), runs[0].1.is_some());
        let (mut shared, mut own) = (self.learned(true), self.learned(false));
        if are_known {
            shared.append(&mut own);
        }
        let believed = |(k, &parameter): (usize, &usize)| Unknown {
            prior: known.map(|known| [self.weights[parameter], known.scatter[k]]).filter(|prior| prior[1] > 0.0),
            ..Unknown::new(parameter, Scope::Record)
                .near(self.weights[parameter], self.description.parameters[parameter].bounds)
                .linear()
        };
        let shared_unknowns =
            shared.iter().filter(|_| known.is_some()).map(|&k| self.parameter_unknown(k, Scope::Shared).linear());
        let starts = open.iter().map(|&state| self.start_unknown(state, 0.0).linear());
        problem.unknowns = shared_unknowns.chain(own.iter().enumerate().map(believed)).chain(starts).collect();
        let (unknowns, count) = (&problem.unknowns[problem.shared()..], problem.shared());
        let is_needed =
            |own: &&Unknown| own.prior.is_none() && !trusted.iter().any(|state| parameters + state == own.slot);
        let (rows, needed) = (given.unwrap_or(self.rows_for(unknowns)), unknowns.iter().filter(is_needed).count());

        let mut guess = self.first_guess(&problem.records, &open)?;
        guess.shots = runs.iter().map(|(run, _)| std::mem::take(&mut guess.shots[*run])).collect();
        for (shot, (_, known)) in guess.shots.iter_mut().zip(runs) {
            known
                .iter()
                .flat_map(|own| shared.iter().zip(&own.values))
                .for_each(|(&slot, &value)| shot.values[slot] = value);
        }
        let cells = |shot: &Shot, rows: usize| problem.count(&Guess::new([Shot::new(shot.record, Vec::new())]), rows);
        // By default, missing cells are made up for by further rows.
        let is_ample = |more: &usize| {
            guess
                .shots
                .iter()
                .all(|shot| cells(shot, *more) >= rows * self.seen.len() || problem.rows(shot, *more) < *more)
        };
        let rows =
            given.or_else(|| std::iter::successors(Some(rows), |rows| Some(2 * rows)).find(is_ample)).unwrap_or(rows);
        if let Some(shot) = guess.shots.iter().find(|shot| cells(shot, rows) < needed) {
            let (label, fewest) = (data.run(shot.record).label, needed.div_ceil(self.seen.len()));
            return Err(Error(format!(
                "run {label}: its unobserved start takes {fewest} rows to estimate; give more rows, or raise --given"
            )));
        }
        guess.held = (0..count).collect();
        let mut kept = guess.clone();
        problem.estimate_starts(&mut guess, rows)?;
        if !trusted.is_empty() {
            kept.shots
                .iter_mut()
                .for_each(|shot| trusted.iter().for_each(|state| shot.values[parameters + state] = f64::NAN));
            problem.estimate_starts(&mut kept, rows)?;
            for (free, kept) in guess.shots.iter_mut().zip(kept.shots) {
                let price = trusted.len() as f64
                    * (problem.count(&Guess::new([kept.clone()]), rows).max(1) as f64).ln()
                    + DECISIVE;
                if kept.cost <= free.cost + price {
                    *free = kept;
                }
            }
        }
        guess.held.clear();
        let normals = problem.linearise_fully(&guess, rows)?;
        let spread = |(normal, (_, run)): (_, &(usize, Option<&KnownRun>))| {
            Spread::known(
                run.map(|run| &run.covariance[..]).or(known.map(|known| &known.covariance[..])).unwrap_or_default(),
            )
            .with_own(normal)
        };
        Ok(guess.shots.into_iter().zip(normals.iter().zip(runs).map(spread)).collect())
    }

    /// The columns of a table with bands, and each shot's rows of those.
    fn banded(
        &self,
        problem: &mut Problem<'_>,
        shots: &[(Shot, Spread)],
        share: f64,
        draws: usize,
    ) -> Result<(Vec<Column>, Vec<Vec<f64>>)> {
        let ((columns, sources), known) = (self.shown(problem), self.knowledge.uncertainty.as_ref());
        known.iter().for_each(|known| problem.set_noise(&known.noise));
        problem.curves.set_max_steps(self.settings().max_steps);
        let bands = problem.bands(
            shots,
            &sources,
            share,
            known.and_then(|known| known.freedom).unwrap_or(f64::INFINITY),
            draws,
        )?;
        let rows = |bands: Vec<[f64; 3]>| -> Vec<f64> {
            bands
                .chunks(sources.len())
                .flat_map(|row| row.iter().map(|band| band[0]).chain(row.iter().flat_map(|band| [band[1], band[2]])))
                .collect()
        };
        Ok((crate::bands::with_ends(&columns, columns.len()), bands.into_iter().map(rows).collect()))
    }

    /// Predicts each run of aligned data at its `times`. The columns are the observed ones, and then the other states.
    pub(crate) fn predict_estimated(
        &self,
        data: &Runs,
        times: &[&[f64]],
        given: Option<usize>,
        bands: Option<f64>,
        progress: Progress<'_>,
    ) -> Result<Prediction> {
        let (mut problem, bands) = (self.problem(data)?, bands.filter(|_| self.knowledge.uncertainty.is_some()));
        let fitted: std::collections::HashMap<_, _> =
            self.knowledge.uncertainty.iter().flat_map(|own| &own.runs).map(|own| (&own.keys, own)).collect();
        let (old, new): (Vec<_>, Vec<_>) = (0..data.len())
            .map(|run| (run, fitted.get(&self.keys(data, run)).copied()))
            .partition(|own| own.1.is_some());
        let ((mut columns, sources), mut results) = (self.shown(&problem), Vec::new());
        // Rows that come after the given ones are not to be read.
        let measured: Vec<Record<'_>> =
            problem.records.iter().map(|own| own.leading(given.unwrap_or(usize::MAX))).collect();
        let asked: Vec<Record<'_>> =
            problem.records.iter().zip(times).map(|(own, times)| own.at((*times).into())).collect();
        for runs in [old, new].into_iter().filter(|runs| !runs.is_empty() && progress(0.0)) {
            problem.records.clone_from(&measured);
            self.weigh(&mut problem);
            let shots = self.shots(data, &mut problem, &runs, given)?;
            problem.records.clone_from(&asked);
            problem.curves.set_max_steps(Self::sufficient(times.iter().copied(), self.settings())?.max_steps);
            let mut solutions = problem.along(shots.iter().map(|own| &own.0), usize::MAX, |problem, shot, curve| {
                let rows = (0..problem.rows(shot, usize::MAX))
                    .take_while(|&row| problem.records[shot.record].times[row] <= curve.solution.time);
                let samples: Vec<f64> = rows
                    .flat_map(|row| sources.iter().map(move |&source| (row, source)))
                    .map(|(row, source)| curve.values.at(row, source))
                    .collect();
                Solution {
                    state: sources.iter().map(|&source| curve.end.at(0, source)).collect(),
                    samples,
                    ..curve.solution
                }
            })?;
            if let Some(share) = bands {
                let rows;
                (columns, rows) = self.banded(&mut problem, &shots, share, DRAWS[0])?;
                for (solution, rows) in solutions.iter_mut().zip(rows) {
                    solution.samples = rows[..3 * solution.samples.len()].to_vec();
                    solution.state.resize(columns.len(), f64::NAN);
                }
            }
            results.extend(runs.iter().map(|own| own.0).zip(solutions));
        }
        crate::require(results.len() == data.len(), "predicting was interrupted")?;
        results.sort_by_key(|own| own.0);
        let mut prediction = Prediction { runs: Runs::of(columns), outcomes: Vec::new() };
        results
            .into_iter()
            .for_each(|(run, solution)| prediction.push(self, data.run(run).label, times[run], solution, None));
        Ok(prediction)
    }
}
