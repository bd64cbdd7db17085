//! Fits a model file.

use std::time::Instant;

use saltus_data::Runs;
use saltus_learn::estimate::{Guess, Plan, Problem, Scope, Shot, Unknown};
use saltus_model::Start;

use super::estimates::Findings;
use super::predict::Solved;
use crate::forecast_errors::ForecastErrors;
use crate::{Error, Fit, FitOptions, Model, Progress, Result, Validation, require, require_positive};

const MOST_STARTS: usize = 1_000_000;
const NETWORK_STEPS: usize = 1000;
/// Networks take this share of their steps on the data that was not held out, and the rest on all of it.
const BEFORE_TEST: f64 = 0.8;
pub const NOTHING_TO_LEARN: &str =
    "the model file has nothing to learn; mark a parameter as in `k = { start = 1, learn = true }`";

impl Model {
    /// The group that a run is in, by a parameter's `per`.
    pub(super) fn group_of(&self, data: &Runs, per: &str, run: usize) -> Option<String> {
        let label = data.run(run).label;
        if per == "run" { Some(label.to_owned()) } else { data.group(per, label).map(String::from) }
    }

    fn scope_of(&self, data: &Runs, parameter: usize) -> Result<Scope> {
        let (own, mut numbers) = (&self.description.parameters[parameter], std::collections::HashMap::new());
        let Some(per) = own.per.as_deref().filter(|&per| per != "run") else {
            return Ok(if own.per.is_some() { Scope::Record } else { Scope::Shared });
        };
        let number = |run: usize| {
            let (group, next) = (self.group_of(data, per, run)?, numbers.len());
            Some(*numbers.entry(group).or_insert(next))
        };
        let fault = || {
            Error(format!(
                "line {}: `{}` is per `{per}`, which is neither `run` nor a column of the data",
                own.line, own.name
            ))
        };
        (0..data.len()).map(number).collect::<Option<_>>().map(Scope::Groups).ok_or_else(fault)
    }

    /// Gives the problem its unknowns, and says what else the fit is to know and where it begins.
    fn pose(&self, data: &Runs, problem: &mut Problem<'_>, options: &FitOptions) -> Result<(Plan, Guess)> {
        let (file, observed_as, parameters) = (&self.file.spelt, self.observed_as(), self.description.parameters.len());
        let is_restarted = |state: &usize| file.moves(*state) || observed_as[*state].is_some();
        let kind = |state: usize| self.file.starts.kinds[state];
        let is_free = |state: &usize| {
            kind(*state) != Start::Kept && (is_restarted(state) || file.state[*state].learn == Some(true))
        };
        let free: Vec<usize> = (0..self.columns.len()).filter(is_free).collect();
        let first = self.first_guess(&problem.records, &free)?;
        let unknown = |state: usize| {
            self.start_unknown(
                state,
                Some(first.shots[0].values[parameters + state]).filter(|x| !x.is_nan()).unwrap_or(0.0),
            )
        };
        let learned = [self.learned(true), self.learned(false)].concat().into_iter();
        let mut unknowns: Vec<Unknown> =
            learned.map(|k| Ok(self.parameter_unknown(k, self.scope_of(data, k)?))).collect::<Result<_>>()?;
        unknowns.sort_by_key(|own| own.scope == Scope::Record);
        problem.unknowns = unknowns.into_iter().chain(free.iter().copied().map(unknown)).collect();
        let written = |state: usize| match kind(state) {
            Start::Written(value) => Some((parameters + state, value)),
            _ => None,
        };
        let plan = Plan {
            stated: (0..self.seen.len()).map(|column| self.stated_noise(column).map(|noise| noise.kind)).collect(),
            written: free.iter().copied().filter_map(written).collect(),
            shows_all: (0..self.columns.len()).all(|k| observed_as[k].is_some() || !file.moves(k) && !file.is_reset(k)),
            restarts: (0..self.columns.len()).filter(is_restarted).map(unknown).collect(),
            observed_as,
            starts: options.starts,
            seed: options.seed,
            may_loosen: self.description.stepping.is_none(),
        };
        Ok((plan, first))
    }
}

