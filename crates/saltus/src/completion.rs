//! From the data's columns to a learned system's whole state: the measured states, the velocities that are estimated
//! from them, and then the value and the rate of each input.

use saltus_data::{Column, Runs};
use saltus_learn::{Pair, Smoother};
use serde::Deserialize;

use crate::inputs::{Between, driving};

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Completion {
    pub smoother: Option<Smoother>,
    pub inputs: Vec<Between>,
}

impl Completion {
    pub fn is_needed(&self) -> bool {
        self.smoother.is_some() || !self.inputs.is_empty()
    }

    /// The columns of the whole state.
    pub fn columns(&self, measured: &[Column]) -> Vec<Column> {
        let (states, inputs) = measured.split_at(measured.len() - self.inputs.len());
        let mut columns = states.to_vec();
        let add_rate = |columns: &mut Vec<Column>, of: &Column| {
            let mut name = format!("v_{}", of.symbol);
            while measured.iter().chain(columns.iter()).any(|column| column.symbol == name) {
                name.insert(0, 'v');
            }
            columns.push(Column { symbol: name.clone(), name });
        };
        for &Pair { position, .. } in self.smoother.iter().flat_map(|smoother| &smoother.pairs) {
            add_rate(&mut columns, &states[position]);
        }
        for input in inputs {
            columns.push(input.clone());
            add_rate(&mut columns, input);
        }
        columns
    }

    pub fn apply(&self, data: &mut Runs) {
        let (columns, drives) = (
            self.columns(data.columns()),
            data.iter().filter(|_| !self.inputs.is_empty()).map(|run| driving(&self.inputs, run)).collect::<Vec<_>>(),
        );
        if !self.inputs.is_empty() {
            *data = data.select(&(0..data.width() - self.inputs.len()).collect::<Vec<_>>());
        }
        if self.is_needed() {
            data.widen(columns[data.width()..].to_vec());
        }
        self.smoother.iter().for_each(|smoother| smoother.apply(data));
        let size = 2 * self.inputs.len();
        for (run, drive) in drives.iter().enumerate() {
            let rows = data.run_mut(run).1.chunks_mut(columns.len()).zip(drive.chunks(size));
            rows.for_each(|(row, inputs)| row[columns.len() - size..].copy_from_slice(inputs));
        }
    }
}
