//! What makes a model file and its data unfit for each other, and where.

use saltus_data::Runs;
use saltus_graph::formula::suggestion;
use saltus_learn::estimate::{Family, Guess, Problem};
use saltus_model::NoiseKind;

use crate::{Error, Model, Result};

fn at(data: &Runs, run: usize, time: f64, column: usize, fault: &str) -> Error {
    Error(format!("`{}` at t = {time} of run {}: {fault}", data.columns()[column].name, data.run(run).label))
}

impl Model {
    /// Each stated noise must be of something that is observed, and have a likelihood for all its cells.
    pub(super) fn check_cells(&self, data: &Runs) -> Result<()> {
        let names = || self.file.observed.iter().map(|own| &own.name);
        if let Some(noise) = self.file.noise.iter().find(|noise| names().all(|name| *name != noise.name)) {
            let advice = suggestion(&noise.name, names());
            return Err(Error(format!(
                "line {}: [noise] has `{}`, which is not observed; {advice}",
                noise.line, noise.name
            )));
        }
        for column in 0..self.seen.len() {
            let cells = || data.values().iter().skip(column).step_by(data.width());
            let (row, fault) = match self.stated_noise(column).map(|noise| noise.kind) {
                _ if cells().all(|cell| cell.is_nan()) => {
                    (Some(0), "the column has no values; fill it in, or leave it out")
                }
                Some(NoiseKind::Log) => (
                    cells().position(|&cell| cell <= 0.0),
                    "`log` noise needs a positive value; leave the cell empty, or let the noise be found",
                ),
                Some(NoiseKind::Counts) => (
                    cells().position(|&cell| cell < 0.0),
                    "a count cannot be negative; correct it, or let the noise be found",
                ),
                _ => (None, ""),
            };
            if let Some(row) = row {
                return Err(at(data, data.run_of(row), data.times()[row], column, fault));
            }
        }
        Ok(())
    }

    /// Where a solution gets to its end, each cell must have a likelihood.
    pub(super) fn check_likelihood(&self, data: &Runs, problem: &mut Problem<'_>, guess: &Guess) -> Result<()> {
        let faults = problem.along(&guess.shots, usize::MAX, |problem, shot, curve| {
            let of_column = |(column, own): (usize, &saltus_learn::estimate::Column)| {
                let is_proportional = self.stated_noise(column).is_some_and(|noise| noise.kind == NoiseKind::Proportional);
                problem.cells(shot, &curve, column, usize::MAX).find_map(|cell| {
                    let fault = match own.noise.family {
                        _ if !cell.mean.is_finite() => "the model has no value here; check its formula, or leave the cell empty",
                        Family::Log if cell.mean <= 0.0 => "the model is not positive here, as `log` noise needs; leave the cell empty, or let the noise be found",
                        Family::Stated if !(cell.deviation > 0.0 && cell.deviation.is_finite()) => "its `sd` is missing or not positive; give it one",
                        _ if is_proportional && cell.mean == 0.0 && cell.measured != 0.0 => "the model is zero here, and so is `proportional` noise; leave the cell empty, or let the noise be found",
                        _ => return None,
                    };
                    Some(at(data, problem.records[shot.record].run, cell.time, column, fault))
                })
            };
            problem.columns.iter().enumerate().filter(|_| curve.solution.status.is_complete()).find_map(of_column)
        })?;
        faults.into_iter().flatten().next().map_or(Ok(()), Err)
    }
}
