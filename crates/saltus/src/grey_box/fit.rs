//! Fits a model file through its events.
//!
//! A guess with the wrong number of events matches the data's first rows and no more. So the fit starts on a short
//! window and lengthens it a little at a time, which brings each event in while the model is still nearly right.

use std::time::Instant;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use saltus_data::Runs;
use saltus_learn::{Noise, Random, least_squares};
use serde_json::json;

use super::comparison::{Comparison, Guess, Window};
use crate::{Error, Fit, FitOptions, Model, Progress, Result, Summary, Validation, require, require_positive};

const WINDOW_GROWTH: f64 = 1.3;
const ITERATIONS_PER_WINDOW: usize = 4;
/// The search for a good guess looks at this many runs, and tries this many guesses while the fit is poor.
const SEARCH_RUNS: usize = 4;
const GUESSES: usize = 12;
/// A fit whose residuals are within this many times the noise needs no other guess.
const GOOD_ENOUGH: f64 = 3.0;
const NETWORK_STEPS: usize = 1000;
/// Events move as a network learns, so the rows around them are found anew this often.
const STEPS_PER_MASK: usize = 100;
pub const NOTHING_TO_LEARN: &str =
    "the model file has nothing to learn; mark a parameter as in `k = { start = 1, learn = true }`";

/// Learns a model file's marked parameters and its networks, and each run's start. The data has the file's observed
/// columns and inputs. Of the options, `seed`, `steps` (for networks) and `budget` apply.
pub fn fit_model(model: &Model, data: &Runs, options: &FitOptions, progress: Progress<'_>) -> Result<Fit> {
    let began = Instant::now();
    require_positive("--budget", options.budget)?;
    require(!model.is_random(), "the model's events are random, so no run can be followed; use `process fit --model`")?;
    let mut model = model.clone();
    model.quieten_networks();
    let model = model.observing(data)?;
    let data = model.align(data)?;
    let file = model.written().ok_or_else(|| Error("--model takes a model file".to_owned()))?;
    let parameters: Vec<usize> = (0..file.parameters.len()).filter(|&k| file.parameters[k].learn).collect();
    let has_networks = model.weights.len() > file.parameters.len();
    require(has_networks || !parameters.is_empty(), NOTHING_TO_LEARN)?;
    let states =
        (0..model.columns.len()).filter(|&k| file.rates[k].is_some() || file.observed_as[k].is_some()).collect();
    let mut comparison = Comparison::new(&model, file, &data, parameters, states);
    let (values, unknowns) = (
        data.times().len() * comparison.units.len(),
        comparison.parameters.len() + data.len() * comparison.states.len(),
    );
    require(
        values > unknowns,
        &format!("{values} measured values cannot settle {unknowns} unknowns; give longer runs"),
    )?;

    let mut interrupted = false;
    let mut carry_on = |done: f64| {
        interrupted |= !progress(done);
        !interrupted && options.budget.is_none_or(|budget| began.elapsed().as_secs_f64() < budget)
    };
    let first = comparison.first_guess(&model)?;
    let mut guess = if has_networks {
        with_networks(&mut comparison, first, options.steps.unwrap_or(NETWORK_STEPS), &mut carry_on)
    } else {
        search(&mut comparison, &first, &mut Random::seed_from_u64(options.seed), &mut carry_on)
    };
    let all = Window { runs: data.len(), rows: usize::MAX };
    // Maximum likelihood: each column's residuals are weighed by their own size.
    for round in 0..3 {
        if carry_on(0.9 + 0.03 * f64::from(round)) {
            comparison.descend(&mut guess, all, 30, 0.0);
        }
        reweigh(&mut comparison, &guess, all, values - unknowns);
    }
    let mut summary = summarise(&model, &mut comparison, &guess, all);
    // The units are now the residuals' sizes.
    summary.misfit = Some(noise_share(&comparison).recip());
    let model = Model { weights: guess.weights, ..model.clone() };
    let score = model.score(&data, 0, &crate::quiet)?;
    summary.validation = Validation { one_step: score.one_step, vpt: score.vpt, held_out: false };
    (summary.invariants, summary.interrupted, summary.seconds) =
        (score.invariants.into_iter().map(Into::into).collect(), interrupted, began.elapsed().as_secs_f64());
    Ok(Fit { model, summary, judged: data.into_owned() })
}

