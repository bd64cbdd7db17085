//! The page of a fit.

use maud::{Markup, html};
use saltus_data::Runs;
use saltus_learn::statistics::quantile;

use super::plot::{Mark, Plot};
use super::portrait::portrait;
use super::typeset::equation;
use super::{Report, plots, table};
use crate::invariants::Evaluator;
use crate::score::VALID;
use crate::{Fit, Model, PredictOptions, Prediction, Result, Summary, quiet, short};

const MOST_PLOTS: usize = 6;
const MOST_FORMULAS: usize = 16;
const MOST_RUNS: usize = 16;
const MOST_NUMBERS: usize = 100_000;

/// Up to [`MOST_PLOTS`] of some number of things, evenly spread.
fn some(count: usize) -> impl Iterator<Item = usize> {
    (0..count).step_by(count.div_ceil(MOST_PLOTS).max(1))
}

fn formulas(summary: &Summary) -> Markup {
    let readable = summary.training.as_ref().map_or(&[][..], |training| &training.equations);
    html! {
        @for (index, (state, rate)) in summary.flow.iter().enumerate().take(MOST_FORMULAS) {
            (equation(state, true, "=", readable.get(index).and_then(Option::as_deref).or(rate.as_str())))
        }
        @if summary.flow.len() > MOST_FORMULAS { p { "summary.json has the others." } }
        @for law in summary.invariants.iter().take(MOST_FORMULAS) {
            (equation(&law.measured.name, false, if law.stencil.is_some() { "= Σ" } else { "=" }, law.stencil.as_deref().or(law.measured.formula.as_deref())))
        }
        @for event in summary.events.iter().take(MOST_FORMULAS) {
            p { b { (event["name"].as_str().unwrap_or_default()) } }
            (equation("0", false, "=", event["when"].as_str()))
            @for (state, value) in event["set"].as_object().into_iter().flatten().take(MOST_PLOTS) { (equation(state, false, "←", value.as_str())) }
        }
    }
}

fn column(runs: &Runs, column: usize) -> impl Iterator<Item = (f64, f64)> {
    runs.rows_of(0).map(move |row| (runs.times()[row], runs.row(row)[column]))
}

/// The error of each run at each of its rows, and how long each stays valid.
fn trust(model: &Model, measured: &Runs, predicted: &Runs) -> (Plot, String) {
    let (deviation, times) = (model.deviation(measured), measured.run(0).times);
    let errors_of = |run: usize| {
        let rows = predicted.rows_of(run).zip(measured.rows_of(run));
        let mut errors: Vec<f64> = rows
            .map(|(own, row)| model.mean_square(predicted.row(own), measured.row(row), &deviation).sqrt())
            .collect();
        errors.resize(measured.rows_of(run).len(), f64::INFINITY);
        errors
    };
    let errors: Vec<Vec<f64>> = (0..measured.len()).map(errors_of).collect();
    let curve = |share: f64| {
        let at = |row: usize| {
            (times[row] - times[0], quantile(errors.iter().filter_map(|own| own.get(row).copied()).collect(), share))
        };
        (1..times.len()).map(at).collect::<Vec<_>>()
    };
    let valid_rows = |own: &Vec<f64>| own.iter().skip(1).take_while(|&&error| error < VALID).count();
    let lasting: Vec<f64> =
        errors.iter().zip(measured.iter()).map(|(own, run)| run.times[valid_rows(own)] - run.times[0]).collect();
    let (whole, runs) = (errors.iter().filter(|own| valid_rows(own) + 1 == own.len()).count(), measured.len());
    let [least, median] = [0.0, 0.5].map(|share| short(quantile(lasting.clone(), share)));
    let verdict = match whole {
        _ if whole == runs => format!(
            "The error stays under {VALID} to the end of each of these {runs} runs, which is for a time of {median} in the median. The data says nothing of longer times."
        ),
        _ => format!(
            "The error stays under {VALID} for a time of {median} in the median of these {runs} runs, and of {least} in the worst. It does so to the end in {whole}."
        ),
    };
    let plot = Plot::new("time ahead", "error in standard deviations").logarithmic(true).wide();
    let plot = plot.with("", Mark::Data, [(0.0, VALID), (times[times.len() - 1] - times[0], VALID)]);
    (plot.with("worst run", Mark::Line(1), curve(1.0)).with("median", Mark::Line(0), curve(0.5)), verdict)
}

