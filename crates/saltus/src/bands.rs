//! Bands around predictions, from the errors that a fit's own predictions made.

use saltus_data::{Column, Runs};

use crate::forecast_errors::ForecastErrors;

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
