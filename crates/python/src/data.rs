//! Paths and columns from Python, as sources of tables.

use std::path::PathBuf;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use saltus::{ReadOptions, Runs};
use saltus_data::{Frame, Series, Source};

#[derive(FromPyObject)]
pub enum Column<'py> {
    Numbers(PyReadonlyArray1<'py, f64>),
    Moments(PyReadonlyArray1<'py, i64>),
    Text(Vec<String>),
}

#[derive(FromPyObject)]
pub enum Data<'py> {
    Files(Vec<PathBuf>),
    /// The argument's name, and each frame's named columns.
    Frames(String, Vec<Vec<(String, Column<'py>)>>),
}

impl Column<'_> {
    fn series(&self) -> (usize, Series<'_>) {
        match self {
            Column::Numbers(values) => {
                let values = values.as_array();
                (values.len(), Series::Numbers(Box::new(move |row| values[row])))
            }
            Column::Moments(values) => {
                let values = values.as_array();
                (values.len(), Series::Moments(Box::new(move |row| values[row])))
            }
            Column::Text(cells) => (cells.len(), Series::Text(cells.clone())),
        }
    }
}

impl Data<'_> {
    pub fn sources(&self) -> PyResult<Vec<Source<'_>>> {
        let (name, frames) = match self {
            Data::Files(paths) => return Ok(Source::files(paths)),
            Data::Frames(name, frames) => (name, frames),
        };
        let mut all = Vec::new();
        for columns in frames {
            let (lengths, series): (Vec<usize>, Vec<_>) = columns.iter().map(|(_, column)| column.series()).unzip();
            let rows = lengths.first().copied().unwrap_or(0);
            if lengths.iter().any(|&length| length != rows) {
                return Err(crate::refusal(format!("{name}: its columns and times differ in length: {lengths:?}")));
            }
            all.push(Frame { rows, columns: columns.iter().map(|column| column.0.clone()).zip(series).collect() });
        }
        Ok(vec![Source::Memory(name, all)])
    }
}

/// Unless a model file can do without it, a missing value in memory is refused, as a program can drop it more knowingly than Saltus could.
pub fn read(sources: Vec<Source<'_>>, options: ReadOptions) -> saltus::Result<Runs> {
    let is_strict = matches!(sources.first(), Some(Source::Memory(..)));
    Ok(saltus_data::read(sources, &ReadOptions { is_strict, ..options })?)
}
