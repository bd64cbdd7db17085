//! Measured columns that drive a flow. They are the last of the data's columns.

use saltus_data::{Run, Runs};
use saltus_learn::estimate::Knots;
pub use saltus_model::Between;

use crate::{Model, Result, require};

/// A column that bends less than it moves is smooth. One that steps, or is new in every row, is held.
pub fn between(data: &Runs, column: usize) -> Between {
    let (width, mut moves, mut bends) = (data.width(), 0.0, 0.0);
    for rows in data.iter().flat_map(|run| run.values.windows(3 * width).step_by(width)) {
        let [a, b, c] = [0, 1, 2].map(|row| rows[row * width + column]);
        (moves, bends) = (moves + (b - a).powi(2), bends + (a - 2.0 * b + c).powi(2));
    }
    if bends < moves { Between::Linear } else { Between::Hold }
}

/// For each row of a run, each input's value and its rate until the next row. A missing cell is bridged as the input
/// goes between its samples, and before the first of those it has that one's value.
pub fn driving(inputs: &[Between], run: Run<'_>) -> Vec<f64> {
    let (width, size) = (run.values.len() / run.times.len(), 2 * inputs.len());
    let mut values = vec![f64::NAN; run.times.len() * size];
    for (input, between) in inputs.iter().enumerate() {
        let cells =
            run.times.iter().copied().zip(run.values.iter().copied().skip(width - inputs.len() + input).step_by(width));
        let mut samples = cells.filter(|(_, value)| !value.is_nan()).peekable();
        let Some(mut last) = samples.next() else { continue };
        for (row, &time) in values.chunks_mut(size).zip(run.times) {
            last = std::iter::from_fn(|| samples.next_if(|sample| sample.0 <= time)).last().unwrap_or(last);
            let next = samples.peek().filter(|next| *between == Between::Linear && last.0 <= time && last.0 < next.0);
            let rate = next.map_or(0.0, |next| (next.1 - last.1) / (next.0 - last.0));
            row[2 * input..][..2].copy_from_slice(&[last.1 + rate * (time - last.0), rate]);
        }
    }
    values
}

impl Model {
    /// For each run of aligned data, the rows at which its inputs do anything but stay as they are.
    pub(crate) fn knots(&self, data: &Runs) -> Result<Vec<Knots>> {
        let (inputs, names) = (self.inputs(), &self.description.inputs);
        let of_run = |run: Run<'_>| {
            let (values, mut knots) = (driving(&inputs, run), Knots::default());
            for (row, &time) in values.chunks(2 * inputs.len().max(1)).zip(run.times) {
                if !(knots.values.ends_with(row) && row.iter().skip(1).step_by(2).all(|&rate| rate == 0.0)) {
                    knots.times.push(time);
                    knots.values.extend(row);
                }
            }
            let empty = knots.first().iter().position(|value| value.is_nan()).map(|at| &names[at / 2].name);
            empty.map_or(Ok(()), |name| {
                require(false, &format!("run {}: the input `{name}` has no values; give it one", run.label))
            })?;
            Ok(knots)
        };
        data.iter().map(of_run).collect()
    }
}
