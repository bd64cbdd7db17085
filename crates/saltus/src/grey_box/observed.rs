//! Predictions from data that shows a model file's states in part, or that drives it.

use saltus_data::{Column, Runs};
use saltus_engine::{Batch, Program};
use saltus_solve::Solution;

use super::comparison::{Comparison, Window};
use crate::inputs::Drives;
use crate::model::Kind;
use crate::model_file::Written;
use crate::{Error, Model, Prediction, Progress, Result};

/// Without `--given`, an unobserved start is estimated from this many rows for each unknown in a column.
const ROWS_PER_UNKNOWN: usize = 5;

impl Model {
    /// This model file as it sees `data`: through `[observe]`, or else through those of its states that `data` has.
    pub(crate) fn observing(&self, data: &Runs) -> Result<Model> {
        let mut model = self.clone();
        if let Kind::Written(file) = &mut model.kind {
            let present: Vec<Column> =
                self.columns.iter().filter(|state| state.find_in(data.columns()).is_ok()).cloned().collect();
            file.observe_states(&self.columns, &present).map_err(Error)?;
            file.origin = Some(data.origin().clone());
        }
        Ok(model)
    }

    /// The model file, unless the data is simply its states.
    pub(crate) fn observed(&self) -> Option<&Written> {
        self.written().filter(|file| file.measured != self.columns || file.observed_as.contains(&None))
    }

    /// Predicts each run at its `times`. The columns are the observed ones, and then the other states.
    pub(crate) fn predict_observed(
        &self,
        file: &Written,
        data: &Runs,
        times: &[&[f64]],
        given: Option<usize>,
        progress: Progress<'_>,
    ) -> Result<Prediction> {
        let any_unknown =
            file.rates.iter().zip(&file.observed_as).any(|(rate, column)| rate.is_some() && column.is_none());
        let observed = data.width() - file.inputs.len();
        let moving = (0..self.columns.len()).filter(|&k| file.rates[k].is_some() && any_unknown).collect::<Vec<_>>();
        let fewest = moving.len().div_ceil(observed);
        let rows = given.unwrap_or(ROWS_PER_UNKNOWN * fewest).max(1);
        if let Some(run) = data.iter().find(|run| run.times.len().min(rows) < fewest) {
            let label = run.label;
            return Err(Error(format!(
                "run {label}: its unobserved start takes {fewest} rows to estimate; give more rows, or raise --given"
            )));
        }
        let leading = data.leading(rows);
        let mut comparison = Comparison::new(self, file, &leading, Vec::new(), moving)?;
        let mut guess = comparison.first_guess(self)?;
        for rows in std::iter::successors(Some(fewest + 1), |&shorter| (shorter < rows).then_some(2 * shorter)) {
            comparison.descend(&mut [&mut guess], Window { runs: data.len(), rows }, 30, 0.0)?;
        }

        let drives = Drives::new(&self.inputs(), data);
        let requests: Vec<_> = (0..data.len()).map(|run| drives.request(run, &guess.starts[run], times[run])).collect();
        let hidden = (0..self.columns().len())
            .filter(|&state| !file.measured.contains(&self.columns[state]))
            .collect::<Vec<_>>();
        let columns = file.measured[..observed].iter().chain(hidden.iter().map(|&state| &self.columns[state]));
        let mut prediction = Prediction { runs: Runs::of(columns.cloned().collect()), outcomes: Vec::new() };
        let mut observe = Batch::<f64>::new(&Program::new(file.observe.clone(), 2), 64);
        observe.share(&self.weights);
        let mut shown = |times: &[f64], states: &[f64], width: usize| {
            let inputs: Vec<f64> =
                times.iter().zip(states.chunks(width)).flat_map(|(time, state)| [&[*time], state].concat()).collect();
            let mut values = vec![0.0; states.len() / width * observed];
            observe.run(&inputs, &mut values, &mut []);
            let rows = values.chunks(observed).zip(states.chunks(width));
            rows.flat_map(|(values, state)| values.iter().copied().chain(hidden.iter().map(|&k| state[k])))
                .collect::<Vec<f64>>()
        };
        for (run, solution) in
            self.solver(&requests, self.settings())?.solve(&requests, &|_| progress(0.0))?.into_iter().enumerate()
        {
            let width = solution.state.len();
            let (samples, state) =
                (shown(times[run], &solution.samples, width), shown(&[solution.time], &solution.state, width));
            prediction.push(self, data.run(run).label, times[run], Solution { samples, state, ..solution }, None);
            progress(run as f64 / data.len() as f64);
        }
        Ok(prediction)
    }
}