/// Ever longer windows, up to all rows.
fn windows(comparison: &Comparison<'_>, runs: usize, growth: f64) -> Vec<Window> {
    let longest = comparison.data.iter().take(runs).map(|run| run.times.len()).max().unwrap_or(0);
    let first = 4 + 2 * comparison.states.len().div_ceil(comparison.units.len());
    let rows =
        std::iter::successors(Some(first), |&rows| (rows < longest).then(|| (rows as f64 * growth).ceil() as usize));
    rows.map(|rows| Window { runs, rows }).collect()
}

/// The noise of the observed columns, in their units.
fn noise_share(Comparison { data, units, .. }: &Comparison<'_>) -> f64 {
    let squares = Noise::at_most(data).into_iter().zip(units).map(|(noise, unit)| (noise / unit).powi(2));
    (squares.sum::<f64>() / units.len() as f64).sqrt()
}

/// Lengthens the window from the file's guess and, while the fit is poor, from others around it.
fn search(
    comparison: &mut Comparison<'_>,
    first: &Guess,
    random: &mut Random,
    carry_on: &mut impl FnMut(f64) -> bool,
) -> Guess {
    let (runs, noise) = (comparison.data.len(), noise_share(comparison).clamp(1e-5, 1e-1));
    let searched = runs.min(SEARCH_RUNS);
    let values = comparison.data.rows_of(searched - 1).end * comparison.units.len();
    let mut lengthen = |comparison: &mut Comparison<'_>, guess: &mut Guess, runs: usize, growth: f64, done: f64| {
        for window in
            windows(comparison, runs, growth).into_iter().skip(usize::from(growth > 2.0)).take_while(|_| carry_on(done))
        {
            comparison.descend(guess, window, ITERATIONS_PER_WINDOW, noise.max(1e-2));
        }
        let iterations = if carry_on(done) { 2 * ITERATIONS_PER_WINDOW } else { 0 };
        comparison.descend(guess, Window { runs, rows: usize::MAX }, iterations, 0.0)
    };
    let mut best = (f64::INFINITY, first.clone());
    for attempt in 0..GUESSES {
        let mut guess = first.clone();
        // Later guesses differ from the file's and from the best so far by turns.
        let centre = if attempt % 2 == 0 { &best.1 } else { first };
        for &parameter in comparison.parameters.iter().filter(|_| attempt > 1) {
            let spread = comparison.size_of(parameter) * [0.1, 0.3, 1.0][attempt % 3];
            guess.weights[parameter] = comparison
                .bounded(parameter, centre.weights[parameter] + spread * random.sample::<f64, _>(StandardNormal));
        }
        // Short windows mislead where the first rows show nothing, so some guesses meet all rows at once.
        let cost = lengthen(
            comparison,
            &mut guess,
            searched,
            if attempt % 4 == 1 { 1e9 } else { WINDOW_GROWTH },
            0.7 * attempt as f64 / GUESSES as f64,
        );
        if cost < best.0 {
            best = (cost, guess);
        }
        if best.0 <= values as f64 * (GOOD_ENOUGH * noise).powi(2) {
            break;
        }
    }
    if runs > searched {
        // With the parameters known, only the other runs' starts are left to find.
        let parameters = std::mem::take(&mut comparison.parameters);
        lengthen(comparison, &mut best.1, runs, 2.0, 0.8);
        comparison.parameters = parameters;
    }
    best.1
}

