//! Measured columns that drive a flow. They are the last of the data's columns.

use saltus_data::Runs;
use saltus_solve::{Drive, Request};
use serde::{Deserialize, Serialize};

/// How an input goes between its samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Between {
    Linear,
    Hold,
}

impl Between {
    /// A column that bends less than it moves is smooth. One that steps, or is new in every row, is held.
    pub fn of(data: &Runs, column: usize) -> Self {
        let (width, mut moves, mut bends) = (data.width(), 0.0, 0.0);
        for rows in data.iter().flat_map(|run| run.values.windows(3 * width).step_by(width)) {
            let [a, b, c] = [0, 1, 2].map(|row| rows[row * width + column]);
            (moves, bends) = (moves + (b - a).powi(2), bends + (a - 2.0 * b + c).powi(2));
        }
        if bends < moves { Between::Linear } else { Between::Hold }
    }
}

/// The inputs of each run, if there are any.
pub struct Drives<'a> {
    data: &'a Runs,
    /// For each row of each run, each input's value and its rate until the next row.
    pub values: Vec<Vec<f64>>,
}

impl<'a> Drives<'a> {
    pub fn new(inputs: &[Between], data: &'a Runs) -> Self {
        let (driven, first) = (if inputs.is_empty() { 0 } else { data.len() }, data.width() - inputs.len());
        let of_run = |run: usize| {
            let (rows, times) = (data.rows_of(run), data.times());
            let pair = |row: usize, column: usize| {
                let is_linear = inputs[column - first] == Between::Linear && row + 1 < rows.end;
                let rate = || (data.row(row + 1)[column] - data.row(row)[column]) / (times[row + 1] - times[row]);
                [data.row(row)[column], if is_linear { rate() } else { 0.0 }]
            };
            rows.clone().flat_map(|row| (first..data.width()).flat_map(move |column| pair(row, column))).collect()
        };
        Drives { data, values: (0..driven).map(of_run).collect() }
    }

    pub fn request<'r>(&'r self, run: usize, start: &'r [f64], times: &'r [f64]) -> Request<'r> {
        let drive = self.values.get(run).map(|values| Drive { times: self.data.run(run).times, values });
        Request { drive, seed: crate::simulate::seed_of_run(0, run), ..Request::new(start, times) }
    }
}
