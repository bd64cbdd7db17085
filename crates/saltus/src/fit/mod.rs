//! From runs to a learned model.

mod events;
mod hybrid;
mod options;
mod stages;
mod structure;
mod summary;
mod unknowns;
mod validation;

use std::time::Instant;

use rand::SeedableRng;
use saltus_data::Runs;
use saltus_learn::{Random, Scaling, Span, Split, Watch, find_breaks};

pub use events::Unexplained;
pub use options::{Dtype, FitOptions, Order};
pub use summary::{Coefficient, Decaying, Invariant, Summary, TrainingSummary};
pub(crate) use unknowns::fill_unknowns;
pub use validation::Validation;

use crate::{Model, Progress, Result, require};
use stages::Fitting;
use structure::Given;

const FEWEST_INTERVALS: usize = 8;
const MOST_STATES: usize = 1000;
/// The summary's figures come from at most this many held-out runs, and this many numbers of them.
const VALIDATION_RUNS: usize = 64;
const VALIDATION_NUMBERS: usize = 500_000;

/// The result of [`fit`].
#[derive(Clone, Debug)]
pub struct Fit {
    /// The best model that training found. After a fit on a card it may still be [`on`](Model::on) that.
    pub model: Model,
    /// What was found, and how well it predicts.
    pub summary: Summary,
    /// The runs that a found model's validation is of, or the longest of the runs.
    pub judged: Runs,
    /// The data, with the model's columns.
    pub data: Runs,
    /// For a model file.
    pub(crate) solved: Option<crate::grey_box::Solved>,
}

impl Fit {
    /// Of a found model, before it is concluded.
    fn unconcluded(model: Model, summary: Summary, judged: &Runs) -> Self {
        Fit { model, summary, judged: judged.clone(), data: judged.excerpt([]), solved: None }
    }

    /// The text of a model file that simulates the fitted model, from the start of the first run.
    pub fn to_toml(&self) -> String {
        let (mut description, fitted) = (self.model.described(), self.curves_of(1));
        for (state, own) in description.state.iter_mut().enumerate() {
            let is_refuted = self.summary.refuted_starts.contains(&own.start.name);
            let column = fitted.columns().iter().position(|column| column.symbol == self.model.columns[state].symbol);
            let drawn = || column.filter(|_| !fitted.is_empty()).map(|column| fitted.row(0)[column]);
            let start = self.summary.runs.first().map_or_else(drawn, |run| run["start"][&own.start.name].as_f64());
            if let Some(start) = start.filter(|start| start.is_finite() && (is_refuted || own.learn == Some(true))) {
                (own.start.value, own.learn) = (start.into(), Some(true));
            }
        }
        description.to_string()
    }
}

/// Learns a flow, its invariants and its events. The same data, options and seed give the same model at any thread count.
pub fn fit(mut data: Runs, options: &FitOptions, progress: Progress<'_>) -> Result<Fit> {
    let began = Instant::now();
    options.check()?;
    let advice =
        format!("there are {} columns, and a fit takes {MOST_STATES}; choose some with --columns", data.width());
    require(data.width() <= MOST_STATES, &advice)?;
    let mut watch = Watch::new(progress, crate::seconds(options.budget));
    (watch.journal, watch.card) = (options.journal.as_deref(), options.card.as_ref());
    let mut random = Random::seed_from_u64(options.seed);
    let mut split = Split::new(&data, options.holdout, &mut random);
    split.reserve_test(&data, FEWEST_INTERVALS);
    let intervals = split.intervals();
    let shortage =
        format!("there are {intervals} steps between rows to learn from, and a fit needs {FEWEST_INTERVALS}");
    require(intervals >= FEWEST_INTERVALS, &format!("{shortage}; give more rows, or check --run"))?;
    let inputs = structure::order_inputs(&mut data, options)?;
    let measured = data.clone();
    let (judged, mut deviation) = (excerpt(&data, split.judged()), Scaling::moments(&data).1);
    deviation.truncate(data.width() - inputs.len());
    let given = Given { angles: structure::unwrap_angles(&mut data, deviation.len(), options)?, inputs, options };
    // An input's steps put kinks in the states.
    let mut breaks = if options.events && !options.paper { find_breaks(&data, deviation.len()) } else { Vec::new() };
    breaks.retain(|at| at.is_jump || given.inputs.is_empty());
    let fit = Fitting { given, split: &split, judged, deviation, random, watch: &watch }.fit(data, &breaks);
    // Whatever follows a card's fault is made of untrained weights.
    let mut best = watch.fault.get().map_or(fit, |fault| Err(fault.clone().into()))?;
    best.conclude(measured, &split.tested)?;
    (best.summary.interrupted, best.summary.seconds) = (watch.is_interrupted(), began.elapsed().as_secs_f64());
    Ok(best)
}

/// The longest spans, or their beginnings, as runs of their own.
pub(crate) fn excerpt(data: &Runs, spans: &[Span]) -> Runs {
    let mut spans: Vec<&Span> = spans.iter().collect();
    spans.sort_by_key(|span| std::cmp::Reverse(span.rows.len()));
    spans.truncate(VALIDATION_RUNS);
    let most_rows = (VALIDATION_NUMBERS / data.width() / spans.len().max(1)).max(100);
    data.excerpt(spans.into_iter().map(|span| data.part(span.run, span.rows.clone()).leading(most_rows)))
}
