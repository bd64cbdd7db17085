//! Bands around predictions, from the errors that a fit's own predictions made.

use saltus_data::{Column, Runs};

use saltus_model::{Description, Formula};

use crate::forecast_errors::ForecastErrors;
use crate::knowledge::Knowledge;
use crate::{Model, Result};

/// The columns, and then the two ends of the band of each of the first.
pub fn with_ends(columns: &[Column], banded: usize) -> Vec<Column> {
    let end = |column: &Column, end: &str| {
        let unit = column.unit().map_or(String::new(), |unit| format!(" ({unit})"));
        Column {
            name: format!("{}_{end}{unit}", if unit.is_empty() { &column.name } else { &column.symbol }),
            symbol: format!("{}_{end}", column.symbol),
        }
    };
    let ends = columns[..banded].iter().flat_map(|column| ["low", "high"].map(|side| end(column, side)));
    columns.iter().cloned().chain(ends).collect()
}

/// Gives the `observed` columns bands that hold a `share` of measurements. Those that the first `shown` columns have are
/// made no narrower.
pub fn widen(runs: &mut Runs, errors: &ForecastErrors, [observed, shown]: [usize; 2], share: f64) {
    let has_bands = runs.width() > shown;
    if !has_bands {
        runs.widen(with_ends(runs.columns(), observed).split_off(shown));
    }
    let width = runs.width();
    for run in 0..runs.len() {
        let (times, values) = runs.run_mut(run);
        for (time, row) in times.iter().zip(values.chunks_mut(width)) {
            for (column, low) in (0..observed).zip((shown..).step_by(2)) {
                let (mean, reach) = (row[column], errors.reach(column, time - times[0], share));
                let [least, most] = if has_bands { [row[low], row[low + 1]] } else { [mean; 2] };
                (row[low], row[low + 1]) = (least.min(mean - reach), most.max(mean + reach));
            }
        }
    }
}

/// Stretches the bands over the same bands around another prediction, as far as that goes.
pub fn cover(runs: &mut Runs, other: &Runs, [observed, shown]: [usize; 2]) {
    let width = runs.width();
    for (run, own) in other.iter().enumerate() {
        for (row, others) in runs.run_mut(run).1.chunks_mut(width).zip(own.values.chunks(other.width())) {
            for (column, low) in (0..observed).zip((shown..).step_by(2)) {
                let half = (row[column] - row[low]).min(row[low + 1] - row[column]);
                (row[low], row[low + 1]) =
                    (row[low].min(others[column] - half), row[low + 1].max(others[column] + half));
            }
        }
    }
}

impl Model {
    /// The same model with each flow that fits its data about as well.
    pub(crate) fn rivals(&self) -> Result<Vec<Model>> {
        let rival = |rates: &Vec<Option<String>>| {
            let rates = self
                .description
                .state
                .iter()
                .zip(rates)
                .filter_map(|(state, rate)| Some((&state.start.name, rate.as_ref()?)));
            let flow =
                rates.map(|(name, rate)| Formula::parse(name, 0, rate)).collect::<std::result::Result<_, _>>()?;
            let mut description = Description { flow, mechanics: None, ..self.described() };
            description.invariants.iter_mut().for_each(|law| law.is_kept = false);
            let mut knowledge = Knowledge { rivals: Vec::new(), ..self.knowledge.clone() };
            knowledge.starting.iter_mut().for_each(|starting| starting.constraints.clear());
            Ok(Model::new(description, None, knowledge)?)
        };
        self.knowledge.rivals.iter().map(rival).collect()
    }
}