/// The measured rows that some shots did not see, each after the row before them, and what the shots make of those.
fn forecasts(model: &Model, data: &Runs, problem: &mut Problem<'_>, shots: &[(Shot, usize)]) -> Result<[Runs; 2]> {
    let columns = model.measured()[..model.seen.len()].to_vec();
    let (mut measured, mut predicted) = (Runs::of(columns.clone()), Runs::of(columns));
    let rows = problem.along(shots.iter().map(|(shot, _)| shot), usize::MAX, |problem, shot, curve| -> Vec<f64> {
        (0..problem.rows(shot, usize::MAX))
            .flat_map(|row| problem.columns.iter().map(move |own| (row, own.mean)))
            .map(|(row, mean)| curve.values.at(row, mean))
            .collect()
    })?;
    for ((shot, first), values) in shots.iter().zip(rows) {
        let (record, width) = (&problem.records[shot.record], measured.width());
        let (label, rows) = (data.run(record.run).label, first - 1..record.times.len());
        let cells: Vec<f64> =
            rows.clone().flat_map(|row| (0..width).map(move |column| record.cell(row, column))).collect();
        measured.push_computed(label, &record.times[rows.clone()], &cells);
        predicted.push_computed(label, &record.times[rows.clone()], &values[rows.start * width..]);
    }
    Ok([measured, predicted])
}

