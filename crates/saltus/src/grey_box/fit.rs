//! Fits a model file through its events, and says what was found.

use std::time::Instant;

use rand::SeedableRng;
use saltus_data::{Run, Runs};
use saltus_learn::{Random, least_squares};
use serde_json::json;

use super::comparison::{Comparison, Guess, Window};
use super::search::{GUESSES, SEARCHED, noise_share, search, with_networks};
use crate::{Error, Fit, FitOptions, Model, Progress, Result, Summary, Validation, require, require_positive};

const MOST_STARTS: usize = 1_000_000;
const NETWORK_STEPS: usize = 1000;
pub const NOTHING_TO_LEARN: &str =
    "the model file has nothing to learn; mark a parameter as in `k = { start = 1, learn = true }`";

/// Learns a model file's marked parameters and its networks, and each run's start. The data has the file's observed
/// columns and inputs. Of the options, `seed`, `steps` (for networks), `starts`, `budget` and `card` apply.
pub fn fit_model(model: &Model, data: &Runs, options: &FitOptions, progress: Progress<'_>) -> Result<Fit> {
    let began = Instant::now();
    require_positive("--budget", options.budget)?;
    require(!model.is_random(), "the model's events are random, so no run can be followed; use `process fit --model`")?;
    require(
        options.starts.is_none_or(|starts| (1..=MOST_STARTS).contains(&starts)),
        &format!("--starts must be from 1 to {MOST_STARTS}"),
    )?;
    let mut model = model.clone().on(options.card.clone());
    model.quieten_networks();
    let model = model.observing(data)?;
    let data = model.align(data)?;
    let file = model.written().ok_or_else(|| Error("--model takes a model file".to_owned()))?;
    let parameters: Vec<usize> = (0..file.parameters.len()).filter(|&k| file.parameters[k].learn).collect();
    let has_networks = model.weights.len() > file.parameters.len();
    require(has_networks || !parameters.is_empty(), NOTHING_TO_LEARN)?;
    require(!has_networks || options.starts.is_none(), "--starts is for a model file without networks")?;
    let states =
        (0..model.columns.len()).filter(|&k| file.rates[k].is_some() || file.observed_as[k].is_some()).collect();
    let pieces = (!file.observed_as.contains(&None)).then(|| pieces(&data)).flatten();
    let fitted = pieces.as_ref().unwrap_or(&data);
    let mut comparison = Comparison::new(&model, file, fitted, parameters, states)?;
    let (values, unknowns) = (
        fitted.times().len() * comparison.units.len(),
        comparison.parameters.len() + fitted.len() * comparison.states.len(),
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
        with_networks(&mut comparison, first, options.steps.unwrap_or(NETWORK_STEPS), &mut carry_on)?
    } else {
        // A card takes the usual guesses in the time of one.
        let together = options.starts.or(options.card.as_ref().map(|_| GUESSES));
        search(&mut comparison, &first, together, &mut Random::seed_from_u64(options.seed), &mut carry_on)?
    };
    let all = Window { runs: fitted.len(), rows: usize::MAX };
    // Maximum likelihood: each column's residuals are weighed by their own size.
    for round in 0..3 {
        if carry_on(0.9 + 0.03 * f64::from(round)) {
            comparison.descend(&mut [&mut guess], all, 30, 0.0)?;
        }
        reweigh(&mut comparison, &guess, all, values - unknowns)?;
    }
    let mut summary = summarise(&model, &mut comparison, &guess, all)?;
    // The units are now the residuals' sizes.
    summary.misfit = Some(noise_share(&comparison).recip());
    let model = Model { weights: guess.weights, ..model.clone() };
    let score = model.score(&data, 0, &crate::quiet)?;
    summary.validation = Validation { one_step: score.one_step, vpt: score.vpt, held_out: false };
    (summary.invariants, summary.interrupted, summary.seconds) =
        (score.invariants.into_iter().map(Into::into).collect(), interrupted, began.elapsed().as_secs_f64());
    Ok(Fit { model, summary, judged: data.into_owned() })
}

/// Very long runs in pieces that share their end rows. From one start, the solver's own error would outgrow the noise.
fn pieces(data: &Runs) -> Option<Runs> {
    let of_run = |run: usize| {
        let (first, steps) = (data.rows_of(run).start, data.rows_of(run).len() - 1);
        let count = steps.div_ceil(SEARCHED.rows - 1).max(1);
        (0..count)
            .map(move |piece| data.part(run, first + piece * steps / count..first + (piece + 1) * steps / count + 1))
    };
    data.iter().any(|run| run.times.len() > SEARCHED.rows).then(|| data.excerpt((0..data.len()).flat_map(of_run)))
}

/// Makes each column's unit the standard deviation of its residuals, which have `freedom` degrees in all.
fn reweigh(comparison: &mut Comparison<'_>, guess: &Guess, all: Window, freedom: usize) -> Result<()> {
    let (residuals, width) = (comparison.residuals(guess, all)?, comparison.units.len());
    let deviation = saltus_learn::Scaling::moments(comparison.data).1;
    for (column, unit) in comparison.units.iter_mut().enumerate() {
        let squares: f64 =
            residuals.iter().flat_map(|(_, run)| run.iter().skip(column).step_by(width)).map(|r| r * r).sum();
        *unit = (*unit * (squares * width as f64 / freedom as f64).sqrt()).max(1e-8 * deviation[column]);
    }
    Ok(())
}

fn summarise(model: &Model, comparison: &mut Comparison<'_>, guess: &Guess, all: Window) -> Result<Summary> {
    let (file, data) = (comparison.file, comparison.data);
    let (errors, groups) =
        least_squares::uncertainty(&comparison.linearise(&[guess], all)?[0], comparison.parameters.len());
    let solutions: Vec<_> = comparison.residuals(guess, all)?.into_iter().map(|(solution, _)| solution).collect();
    let name = |k: usize| file.parameters[comparison.parameters[k]].name.clone();
    let parameter = |(k, error): (usize, Option<f64>)| {
        (name(k), json!({ "value": guess.weights[comparison.parameters[k]], "stderr": error }))
    };
    let event = |(index, name): (usize, &str)| {
        let count = solutions.iter().flat_map(|solution| &solution.events).filter(|event| event.event == index).count();
        json!({ "name": name, "when": file.guards[index], "count": count })
    };
    let names = || model.columns().iter().map(|column| column.symbol.clone());
    let run = |pieces: &[usize]| {
        let start: serde_json::Value = names().zip(guess.starts[pieces[0]].iter().copied()).collect();
        let solved = || pieces.iter().map(|&piece| &solutions[piece]);
        let status = solved().map(|piece| piece.status).reduce(|a, b| if a.is_complete() { b } else { a });
        let events = solved().flat_map(|piece| &piece.events);
        let events: Vec<_> = events.map(|event| json!({ "name": model.event_label(event), "t": event.time })).collect();
        json!({ "run": data.run(pieces[0]).label, "status": status, "start": start, "events": events })
    };
    let goes_on = |a: Run<'_>, b: Run<'_>| a.label == b.label && a.times.last() == b.times.first();
    let pieces: Vec<usize> = (0..data.len()).collect();
    Ok(Summary {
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
        runs: pieces.chunk_by(|&a, &b| goes_on(data.run(a), data.run(b))).map(run).collect(),
        broke_down: solutions.iter().any(|solution| !solution.status.is_complete()),
        ..Default::default()
    })
}