/// How far each invariant strays in the first run: from its start, or from its value since the last event.
fn drifts(model: &Model, first: &Runs, prediction: &Prediction) -> Result<Vec<Plot>> {
    if model.description.invariants.is_empty() || prediction.runs.columns() != model.columns() {
        return Ok(Vec::new());
    }
    let mut free = model.clone();
    free.system.invariants = None;
    free.knowledge.starting.iter_mut().for_each(|starting| starting.constraints.clear());
    let unprojected = model
        .system
        .invariants
        .is_some()
        .then(|| free.predict(first, &PredictOptions::default(), &quiet))
        .transpose()?;
    let measured = model.shows_states().then(|| model.states(first)).transpose()?;
    let mut evaluator = Evaluator::values(&model.file.gauged, &model.scaling, &model.weights);
    let mut series = |name: &'static str, mark: Mark, runs: &Runs| {
        let mut rows = Vec::new();
        evaluator
            .for_each(runs.run(0).values, runs.width(), |row, values| rows.push((runs.times()[row], values.to_vec())));
        (name, mark, rows)
    };
    let mut all: Vec<_> = measured.iter().map(|states| series("data", Mark::Data, states)).collect();
    all.extend(unprojected.iter().map(|own| series("not projected", Mark::Line(1), &own.runs)));
    all.push(series(if unprojected.is_some() { "projected" } else { "prediction" }, Mark::Line(0), &prediction.runs));
    let events = &prediction.outcomes[0].events;
    let piece = |time: f64| events.partition_point(|event| event.time <= time);
    let plot = |law: usize| {
        all.iter().fold(
            Plot::new("t", &format!("change of {}", model.description.invariants[law].formula.name)).logarithmic(true),
            |plot, (name, mark, rows)| {
                let rounding = f64::EPSILON * rows[0].1[law].abs().max(0.1);
                let pieces = rows.chunk_by(|a, b| piece(a.0) == piece(b.0));
                let changes =
                    pieces.flat_map(|own| own[1..].iter().map(|(time, values)| (*time, values[law] - own[0].1[law])));
                plot.with(name, *mark, changes.map(|(time, change)| (time, change.abs().max(rounding))))
            },
        )
    };
    Ok(some(model.description.invariants.len()).map(plot).collect())
}

fn evidence(summary: &Summary) -> Markup {
    let found = summary.invariants.iter().take(4 * MOST_FORMULAS).map(|law| {
        (
            law.measured.name.clone(),
            format!("{:.1e}{}", law.measured.data_drift, if law.confirmed { "" } else { ", not borne out" }),
        )
    });
    let next =
        summary.next_drift.map(|drift| ("the best other candidate".to_owned(), format!("{drift:.1e}, turned down")));
    html! {
        p {
            "A quantity counts if it is independent of those before it, and strays in held-out data by no more than noise or rounding explains. "
            "These are the distances that each strays from its level set, in standard deviations of the states. "
            @if summary.next_drift.is_none() { "No other candidate came near enough to be measured, or no more are possible." }
        }
        (table(&found.chain(next).collect::<Vec<_>>()))
    }
}

/// What comes under the findings.
pub fn fit(fit: &Fit, fitted: &Runs) -> Result<Report> {
    let body = html! {
        h2 { "The model" }
        (formulas(&fit.summary))
        @if fit.summary.converged == Some(true) { h2 { "The estimates" } (super::curves::estimates(&fit.summary)) }
        (super::curves::curves(fit, fitted)?)
        @if fit.solved.is_none() { (predictions(fit)?) }
    };
    Ok(Report { body, files: Vec::new() })
}

/// How a found model predicts the runs that it is judged on.
fn predictions(Fit { model, summary, judged, .. }: &Fit) -> Result<Markup> {
    let most_rows = (MOST_NUMBERS / judged.width() / judged.len().min(MOST_RUNS)).max(100);
    let measured = judged.excerpt(judged.iter().take(MOST_RUNS).map(|run| run.leading(most_rows)));
    let measured = model.align(&measured)?;
    let (run, prediction) = (measured.run(0), model.predict(&measured, &PredictOptions::default(), &quiet)?);
    let first = measured.excerpt([run]);
    let (predicted, events) = (&prediction.runs, &prediction.outcomes[0].events);
    let times: Vec<f64> = [run.times[0]]
        .into_iter()
        .chain(events.iter().map(|event| event.time - 1e-9 * (event.time - run.times[0])))
        .take(300)
        .collect();
    let at_events = (!events.is_empty())
        .then(|| model.predict_at(&first, &[&times], None, &quiet))
        .transpose()?
        .map(|own| own.runs);

    let over_time = |index: usize| {
        let plot = Plot::new("t", &measured.columns()[index].name).with("data", Mark::Data, column(&measured, index));
        let plot = plot.with("prediction", Mark::Line(0), column(predicted, index));
        at_events.iter().fold(plot, |plot, states| plot.with("events", Mark::Dots(1), column(states, index).skip(1)))
    };
    let place = |symbol: &String| predicted.columns().iter().position(|column| column.symbol == *symbol);
    let pairs =
        summary.training.iter().flat_map(|training| &training.pairs).filter_map(|[x, v]| Some([place(x)?, place(v)?]));
    let mut planes: Vec<[usize; 2]> = pairs.take(3).collect();
    planes.extend((predicted.width() > 1 && !planes.contains(&[0, 1])).then_some([0, 1]));
    let portraits: Vec<Plot> =
        planes.into_iter().map(|plane| portrait(model, &measured, &prediction, at_events.as_ref(), plane)).collect();
    let ((errors, verdict), drifts) = (trust(model, &measured, predicted), drifts(model, &first, &prediction)?);
    let source = if summary.validation.held_out {
        "was kept out of training, and chose nothing"
    } else {
        "also shaped the model, so this flatters the model"
    };
    Ok(html! {
        h2 { "Predictions" }
        p { "Run " (run.label) ", predicted from its start alone. It " (source) "." }
        (plots(&[], &some(measured.width() - model.input_count()).map(over_time).collect::<Vec<_>>()))
        @if !portraits.is_empty() { h2 { "Phase portraits" } (plots(&[], &portraits)) }
        @if !drifts.is_empty() { h2 { "The invariants over time" } @if !events.is_empty() { p { "Each change is since the last predicted event." } } (plots(&[], &drifts)) }
        h2 { "How many invariants there are" }
        (evidence(summary))
        h2 { "How far ahead to trust it" }
        p { (verdict) }
        (plots(&[errors], &[]))
    })
}
