//! Trajectories of the same columns, each with its own times.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Column, Error, TimeUnit};

/// How a file's rows were timed and grouped, so that its like can be read the same way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub time: Option<String>,
    pub dt: Option<f64>,
    pub run: Option<String>,
    pub mark: Option<String>,
    pub long: Option<String>,
    pub time_unit: Option<TimeUnit>,
}

/// Trajectories of the same columns. They may differ in length, and be unevenly sampled.
#[derive(Clone, Debug, PartialEq)]
pub struct Runs {
    pub(crate) columns: Vec<Column>,
    pub(crate) labels: Vec<String>,
    /// Where each run begins, and where the last one ends.
    pub(crate) bounds: Vec<usize>,
    pub(crate) times: Vec<f64>,
    pub(crate) values: Vec<f64>,
    pub(crate) origin: Origin,
    pub(crate) form: String,
    pub(crate) notes: Vec<String>,
    /// By a column that groups runs, and then by a run's label.
    pub(crate) groups: BTreeMap<String, BTreeMap<String, String>>,
}

/// One trajectory.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    pub label: &'a str,
    pub times: &'a [f64],
    /// A row for each time.
    pub values: &'a [f64],
}

impl Run<'_> {
    /// Its first rows, `most` at most.
    pub fn leading(self, most: usize) -> Self {
        let rows = most.min(self.times.len());
        let values = &self.values[..rows * self.values.len() / self.times.len().max(1)];
        Run { times: &self.times[..rows], values, ..self }
    }
}

impl Runs {
    /// No runs yet, of the named columns.
    pub fn new<S: AsRef<str>>(names: &[S]) -> Self {
        Self::of(Column::all(names))
    }

    pub fn of(columns: Vec<Column>) -> Self {
        Runs {
            columns,
            labels: vec![],
            bounds: vec![0],
            times: vec![],
            values: vec![],
            origin: Origin::default(),
            form: String::new(),
            notes: vec![],
            groups: BTreeMap::new(),
        }
    }

