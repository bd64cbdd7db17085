//! Solves a model from the starts of measured runs.

use saltus_data::{Run, Runs};
use saltus_solve::Request;

use crate::grid::{Grid, check_size};
use crate::knowledge::Knowledge;
use crate::simulate::seed_of_run;
use crate::{Error, Model, Prediction, Progress, Result, require, require_positive};

/// When to predict. By default, at each run's own times.
#[derive(Clone, Debug, Default)]
pub struct PredictOptions {
    /// The last time of a grid that begins at each run's first. By default, the run's last.
    pub until: Option<f64>,
    /// The grid's spacing. By default, that of the training data.
    pub every: Option<f64>,
    /// How many leading rows may be looked at. By default, as many as the model needs.
    pub given: Option<usize>,
    /// Adds the columns `<name>_low` and `<name>_high`, between which this share of new measurements will lie.
    pub bands: Option<f64>,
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
        self.predict_with_bands(&data, &times, options.given, options.bands, progress)
    }

    /// Predicts each run at its own rising `times`, the first of which is that of its first row.
    pub fn predict_at(
        &self,
        data: &Runs,
        times: &[&[f64]],
        given: Option<usize>,
        progress: Progress<'_>,
    ) -> Result<Prediction> {
        self.predict_with_bands(data, times, given, None, progress)
    }

    /// The same, with [`bands`](PredictOptions::bands) if they are asked for.
    pub fn predict_with_bands(
        &self,
        data: &Runs,
        times: &[&[f64]],
        given: Option<usize>,
        bands: Option<f64>,
        progress: Progress<'_>,
    ) -> Result<Prediction> {
        let (data, Knowledge { starting, uncertainty, errors, .. }) = (self.align(data)?, &self.knowledge);
        require(
            bands.is_none_or(|share| share > 0.0 && share < 1.0),
            "--bands is a share between 0 and 1, such as 0.9",
        )?;
        let advice = "--bands needs what a fit finds of the errors, and this model has none; fit it, and predict from the fit's folder";
        require(bands.is_none() || uncertainty.is_some() || errors.is_some(), advice)?;
        let fits = |(run, times): (Run<'_>, &&[f64])| {
            times.first() == run.times.first() && times.is_sorted() && times[times.len() - 1].is_finite()
        };
        require(
            times.len() == data.len() && data.iter().zip(times).all(fits),
            "each run needs rising times that begin with its first row's",
        )?;
        let is_read_off = starting.is_some() || bands.is_none() && self.starts_from_first_rows(&data, given);
        let mut prediction = if is_read_off {
            let (starts, knots) = (self.starts(&data, given)?, self.knots(&data)?);
            let request = |(run, start): (usize, _)| Request {
                drive: knots[run].drive(),
                seed: seed_of_run(0, run),
                ..Request::new(start, times[run])
            };
            let requests: Vec<_> = starts.chunks(self.scaling.mean.len()).enumerate().map(request).collect();
            self.solve(&requests, |index| data.run(index).label.to_owned(), self.settings(), progress)?
        } else {
            self.predict_estimated(&data, times, given, bands, progress)?
        };
        if let Some((share, errors)) = bands.zip(errors.as_ref()) {
            let shown = prediction.runs.width() / if uncertainty.is_some() { 3 } else { 1 };
            crate::bands::widen(&mut prediction.runs, errors, [self.seen.len(), shown], share);
            for rival in self.rivals()? {
                let other = rival.predict_at(&data, times, given, progress)?.runs;
                crate::bands::cover(&mut prediction.runs, &other, [self.seen.len(), shown]);
            }
        }
        Ok(prediction)
    }

    /// Each run's grid, or none if the runs keep their own times.
    fn grids(&self, data: &Runs, options: &PredictOptions) -> Result<Vec<Vec<f64>>> {
        if options.until.is_none() && options.every.is_none() {
            return Ok(Vec::new());
        }
        let every = options.every.or(self.step());
        let every = every.ok_or_else(|| Error("the model has no step of its own; give --every".to_owned()))?;
        let grid =
            |run: Run<'_>| Grid::new(run.times[0], options.until.unwrap_or(run.times[run.times.len() - 1]), every);
        let grids = data.iter().map(grid).collect::<Result<Vec<_>>>()?;
        check_size(grids.iter().map(Grid::rows).sum(), self.columns.len())?;
        Ok(grids.iter().map(Grid::times).collect())
    }
}
