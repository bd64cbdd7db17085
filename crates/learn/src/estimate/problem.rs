//! A model, its records, their noise and the unknowns: the cost of a guess, and its normal equations.

use rayon::prelude::*;

use super::curves::{Course, Curve, Curves, Source};
use super::noise::{Cell, NoiseModel, Weighing};
use super::normal::Normal;
use super::{Guess, Record, Result, Scope, Shot, Unknown};

/// Shots are solved side by side while their curves and slopes have no more numbers than this.
const NUMBERS_AT_A_TIME: usize = 1 << 22;
/// A window with this many rows can do without part of its last.
const ROWS_TO_SPARE: usize = 10;

/// What one of the first columns of the records' rows measures.
#[derive(Clone, Debug)]
pub struct Column {
    pub mean: Source,
    pub deviation: Option<Source>,
    /// With an infinite deviation, the column is left out.
    pub noise: NoiseModel,
    /// A greater miss counts as this one.
    pub worst: f64,
    /// Whether an event can make it jump.
    pub jumps: bool,
}

pub struct Problem<'a> {
    pub curves: Curves,
    pub records: Vec<Record<'a>>,
    pub columns: Vec<Column>,
    /// Those that are each record's own come last.
    pub unknowns: Vec<Unknown>,
}

impl Problem<'_> {
    /// How many of the unknowns are no record's own.
    pub fn shared(&self) -> usize {
        self.unknowns.partition_point(|unknown| unknown.scope != Scope::Record)
    }

    /// For each of those, where its values begin among all that are shared, and then the number of those.
    pub fn offsets(&self) -> Vec<usize> {
        let count = |own: &Unknown| {
            if let Scope::Groups(groups) = &own.scope { 1 + groups.iter().max().unwrap_or(&0) } else { 1 }
        };
        let mut offsets = vec![0];
        self.unknowns[..self.shared()].iter().for_each(|own| offsets.push(offsets[offsets.len() - 1] + count(own)));
        offsets
    }

    fn places(&self, shot: &Shot, offsets: &[usize]) -> Vec<usize> {
        let group = |own: &Unknown| {
            if let Scope::Groups(groups) = &own.scope { groups[self.records[shot.record].run] } else { 0 }
        };
        self.unknowns[..offsets.len() - 1]
            .iter()
            .zip(offsets)
            .map(|(unknown, offset)| offset + group(unknown))
            .collect()
    }

    /// Whether a shot of a guess moves in an unknown.
    pub fn is_free(&self, guess: &Guess, shot: &Shot, unknown: usize) -> bool {
        !guess.held.contains(&unknown) && !shot.values[self.unknowns[unknown].slot].is_nan()
    }

    /// How many numbers a guess is free in.
    pub fn freedom(&self, guess: &Guess) -> usize {
        let own = |shot: &Shot| (self.shared()..self.unknowns.len()).filter(|&k| self.is_free(guess, shot, k)).count();
        self.offsets()[self.shared()] + guess.shots.iter().map(own).sum::<usize>()
    }

    /// The rows of a shot's record, `most` at most.
    pub fn rows(&self, shot: &Shot, most: usize) -> usize {
        self.records[shot.record].times.len().min(most)
    }

    /// The cells of a column that count, along a curve.
    pub fn cells<'c>(
        &'c self,
        shot: &'c Shot,
        curve: &'c Curve,
        column: usize,
        rows: usize,
    ) -> impl Iterator<Item = Cell> + 'c {
        let (record, own) = (&self.records[shot.record], &self.columns[column]);
        let rows = if own.noise.constant.is_finite() { self.rows(shot, rows) } else { 0 };
        let cell = move |row: usize| Cell {
            row,
            time: record.times[row],
            measured: record.cell(row, column),
            mean: curve.values.at(row, own.mean),
            deviation: own.deviation.map_or(0.0, |source| curve.values.at(row, source)),
        };
        let mut masked = shot.masked.iter().filter(|_| own.jumps).peekable();
        (0..rows).filter(move |row| masked.next_if_eq(&row).is_none()).map(cell).filter(|cell| !cell.measured.is_nan())
    }

    pub fn weighed(&self, shot: &Shot, curve: &Curve, rows: usize) -> Vec<Weighing> {
        let weigh = |(k, own): (usize, &Column)| own.noise.weigh(self.cells(shot, curve, k, rows), own.worst);
        self.columns.iter().enumerate().map(weigh).collect()
    }

    /// Solves each shot over its first `rows` rows, with the slopes in some unknowns, and gives what `work` makes of it.
    pub fn over<R: Send>(
        &mut self,
        shots: &[(&Shot, Vec<usize>)],
        rows: usize,
        work: impl Fn(&Self, &Shot, &[usize], Curve) -> R + Sync,
    ) -> Result<Vec<R>> {
        let (width, is_on_card) =
            (self.curves.subject().system.state_shape().cols, self.curves.subject().card.is_some());
        let (mut results, mut rest) = (Vec::new(), shots);
        while !rest.is_empty() {
            let mut room = NUMBERS_AT_A_TIME << (4 * usize::from(is_on_card));
            let fits = |(shot, unknowns): &&(&Shot, Vec<usize>)| {
                let size = self.rows(shot, rows) * width * (1 + unknowns.len());
                room.checked_sub(size).inspect(|&left| room = left).is_some()
            };
            let count = rest.iter().take_while(fits).count().max(1);
            let some = rest.split_off(..count).expect("they are among the rest");
            let courses: Vec<Course<'_>> = some.iter().map(|(shot, _)| shot.course(&self.records, rows)).collect();
            let slots: Vec<Vec<usize>> =
                some.iter().map(|(_, own)| own.iter().map(|&k| self.unknowns[k].slot).collect()).collect();
            let (curves, this) = (self.curves.follow(&courses, &slots)?, &*self);
            results.par_extend(
                curves.into_par_iter().zip(some).map(|(curve, (shot, unknowns))| work(this, shot, unknowns, curve)),
            );
        }
        Ok(results)
    }

    /// The same with no slopes.
    pub fn along<'s, R: Send>(
        &mut self,
        shots: impl IntoIterator<Item = &'s Shot>,
        rows: usize,
        work: impl Fn(&Self, &Shot, Curve) -> R + Sync,
    ) -> Result<Vec<R>> {
        let shots: Vec<_> = shots.into_iter().map(|shot| (shot, Vec::new())).collect();
        self.over(&shots, rows, |this, shot, _, curve| work(this, shot, curve))
    }

    /// Each prior that bears on a shot: its unknown, and the miss and its slope in the prior's deviations.
    fn priors<'s>(&'s self, shot: &'s Shot) -> impl Iterator<Item = (usize, f64, f64)> + 's {
        self.unknowns.iter().enumerate().filter_map(|(k, unknown)| {
            let ([mean, deviation], value) = (unknown.prior?, shot.values[unknown.slot]);
            Some((k, (value - mean) / deviation, unknown.stretch(value) / deviation))
        })
    }

    fn cost(&self, shot: &Shot, curve: &Curve, rows: usize) -> f64 {
        let beliefs: f64 = self.priors(shot).map(|(_, miss, _)| miss * miss).sum();
        self.weighed(shot, curve, rows).iter().map(|own| own.cost).sum::<f64>() + beliefs
    }

    /// Sets the shots' costs on their first `rows` rows.
    pub fn price(&mut self, guesses: &mut [&mut Guess], rows: usize) -> Result<()> {
        let costs = self.along(guesses.iter().flat_map(|guess| &guess.shots), rows, |this, shot, curve| {
            this.cost(shot, &curve, rows)
        })?;
        guesses.iter_mut().flat_map(|guess| &mut guess.shots).zip(costs).for_each(|(shot, cost)| shot.cost = cost);
        Ok(())
    }

    /// The same, with the masks that the guesses' own events need.
    pub fn price_anew(&mut self, guesses: &mut [&mut Guess], rows: usize) -> Result<()> {
        let priced = self.along(guesses.iter().flat_map(|guess| &guess.shots), rows, |this, shot, curve| {
            let shot =
                Shot { masked: this.around_jumps(shot, &curve, rows), ..Shot::new(shot.record, shot.values.clone()) };
            Shot { cost: this.cost(&shot, &curve, rows), ..shot }
        })?;
        guesses.iter_mut().flat_map(|guess| &mut guess.shots).zip(priced).for_each(|(shot, priced)| *shot = priced);
        Ok(())
    }

    /// The two rows around each event, in which the columns that jump are left out. There a slight change of the event's
    /// time makes the cost jump, and the gradient does not see it coming.
    fn around_jumps(&self, shot: &Shot, curve: &Curve, most: usize) -> Vec<usize> {
        let (times, count) = (&self.records[shot.record].times, self.rows(shot, most));
        let after = curve.solution.events.iter().map(|event| times.partition_point(|&time| time <= event.time));
        let mut rows: Vec<usize> =
            after.flat_map(|row| [row - 1, row]).filter(|row| (1..times.len()).contains(row)).collect();
        // An event may be just about to happen as the window ends.
        rows.extend(Some(count - 1).filter(|&last| last >= ROWS_TO_SPARE));
        rows.sort_unstable();
        rows.dedup();
        // A guess that fires all the time must not mask all of the data.
        if 2 * rows.len() > count || self.columns.iter().all(|column| !column.jumps) { Vec::new() } else { rows }
    }

    /// For each guess, each shot's normal equations, by forward mode.
    pub fn linearise(&mut self, guesses: &[&Guess], rows: usize) -> Result<Vec<Vec<Normal>>> {
        self.normals(guesses, rows, false)
    }

    /// Of one guess, each with its gradient's [`variance`](Normal::variance).
    pub fn linearise_fully(&mut self, guess: &Guess, rows: usize) -> Result<Vec<Normal>> {
        Ok(self.normals(&[guess], rows, true)?.remove(0))
    }

    fn normals(&mut self, guesses: &[&Guess], rows: usize, with_variance: bool) -> Result<Vec<Vec<Normal>>> {
        let free =
            |guess: &Guess, shot: &Shot| (0..self.unknowns.len()).filter(|&k| self.is_free(guess, shot, k)).collect();
        let shots = guesses.iter().flat_map(|guess| guess.shots.iter().map(move |shot| (shot, free(guess, shot))));
        let (shots, offsets): (Vec<_>, _) = (shots.collect(), self.offsets());
        let normal = |this: &Self, shot: &Shot, free: &[usize], curve: Curve| {
            this.normal(shot, free, &curve, rows, &offsets, with_variance)
        };
        let mut normals = self.over(&shots, rows, normal)?.into_iter();
        Ok(guesses.iter().map(|guess| normals.by_ref().take(guess.shots.len()).collect()).collect())
    }

    fn normal(
        &self,
        shot: &Shot,
        free: &[usize],
        curve: &Curve,
        rows: usize,
        offsets: &[usize],
        with_variance: bool,
    ) -> Normal {
        let weighed = self.weighed(shot, curve, rows);
        let columns = || weighed.iter().zip(&self.columns);
        let mut residuals: Vec<f64> =
            columns().flat_map(|(own, column)| own.residuals(column.noise.varies())).collect();
        residuals.extend(self.priors(shot).map(|(_, miss, _)| miss));
        let mut slopes = Vec::with_capacity(residuals.len() * self.unknowns.len());
        for (&unknown, changes) in free.iter().zip(&curve.slopes) {
            let stretch = self.unknowns[unknown].stretch(shot.values[self.unknowns[unknown].slot]);
            slopes.resize(unknown * residuals.len(), 0.0);
            for (own, column) in columns() {
                let at = |row: usize, source: Source| stretch * changes.at(row, source);
                let changes =
                    |row: usize| [at(row, column.mean), column.deviation.map_or(0.0, |source| at(row, source))];
                own.add_slopes(column.noise.varies(), changes, &mut slopes);
            }
            slopes.extend(self.priors(shot).map(|(k, _, slope)| if k == unknown { slope } else { 0.0 }));
        }
        slopes.resize(self.unknowns.len() * residuals.len(), 0.0);
        let cells = || weighed.iter().flat_map(|own| &own.cells);
        let mut normal = Normal::new(&residuals, &slopes, self.unknowns.len(), self.places(shot, offsets));
        if with_variance && self.columns.iter().any(|column| column.noise.correlation.is_some()) {
            let (mut coloured, mut first) = (slopes.clone(), 0);
            for (own, Column { noise, .. }) in
                columns().flat_map(|pair| vec![pair; 1 + usize::from(pair.1.noise.varies())])
            {
                let times: Vec<f64> = own.cells.iter().map(|cell| self.records[shot.record].times[cell.row]).collect();
                for (slopes, correlation) in
                    coloured.chunks_mut(residuals.len().max(1)).zip(noise.correlation.iter().cycle())
                {
                    correlation.colour(&times, &mut slopes[first..][..times.len()]);
                }
                first += times.len();
            }
            let [slopes, coloured] = [&slopes, &coloured]
                .map(|own| faer::MatRef::from_column_major_slice(own, residuals.len(), self.unknowns.len()));
            normal.variance = Some(slopes.transpose() * coloured);
        }
        Normal { squares: cells().map(|cell| cell.residual.powi(2)).sum(), cells: cells().count(), ..normal }
    }

    /// For each shot, its rows of misses in the columns' constant deviations. A cell that does not count has zero.
    pub fn misses(&mut self, guess: &Guess, rows: usize) -> Result<Vec<Vec<f64>>> {
        self.along(&guess.shots, rows, |this, shot, curve| {
            let mut misses = vec![0.0; this.rows(shot, rows) * this.columns.len()];
            for (k, Column { noise, worst, .. }) in this.columns.iter().enumerate() {
                for cell in this.cells(shot, &curve, k, rows) {
                    let miss = Some(noise.miss(&cell)).filter(|miss| miss.abs() < *worst).unwrap_or(*worst);
                    misses[cell.row * this.columns.len() + k] = miss / noise.constant;
                }
            }
            misses
        })
    }
}