    /// Adds measurements: finite values, a row for each of the rising `times`.
    pub fn push(&mut self, label: &str, times: &[f64], values: &[f64]) -> Result<(), Error> {
        let (rows, width) = (times.len(), self.width());
        let fault = if rows == 0 || width == 0 || values.len() != rows * width {
            format!(
                "{} values are not {rows} rows of {width}; give at least one row, and one for each time",
                values.len()
            )
        } else if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            format!("row {} of `{}` is {}; leave that row out", at / width, self.columns[at % width].name, values[at])
        } else if let Some(row) =
            (0..rows).find(|&row| !times[row].is_finite() || row > 0 && times[row] <= times[row - 1])
        {
            format!("time {} in row {row} is not later than the one before; sort the rows", times[row])
        } else {
            self.push_computed(label, times, values);
            return Ok(());
        };
        Err(Error(format!("run {label}: {fault}")))
    }

    /// Adds measurements for a model file's fit, in which a missing cell is not a number and replicates have one time.
    pub fn push_partial(&mut self, label: &str, times: &[f64], values: &[f64]) -> Result<(), Error> {
        let is_sound = times.is_sorted()
            && times.iter().all(|time| time.is_finite())
            && !values.iter().any(|value| value.is_infinite());
        if times.is_empty() || values.len() != times.len() * self.width() || !is_sound {
            return Err(Error(format!("run {label}: give a row for each time, in order, and nothing infinite")));
        }
        self.push_computed(label, times, values);
        Ok(())
    }

    /// Puts a run in a group, for the parameters of a model file that are `per` some column.
    pub fn set_group(&mut self, column: &str, label: &str, group: &str) {
        self.groups.entry(column.to_owned()).or_default().insert(label.to_owned(), group.to_owned());
    }

    pub fn group(&self, column: &str, label: &str) -> Option<&str> {
        self.groups.get(column)?.get(label).map(String::as_str)
    }

    /// The rows that have every value, and of replicates the first. A run with no such row is left out.
    pub fn complete(&self) -> std::borrow::Cow<'_, Runs> {
        if !self.values.iter().any(|value| value.is_nan())
            && self.iter().all(|run| run.times.is_sorted_by(|a, b| a < b))
        {
            return std::borrow::Cow::Borrowed(self);
        }
        let mut complete = self.excerpt([]);
        for run in self.iter() {
            let mut rows: Vec<_> = run
                .times
                .iter()
                .zip(run.values.chunks(self.width()))
                .filter(|(_, row)| !row.iter().any(|x| x.is_nan()))
                .collect();
            rows.dedup_by_key(|(time, _)| **time);
            let (times, rows): (Vec<f64>, Vec<&[f64]>) = rows.into_iter().unzip();
            if !times.is_empty() {
                complete.push_computed(run.label, &times, &rows.concat());
            }
        }
        std::borrow::Cow::Owned(complete)
    }

    /// Adds results, which need not be finite.
    pub fn push_computed(&mut self, label: &str, times: &[f64], values: &[f64]) {
        assert_eq!(values.len(), times.len() * self.width());
        self.labels.push(label.to_owned());
        self.times.extend(times);
        self.values.extend(values);
        self.bounds.push(self.times.len());
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// What kind of file they were read from, in words.
    pub fn form(&self) -> &str {
        &self.form
    }

    /// What reading left out, in words.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn into_values(self) -> Vec<f64> {
        self.values
    }

    /// The number of runs.
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    /// The rows of a run, among those of all runs.
    pub fn rows_of(&self, run: usize) -> Range<usize> {
        self.bounds[run]..self.bounds[run + 1]
    }

    /// The run that a row belongs to.
    pub fn run_of(&self, row: usize) -> usize {
        self.bounds.partition_point(|&bound| bound <= row) - 1
    }

    pub fn run(&self, run: usize) -> Run<'_> {
        self.part(run, self.rows_of(run))
    }

    /// Some rows of a run.
    pub fn part(&self, run: usize, rows: Range<usize>) -> Run<'_> {
        let values = &self.values[rows.start * self.width()..rows.end * self.width()];
        Run { label: &self.labels[run], times: &self.times[rows], values }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Run<'_>> {
        (0..self.len()).map(|run| self.run(run))
    }

    /// The times of all runs, one run after another.
    pub fn times(&self) -> &[f64] {
        &self.times
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width()..][..self.width()]
    }

    pub fn is_constant(&self, column: usize) -> bool {
        self.values.chunks(self.width()).all(|row| row[column] == self.values[column])
    }

    /// The times and values of a run, the values for changing.
    pub fn run_mut(&mut self, run: usize) -> (&[f64], &mut [f64]) {
        let (rows, width) = (self.rows_of(run), self.width());
        (&self.times[rows.clone()], &mut self.values[rows.start * width..rows.end * width])
    }

    /// Adds columns of zeros after the others, without a second copy of the data.
    pub fn widen(&mut self, more: Vec<Column>) {
        let (old, new) = (self.width(), self.width() + more.len());
        self.values.resize(self.times.len() * new, 0.0);
        for row in (0..self.times.len()).rev() {
            self.values.copy_within(row * old..(row + 1) * old, row * new);
            self.values[row * new + old..(row + 1) * new].fill(0.0);
        }
        self.columns.extend(more);
    }

    /// Begins a new run, under the same label, at each of some rows.
    pub fn cut_before(&mut self, rows: impl Iterator<Item = usize>) {
        let mut bounds: Vec<usize> = rows.chain(self.bounds.iter().copied()).collect();
        bounds.sort_unstable();
        bounds.dedup();
        self.labels = bounds[..bounds.len() - 1].iter().map(|&row| self.labels[self.run_of(row)].clone()).collect();
        self.bounds = bounds;
    }

    /// Some [parts](Self::part), as runs of their own.
    pub fn excerpt<'a>(&self, parts: impl IntoIterator<Item = Run<'a>>) -> Runs {
        let mut excerpt = Runs { groups: self.groups.clone(), ..Runs::of(self.columns.clone()) };
        parts.into_iter().for_each(|part| excerpt.push_computed(part.label, part.times, part.values));
        excerpt
    }

    /// The first rows of each run, `most` at most.
    pub fn leading(&self, most: usize) -> Runs {
        self.excerpt(self.iter().map(|run| run.leading(most)))
    }

    /// The given columns alone, in the given order.
    pub fn select(&self, indices: &[usize]) -> Runs {
        let values = self.values.chunks(self.width()).flat_map(|row| indices.iter().map(|&index| row[index]));
        self.with_values(indices.iter().map(|&index| self.columns[index].clone()).collect(), values.collect())
    }

    /// The same runs and times, of other columns.
    pub fn with_values(&self, columns: Vec<Column>, values: Vec<f64>) -> Runs {
        assert_eq!(values.len(), self.times.len() * columns.len());
        let (labels, bounds, times) = (self.labels.clone(), self.bounds.clone(), self.times.clone());
        Runs {
            columns,
            labels,
            bounds,
            times,
            values,
            origin: self.origin.clone(),
            groups: self.groups.clone(),
            ..Runs::of(Vec::new())
        }
    }
}
