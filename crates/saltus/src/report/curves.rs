//! Each run's fitted curve with its band, the residuals, and the table of estimates.

use maud::{Markup, html};
use saltus_data::Runs;

use super::plot::{Mark, Plot};
use super::plots;
use crate::findings::{estimate, own};
use crate::{Fit, Model, Result, Summary};

const SHARE: f64 = 0.95;
/// The page has at most this many plots of curves, of this many columns.
const MOST_PLOTS: usize = 96;
const MOST_COLUMNS: usize = 6;
const POINTS: [usize; 2] = [120, 1200];
const MOST_RESIDUALS: usize = 100_000;
const LAGS: usize = 40;

/// The first runs' curves, and then the ends of their bands.
fn banded(Fit { model, data, solved, .. }: &Fit, fitted: &Runs, runs: usize) -> Result<Runs> {
    if let Some(solved) = solved {
        let longest = data.iter().take(runs).map(|run| run.times.len()).max().unwrap_or(0);
        return solved.curves(model, data, runs, longest.clamp(POINTS[0], POINTS[1]), SHARE);
    }
    let mut curves = fitted.excerpt(fitted.iter().take(runs));
    model
        .knowledge
        .errors
        .iter()
        .for_each(|errors| crate::bands::widen(&mut curves, errors, [model.seen.len(), fitted.width()], SHARE));
    Ok(curves)
}

fn series(runs: &Runs, run: usize, column: usize) -> impl Iterator<Item = (f64, f64)> {
    runs.rows_of(run).map(move |row| (runs.times()[row], runs.row(row)[column]))
}

/// For each run, the time and the residual of each of a column's measured cells.
fn residuals(model: &Model, [data, fitted]: [&Runs; 2], column: usize) -> Vec<Vec<(f64, f64)>> {
    let runs = (0..fitted.len()).step_by(data.times().len().div_ceil(MOST_RESIDUALS).min(fitted.len()));
    let of_run = |run: usize| {
        let pairs = series(data, run, column).zip(series(fitted, run, column)).take(MOST_RESIDUALS);
        pairs
            .map(|((time, cell), (_, mean))| (time, model.miss(column, cell - mean)))
            .filter(|own| own.1.is_finite())
            .collect()
    };
    runs.map(of_run).collect()
}

fn autocorrelation(residuals: &[Vec<(f64, f64)>], name: &str) -> Plot {
    let sum = |lag: usize| -> f64 {
        residuals.iter().flat_map(|run| run.iter().zip(run.iter().skip(lag))).map(|(a, b)| a.1 * b.1).sum()
    };
    let (count, longest) =
        (residuals.iter().map(Vec::len).sum::<usize>(), residuals.iter().map(Vec::len).max().unwrap_or(0));
    let (lags, chance, whole) = ((longest / 2).min(LAGS), 1.96 / (count as f64).sqrt(), sum(0));
    let plot = Plot::new("lag in rows", &format!("autocorrelation of {name}"))
        .band("chance", [0.0, lags as f64].map(|lag| [lag, -chance, chance]));
    plot.with("", Mark::Dots(0), (0..=lags).map(|lag| (lag as f64, sum(lag) / whole)))
}

pub fn estimates(summary: &Summary) -> Markup {
    let shared = summary.parameters.iter().filter(|(_, found)| found["per"].is_null()).chain(&summary.derived);
    let names: Vec<&String> = summary.runs.iter().take(1).flat_map(own).map(|(name, _)| name).collect();
    html! {
        table { @for (name, found) in shared { tr { th { (name) } td { (estimate(found)) } } } }
        @if !names.is_empty() {
            table {
                tr { th { "run" } @for name in &names { th { (name) } } }
                @for run in summary.runs.iter().take(10 * MOST_PLOTS) {
                    tr { th { (run["run"].as_str().unwrap_or_default()) } @for (_, found) in own(run) { td { (estimate(found)) } } }
                }
            }
        }
        p { "After ± comes one standard error. Where that would mislead, there is an interval from the profile of the likelihood." }
    }
}

pub fn curves(fit: &Fit, fitted: &Runs) -> Result<Markup> {
    let drawn =
        (fitted.len() < fit.data.len()).then(|| fit.data.excerpt(fit.data.iter().filter(|run| run.times.len() > 1)));
    let (data, observed, shown) = (drawn.as_ref().unwrap_or(&fit.data), fit.model.seen.len(), fitted.width());
    let columns: Vec<usize> = (0..observed).step_by(observed.div_ceil(MOST_COLUMNS)).collect();
    let runs = fitted.len().min(if fit.solved.is_some() { MOST_PLOTS } else { MOST_PLOTS / 4 } / columns.len());
    let curves = banded(fit, fitted, runs)?;
    let plot = |run: usize, column: usize| {
        let mut plot = Plot::new(&format!("t, in run {}", curves.run(run).label), &curves.columns()[column].name);
        if shown + 2 * column < curves.width() {
            let ends = series(&curves, run, shown + 2 * column).zip(series(&curves, run, shown + 2 * column + 1));
            plot = plot.band("band", ends.map(|((time, low), (_, high))| [time, low, high]));
        }
        if column < observed {
            plot = plot.with(
                "data",
                if data.rows_of(run).len() <= 150 { Mark::Dots(1) } else { Mark::Specks(1) },
                series(data, run, column),
            );
        }
        let finer = if fitted.rows_of(run).len() > curves.rows_of(run).len() { fitted } else { &curves };
        plot.with("fit", Mark::Line(0), series(finer, run, column))
    };
    let hidden =
        (observed..shown).filter(|_| fit.solved.is_some() && runs > 0).take(MOST_COLUMNS).map(|column| plot(0, column));
    let hidden: Vec<Plot> = hidden.collect();
    let of_residuals = |&column: &usize| {
        let (name, all) = (&data.columns()[column].name, residuals(&fit.model, [data, fitted], column));
        let stride = all.iter().map(Vec::len).sum::<usize>().div_ceil(POINTS[1]).max(1);
        let scatter = Plot::new("t", &format!("residual of {name}")).with(
            "",
            Mark::Specks(0),
            all.iter().flatten().copied().step_by(stride),
        );
        [scatter, autocorrelation(&all, name)]
    };
    Ok(html! {
        h2 { "The fitted curves" }
        p {
            "Each band should hold " (100.0 * SHARE) "% of new measurements. "
            @if runs < data.len() { "These are the first " (runs) " of " (data.len()) " runs, and fitted.csv has them all." }
        }
        (plots(&[], &(0..runs).flat_map(|run| columns.iter().map(move |&column| plot(run, column))).collect::<Vec<_>>()))
        @if !hidden.is_empty() { h2 { "The states that were not measured" } (plots(&[], &hidden)) }
        @if runs > 0 {
            h2 { "The residuals" }
            p { "Each is a measurement less the fitted curve. If their autocorrelation leaves the range of chance, the noise has a memory or the model misses something." }
            (plots(&[], &columns.iter().flat_map(of_residuals).collect::<Vec<_>>()))
        }
    })
}
