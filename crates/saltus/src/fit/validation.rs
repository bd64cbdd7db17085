//! How well a fit predicts data that chose nothing, and its curves through the data that it was made from.

use std::borrow::Cow;

use saltus_data::Runs;
use saltus_learn::statistics::median;
use saltus_learn::{Scaling, Span};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Fit, excerpt};
use crate::forecast_errors::ForecastErrors;
use crate::{Model, PredictOptions, Result, quiet};

/// Starts are fitted to whole runs only where those have no more numbers than this, and formulas explain them.
const MOST_REFITTED: usize = 50_000;
/// Where only short stretches are held out, errors further ahead are taken from this many halves of the runs.
const WINDOWS: usize = 32;

/// How well a fit predicts.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Validation {
    /// The root mean square error of each column's predictions from the start of a run or a stretch.
    pub rmse: Map<String, Value>,
    /// One less its square over the column's variance in all the data.
    pub r_squared: Map<String, Value>,
    /// The median time for which a prediction stays valid, as far as the data shows.
    pub horizon: f64,
    /// The mean squared error of one step, in the data's units.
    pub one_step: f64,
    /// The valid prediction time, as a share of a whole run. It is not a number if only stretches of the runs were held
    /// out, and most predictions outlast those.
    pub vpt: f64,
    /// False if no data could be spared, so that the figures are of data that shaped the model.
    pub held_out: bool,
}

impl Validation {
    /// From parts of the data's runs with their predictions. The 1-step error is left to the caller.
    pub(crate) fn new(model: &Model, data: &Runs, pair: [&Runs; 2], spreads: &[f64], held_out: bool) -> Self {
        let lengths: std::collections::HashMap<&str, usize> =
            data.iter().map(|run| (run.label, run.times.len())).collect();
        let deviation = model.deviation_or(|| spreads.to_vec());
        let runs = pair[0].iter().zip(pair[1].iter()).filter(|(run, _)| run.times.len() > 1);
        let (mut shares, mut times, mut outlasting) = (Vec::new(), Vec::new(), 0);
        for (run, predicted) in runs {
            let (valid, whole) =
                (model.valid_rows(run, predicted, &deviation, 0), lengths.get(run.label).copied().unwrap_or(0));
            // The rows that a start is estimated from are the beginning of a whole run all the same.
            let steps = if 2 * run.times.len() > whole { run.times.len() - 1 } else { whole - 1 };
            outlasting += usize::from(valid + 1 == run.times.len() && valid < steps);
            shares.push(valid as f64 / steps as f64);
            times.push(run.times[valid] - run.times[0]);
        }
        let vpt =
            if 2 * outlasting > shares.len() { f64::NAN } else { shares.iter().sum::<f64>() / shares.len() as f64 };
        let [rmse, r_squared] = model.errors(pair, spreads);
        Validation { rmse, r_squared, horizon: median(times), one_step: f64::NAN, vpt, held_out }
    }
}

impl Fit {
    /// Scores a found model on the `test` spans, and measures its errors for bands.
    pub(super) fn conclude(&mut self, data: Runs, test: &[Span]) -> Result<()> {
        let (model, options) = (&self.model, PredictOptions::default());
        let mut spreads = Scaling::moments(&data).1;
        spreads.truncate(model.seen.len());
        let fewest = model.smoother().map_or(2, |smoother| smoother.window);
        let test: Vec<Span> = test.iter().filter(|span| span.rows.len() > fewest).cloned().collect();
        if !test.is_empty() {
            self.judged = excerpt(&data, &test);
        }
        let (score, predicted) = model.scored(&self.judged, 0, &quiet)?;
        self.summary.validation = Validation::new(model, &data, [&self.judged, &predicted], &spreads, !test.is_empty());
        self.summary.validation.one_step = score.one_step;

        let (whole, is_stretch) = (Span::all(&data), |span: &Span| span.rows.len() < data.rows_of(span.run).len());
        let half = whole.iter().map(|span| span.rows.len()).max().unwrap_or(0) / 2;
        let needs_more = (test.is_empty() || test.iter().any(is_stretch)) && half > fewest;
        let others =
            if needs_more { excerpt(&data, &Span::windows(&whole, half, WINDOWS, WINDOWS)) } else { data.excerpt([]) };
        let further = (!others.is_empty()).then(|| model.predict(&others, &options, &quiet).ok()).flatten();
        let sets: Vec<_> =
            [[&self.judged, &predicted]].into_iter().chain(further.as_ref().map(|own| [&others, &own.runs])).collect();
        let errors = ForecastErrors::new(model, &sets, &spreads);

        (self.model.knowledge.errors, self.data) = (errors, data);
        Ok(())
    }

    /// The model's curves at the data's rows. Those of a found model are predictions from each run's start, and a run of
    /// one row has none.
    pub fn fitted(&self) -> Cow<'_, Runs> {
        self.curves_of(usize::MAX)
    }

    /// The same, of no fewer than the first `runs`.
    pub(super) fn curves_of(&self, runs: usize) -> Cow<'_, Runs> {
        if let Some(solved) = &self.solved {
            return Cow::Borrowed(&solved.fitted);
        }
        let drawn = || self.data.iter().filter(|run| run.times.len() > 1).take(runs);
        let some = (drawn().count() < self.data.len()).then(|| self.data.excerpt(drawn()));
        let data = some.as_ref().unwrap_or(&self.data);
        let is_noisy = self.summary.training.as_ref().is_some_and(|training| training.noisy);
        let refits = is_noisy && self.summary.is_explained() && self.data.values().len() <= MOST_REFITTED;
        let given = data.iter().map(|run| run.times.len()).max().filter(|_| refits);
        let prediction = self.model.predict(data, &PredictOptions { given, ..Default::default() }, &quiet);
        Cow::Owned(prediction.map_or_else(|_| data.excerpt([]), |own| own.runs))
    }
}
