//! From the named arrays of a NumPy or MATLAB file to columns.

use std::sync::Arc;

use saltus_graph::formula::suggestion;

use super::Content;
use crate::read::MOST_COLUMNS;
use crate::read::roles::{could_be_time, is_reserved};
use crate::{Frame, ReadOptions, Series};

/// A view of numbers as rows and columns.
#[derive(Clone)]
pub struct Matrix {
    values: Arc<Vec<f64>>,
    first: usize,
    /// For the rows and for the columns, how many there are and how far apart.
    axes: [(usize, usize); 2],
}

/// An array, or a list of them, as a matrix for each run.
pub struct Variable {
    pub name: String,
    pub runs: Vec<Matrix>,
}

/// Three axes are runs, times and states. More give nothing.
pub fn matrices(values: Vec<f64>, shape: &[usize], is_column_major: bool) -> Vec<Matrix> {
    let stride =
        |axis: usize| if is_column_major { shape[..axis].iter().product() } else { shape[axis + 1..].iter().product() };
    let (values, axes): (_, Vec<(usize, usize)>) =
        (Arc::new(values), shape.iter().enumerate().map(|(axis, &length)| (length, stride(axis))).collect());
    let matrix = |first, axes| Matrix { values: values.clone(), first, axes };
    match axes[..] {
        _ if values.is_empty() || shape.iter().product::<usize>() != values.len() => Vec::new(),
        [] => vec![matrix(0, [(1, 0); 2])],
        [rows] => vec![matrix(0, [rows, (1, 0)])],
        [rows, columns] => vec![matrix(0, [rows, columns])],
        [(runs, apart), rows, columns] => (0..runs).map(|run| matrix(run * apart, [rows, columns])).collect(),
        _ => Vec::new(),
    }
}

impl Matrix {
    fn sizes(&self) -> [usize; 2] {
        self.axes.map(|axis| axis.0)
    }

    /// With an axis of this length as its rows, if it has one.
    fn with_rows(&self, rows: usize) -> Option<Matrix> {
        let [a, b] = self.axes;
        [[a, b], [b, a]].into_iter().find(|axes| axes[0].0 == rows).map(|axes| Matrix { axes, ..self.clone() })
    }

    fn column(&self, index: usize) -> Series<'static> {
        let (values, first, apart) = (self.values.clone(), self.first + index * self.axes[1].1, self.axes[0].1);
        Series::Numbers(Box::new(move |row| values[first + row * apart]))
    }
}

impl Variable {
    /// The last part of a name such as `trial.x`.
    fn field(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    fn is_time(&self) -> bool {
        could_be_time(self.field()) && self.runs.iter().all(|run| run.sizes().contains(&1))
    }

    fn scalar(&self) -> Option<f64> {
        self.runs.iter().all(|run| run.sizes() == [1, 1]).then(|| self.runs[0].values[self.runs[0].first])
    }

    /// Its matrix for each run, if they have these numbers of rows. One of times may serve them all.
    fn fitted(&self, lengths: &[usize]) -> Option<Vec<Matrix>> {
        let fits = self.runs.len() == lengths.len() || self.runs.len() == 1 && self.is_time();
        lengths.iter().zip(self.runs.iter().cycle()).map(|(&rows, run)| run.with_rows(rows).filter(|_| fits)).collect()
    }

    fn described(&self) -> String {
        let ([rows, columns], runs) = (self.runs[0].sizes(), self.runs.len());
        format!("`{}` ({}{rows} by {columns})", self.name, if runs > 1 { format!("{runs} of ") } else { String::new() })
    }
}

/// The variables that are asked for, or else all, side by side. `is_turned` says from a matrix's rows and columns
/// whether the latter are its times, where no vector beside it shows that.
pub fn frames(
    mut all: Vec<Variable>,
    is_turned: fn(usize, usize) -> bool,
    options: &ReadOptions,
) -> Result<Content, String> {
    all.retain(|variable| !variable.runs.is_empty());
    let step = all
        .iter()
        .find(|variable| variable.field() == "dt")
        .and_then(Variable::scalar)
        .filter(|step| *step > 0.0 && step.is_finite());
    all.retain(|variable| variable.scalar().is_none());
    let is_asked =
        |variable: &&Variable, name: &String| variable.name == *name || variable.name.starts_with(&format!("{name}."));
    if let Some(name) = options.variable.iter().find(|name| !all.iter().any(|variable| is_asked(&variable, name))) {
        return Err(format!("has no array `{name}`; {}", suggestion(name, all.iter().map(|variable| &variable.name))));
    }
    let mut chosen: Vec<&Variable> = all
        .iter()
        .filter(|variable| options.variable.is_empty() || options.variable.iter().any(|name| is_asked(variable, name)))
        .collect();
    let most = *chosen
        .iter()
        .rev()
        .max_by_key(|variable| variable.runs.len())
        .ok_or("holds no array of real numbers, of one to three axes")?;
    let along = |axis: usize| most.runs.iter().map(|run| run.sizes()[axis]).collect::<Vec<usize>>();
    let [rows, columns] = most.runs[0].sizes();
    let mut ways = if rows == 1 && chosen.len() > 1 || is_turned(rows, columns) {
        [along(1), along(0)]
    } else {
        [along(0), along(1)]
    };
    ways.sort_by_key(|lengths| {
        !all.iter().any(|variable| variable.is_time() && lengths[0] > 1 && variable.fitted(lengths).is_some())
    });
    let lengths = ways
        .into_iter()
        .find(|lengths| chosen.iter().all(|variable| variable.fitted(lengths).is_some()))
        .ok_or_else(|| {
            let listed: Vec<String> = chosen.iter().take(20).map(|variable| variable.described()).collect();
            format!("its arrays are not columns of one table: {}; choose among them with --variable", listed.join(", "))
        })?;
    let clocks: Vec<&Variable> =
        all.iter().filter(|variable| variable.is_time() && variable.fitted(&lengths).is_some()).collect();
    if let ([clock], None) = (&clocks[..], options.dt) {
        chosen.retain(|variable| variable.name != clock.name);
        chosen.insert(0, clock);
    }
    let mut frames: Vec<Frame<'static>> = lengths.iter().map(|&rows| Frame { rows, columns: Vec::new() }).collect();
    for variable in &chosen {
        let is_unique = chosen.iter().filter(|other| other.field() == variable.field()).count() == 1;
        let stem = match if is_unique { variable.field() } else { &variable.name } {
            name if clocks.len() == 1 && variable.is_time() && !is_reserved(name) => "t",
            name => name,
        };
        for (frame, matrix) in frames.iter_mut().zip(variable.fitted(&lengths).into_iter().flatten()) {
            let count = matrix.sizes()[1];
            let name = |index: usize| {
                if count == 1 || stem.is_empty() { stem.to_owned() } else { format!("{stem}{}", index + 1) }
            };
            frame.columns.extend((0..count.min(MOST_COLUMNS + 1)).map(|index| (name(index), matrix.column(index))));
        }
    }
    Ok(Content::Frames(frames, step))
}