fn with_networks(
    comparison: &mut Comparison<'_>,
    mut guess: Guess,
    steps: usize,
    carry_on: &mut impl FnMut(f64) -> bool,
) -> Guess {
    let windows = windows(comparison, comparison.data.len(), 1.6);
    let mut taken = 0;
    for (index, &window) in windows.iter().enumerate() {
        // The last window gets a third of the steps.
        let end = if index + 1 == windows.len() { steps } else { 2 * steps * (index + 1) / (3 * (windows.len() - 1)) };
        comparison.descend(&mut guess, window, usize::from(carry_on(0.9 * taken as f64 / steps as f64)) * 2, 1.0);
        while taken < end && carry_on(0.9 * taken as f64 / steps as f64) {
            let (first, last) = (taken, end.min(taken + STEPS_PER_MASK));
            comparison.train(&mut guess, window, || {
                taken += 1;
                taken < last && carry_on(0.9 * taken as f64 / steps as f64)
            });
            // It has gone as far as this window can take it.
            if taken < first + 5 {
                break;
            }
        }
    }
    guess
}

/// Makes each column's unit the standard deviation of its residuals, which have `freedom` degrees in all.
fn reweigh(comparison: &mut Comparison<'_>, guess: &Guess, all: Window, freedom: usize) {
    let (residuals, width) = (comparison.residuals(guess, all), comparison.units.len());
    let deviation = saltus_learn::Scaling::moments(comparison.data).1;
    for (column, unit) in comparison.units.iter_mut().enumerate() {
        let squares: f64 =
            residuals.iter().flat_map(|(_, run)| run.iter().skip(column).step_by(width)).map(|r| r * r).sum();
        *unit = (*unit * (squares * width as f64 / freedom as f64).sqrt()).max(1e-8 * deviation[column]);
    }
}

fn summarise(model: &Model, comparison: &mut Comparison<'_>, guess: &Guess, all: Window) -> Summary {
    let (file, data) = (comparison.file, comparison.data);
    let (errors, groups) = least_squares::uncertainty(&comparison.linearise(guess, all), comparison.parameters.len());
    let solutions: Vec<_> = comparison.residuals(guess, all).into_iter().map(|(solution, _)| solution).collect();
    let name = |k: usize| file.parameters[comparison.parameters[k]].name.clone();
    let parameter = |(k, error): (usize, Option<f64>)| {
        (name(k), json!({ "value": guess.weights[comparison.parameters[k]], "stderr": error }))
    };
    let event = |(index, name): (usize, &str)| {
        let count = solutions.iter().flat_map(|solution| &solution.events).filter(|event| event.event == index).count();
        json!({ "name": name, "when": file.guards[index], "count": count })
    };
    let names = || model.columns().iter().map(|column| column.symbol.clone());
    let run = |(index, run): (usize, saltus_data::Run<'_>)| {
        let start: serde_json::Value = names().zip(guess.starts[index].iter().copied()).collect();
        let events =
            solutions[index].events.iter().map(|event| json!({ "name": model.event_label(event), "t": event.time }));
        json!({ "run": run.label, "status": solutions[index].status, "start": start, "events": events.collect::<Vec<_>>() })
    };
    Summary {
        events: model.event_names().into_iter().enumerate().map(event).collect(),
        flow: names().zip(&file.rates).map(|(name, rate)| (name, json!(rate.as_deref().unwrap_or("0")))).collect(),
        parameters: errors.into_iter().enumerate().map(parameter).collect(),
        unidentifiable: groups.into_iter().map(|group| group.into_iter().map(name).collect()).collect(),
        residuals: file
            .measured
            .iter()
            .zip(&comparison.units)
            .map(|(column, unit)| (column.name.clone(), json!(unit)))
            .collect(),
        runs: data.iter().enumerate().map(run).collect(),
        broke_down: solutions.iter().any(|solution| !solution.status.is_complete()),
        ..Default::default()
    }
}