/// Learns a model file's marked parameters and its networks, the starts that it leaves open, and the noise. The data has
/// the file's observed columns and inputs. Of the options, `seed`, `steps` (for networks), `starts`, `budget` and `card` apply.
pub fn fit_model(model: &Model, data: &Runs, options: &FitOptions, progress: Progress<'_>) -> Result<Fit> {
    let began = Instant::now();
    require_positive("--budget", options.budget)?;
    require(!model.is_random(), "the model's events are random, so no run can be followed; use `process fit --model`")?;
    require(
        options.starts.is_none_or(|starts| (1..=MOST_STARTS).contains(&starts)),
        &format!("--starts must be from 1 to {MOST_STARTS}"),
    )?;
    if model.has_unknowns {
        return crate::fit::fill_unknowns(model, data, options, progress);
    }
    let mut model = model.clone().on(options.card.clone());
    model.quieten_networks();
    let mut model = model.observing(data)?;
    let data = model.aligned(data, &model.columns_to_fit())?;
    let (parameters, has_networks) =
        (model.description.parameters.len(), model.description.learned_networks().next().is_some());
    let has_free_start = model.description.state.iter().any(|state| state.learn == Some(true));
    require(
        has_networks || has_free_start || model.description.parameters.iter().any(|own| own.learn),
        NOTHING_TO_LEARN,
    )?;
    require(!has_networks || options.starts.is_none(), "--starts is for a model file without networks")?;
    model.check_cells(&data)?;
    let mut problem = model.problem(&data)?;
    let (mut plan, fresh) = model.pose(&data, &mut problem, options)?;
    let (cells, unknowns) =
        (problem.count(&fresh, usize::MAX), problem.freedom(&fresh) - data.len() * plan.written.len());
    require(cells > unknowns, &format!("{cells} measured values cannot settle {unknowns} unknowns; give longer runs"))?;

    let mut interrupted = false;
    let mut carry_on = |done: f64| {
        interrupted |= !progress(done);
        !interrupted && options.budget.is_none_or(|budget| began.elapsed().as_secs_f64() < budget)
    };
    let own_starts = |problem: &Problem<'_>, guess: &Guess| -> Vec<Unknown> {
        problem
            .unknowns
            .iter()
            .filter(|own| own.slot >= parameters && !guess.shots[0].values[own.slot].is_nan())
            .cloned()
            .collect()
    };
    let (mut first, mut tested) = (fresh.clone(), None);
    if has_networks {
        let (steps, mut fold) = (options.steps.unwrap_or(NETWORK_STEPS), problem.folds(&first, false).remove(0));
        let before = (BEFORE_TEST * steps as f64).ceil() as usize;
        problem.teach(&mut fold.guess, &plan, before, false, &mut |done| carry_on(0.7 * done))?;
        let (taught, given) = (fold.guess.shots.clone(), model.rows_for(&own_starts(&problem, &fresh)));
        let unseen = problem.predicted(vec![fold], data.len(), &fresh, given)?;
        tested = Some(forecasts(&model, &data, &mut problem, &unseen)?);
        for shot in
            taught.into_iter().chain(unseen.into_iter().map(|own| own.0)).filter(|shot| shot.record < data.len())
        {
            first.shots[shot.record] = shot.clone();
        }
        problem.teach(&mut first, &plan, steps - before, true, &mut |done| carry_on(0.7 + 0.2 * done))?;
        plan.starts = Some(1);
    }
    let estimate = problem.maximise(&first, &plan, &mut |done| carry_on(if has_networks { 0.9 } else { done }))?;
    model.check_likelihood(&data, &mut problem, &estimate.guess)?;
    let posterior = problem.posterior(&estimate)?;
    let is_thorough = estimate.guess.has_converged && carry_on(0.92);
    let intervals = if is_thorough { problem.profile(&estimate.guess, &posterior)? } else { Vec::new() };
    if tested.is_none() && is_thorough {
        let (records, given) = (problem.records.len(), model.rows_for(&own_starts(&problem, &estimate.guess)));
        let mut folds = problem.folds(&estimate.guess, true);
        problem.refit(&mut folds)?;
        let unseen = problem.predicted(folds, records, &fresh, given)?;
        tested = Some(forecasts(&model, &data, &mut problem, &unseen)?);
    }
    model.weights[parameters..].copy_from_slice(problem.curves.networks());

    let surveys = problem.survey(&vec![None; plan.stated.len()]);
    let spreads: Vec<f64> = surveys.iter().map(|survey| survey.spread).collect();
    let findings = Findings {
        model: &model,
        data: &data,
        plan: &plan,
        estimate: &estimate,
        posterior: &posterior,
        intervals: &intervals,
    };
    let (mut summary, fitted) = findings.summary(&mut problem, &surveys)?;
    let (uncertainty, typical) = findings.uncertainty(&problem);
    let solved =
        Solved::new(&problem, fitted, estimate.guess.shots.iter().cloned().zip(posterior.shots.iter().cloned()));
    model.weights[..parameters].copy_from_slice(&typical);
    let tested = tested.filter(|[measured, _]| !measured.is_empty());
    let errors = tested
        .as_ref()
        .filter(|_| has_networks)
        .and_then(|[measured, predicted]| ForecastErrors::new(&model, &[[measured, predicted]], &spreads));
    (model.knowledge.uncertainty, model.knowledge.errors) = (Some(uncertainty), errors);
    model.knowledge.step = model.knowledge.step.or(crate::grid::even_step(&data));

    let judged = crate::fit::excerpt(&*model.align(&data)?, &saltus_learn::Span::all(&data));
    let [measured, predicted] =
        tested.as_ref().map_or([&*data, &solved.fitted], |[measured, predicted]| [measured, predicted]);
    summary.validation = Validation::new(&model, &data, [measured, predicted], &spreads, tested.is_some());
    let whole = judged.complete();
    if model.shows_states() && model.learned(false).is_empty() && whole.times().len() > whole.len() {
        let states = model.states(&whole)?;
        let squares: f64 = model.one_step_squares(&whole, &states, &crate::quiet)?.iter().sum();
        summary.validation.one_step = squares / ((whole.times().len() - whole.len()) * model.seen.len()) as f64;
        summary.invariants = model.drifts(&states, &solved.fitted, &spreads).into_iter().map(Into::into).collect();
    }
    (summary.interrupted, summary.seconds) = (interrupted, began.elapsed().as_secs_f64());
    drop(problem);
    Ok(Fit { model, summary, judged, data: data.into_owned(), solved: Some(solved) })
}
