//! Fits networks through the solver, together with the other unknowns. The noise must be independent meanwhile.

use super::curves::Course;
use super::normal::curvatures;
use super::search::Windows;
use super::{Effort, Guess, Problem, Result, Scope, Shot};
use crate::minimise;

/// Events move as a network learns, so the rows around them are found anew this often.
const STEPS_PER_MASK: usize = 100;

impl Problem<'_> {
    /// The cost, its gradient in the networks' weights, and each shot's part of that in some unknowns' values. The first
    /// shot has all that goes through the parameters in the flow.
    fn gradient(&mut self, guess: &Guess, unknowns: &[usize], rows: usize) -> Result<(f64, Vec<f64>, Vec<Vec<f64>>)> {
        let courses: Vec<Course<'_>> = guess.shots.iter().map(|shot| shot.course(&self.records, rows)).collect();
        let curves = self.curves.follow(&courses, &vec![Vec::new(); courses.len()])?;
        let (mut cost, mut pulls) = (0.0, vec![Vec::new(); courses.len()]);
        for ((shot, curve), pulls) in guess.shots.iter().zip(&curves).zip(&mut pulls) {
            for (weighed, column) in self.weighed(shot, curve, rows).iter().zip(&self.columns) {
                cost += weighed.cost;
                for (part, source) in [column.mean].into_iter().chain(column.deviation).enumerate() {
                    let cells = weighed.cells.iter();
                    pulls
                        .extend(cells.map(|own| {
                            (own.row, source, 2.0 * (own.residual * own.by[part] + own.deviation_by[part]))
                        }));
                }
            }
        }
        let slots: Vec<usize> = unknowns.iter().map(|&k| self.unknowns[k].slot).collect();
        let (mut weights, mut own) =
            self.curves.pull_back(&courses, &vec![slots.clone(); courses.len()], &curves, &pulls)?;
        let networks = weights.split_off(self.curves.parameters);
        own[0].iter_mut().zip(&slots).for_each(|(slope, &slot)| *slope += weights.get(slot).unwrap_or(&0.0));
        Ok((cost, networks, own))
    }

    /// L-BFGS on the networks, the shared parameters and the starts together.
    pub fn train(&mut self, guess: &mut Guess, rows: usize, carry_on: impl FnMut() -> bool) -> Result<()> {
        self.price_anew(&mut [guess], rows)?;
        let (normals, offsets) = (self.linearise(&[guess], rows)?.remove(0), self.offsets());
        let is_trained =
            |k: &usize| self.unknowns[*k].scope == Scope::Shared || self.unknowns[*k].slot >= self.curves.parameters;
        let trained: Vec<usize> = (0..self.unknowns.len()).filter(is_trained).collect();
        let (shared, all_rows) = (
            curvatures(&normals, offsets[self.shared()]),
            guess.shots.iter().map(|shot| self.rows(shot, rows)).sum::<usize>(),
        );
        // Each unknown is measured by how much it moves the residuals, so that it is no stiffer than a network's weight.
        let unit = |curvature: f64| if curvature > 0.0 { (all_rows as f64 / curvature).sqrt() } else { 0.0 };
        let (first, unknowns) = (self.curves.networks().to_vec(), self.unknowns.clone());
        let (mut count, split) = (first.len() + self.shared(), self.shared());
        // For each shot and trained unknown, its place among the variables and its unit.
        let mut place = |shot: usize, k: usize| match k < split {
            true => (first.len() + k, unit(shared[offsets[k]])),
            false => {
                count += 1;
                (count - 1, unit(normals[shot].curvature(k)))
            }
        };
        let places: Vec<Vec<_>> =
            (0..guess.shots.len()).map(|shot| trained.iter().map(|&k| place(shot, k)).collect()).collect();
        let moved = |x: &[f64]| {
            let shot = |(shot, places): (&Shot, &Vec<(usize, f64)>)| {
                let mut shot = shot.clone();
                for (&k, &(place, unit)) in trained.iter().zip(places) {
                    shot.values[unknowns[k].slot] = unknowns[k].moved(shot.values[unknowns[k].slot], x[place] * unit);
                }
                shot
            };
            let weights: Vec<f64> = first.iter().zip(x).map(|(weight, change)| weight + change).collect();
            (weights, Guess { shots: guess.shots.iter().zip(&places).map(shot).collect(), ..guess.clone() })
        };
        let mut fault = None;
        let objective = |x: &[f64]| {
            let (weights, moved) = moved(x);
            let found = self.curves.set_networks(&weights).and_then(|()| self.gradient(&moved, &trained, rows));
            let (cost, mut gradient, own) = found.unwrap_or_else(|error| {
                fault = Some(error);
                (f64::INFINITY, Vec::new(), Vec::new())
            });
            gradient.resize(x.len(), 0.0);
            for ((shot, places), slopes) in moved.shots.iter().zip(&places).zip(own) {
                for ((&k, &(place, unit)), slope) in trained.iter().zip(places).zip(slopes) {
                    gradient[place] += slope * unit * unknowns[k].stretch(shot.values[unknowns[k].slot]);
                }
            }
            (cost, gradient.into_iter().map(|slope| if slope.is_finite() { slope } else { 0.0 }).collect())
        };
        let (weights, best) = moved(&minimise(vec![0.0; count], None, objective, carry_on));
        *guess = best;
        fault.map_or_else(|| self.curves.set_networks(&weights), Err)
    }

    /// Takes some `steps` in all, on ever longer windows or on whole records alone.
    pub fn train_through(
        &mut self,
        guess: &mut Guess,
        windows: Windows,
        steps: usize,
        carry_on: &mut dyn FnMut(f64) -> bool,
    ) -> Result<()> {
        let (windows, mut taken) = (self.windows(guess, windows), 0);
        for (index, &rows) in windows.iter().enumerate() {
            // The last window gets a third of the steps.
            let end =
                if index + 1 == windows.len() { steps } else { 2 * steps * (index + 1) / (3 * (windows.len() - 1)) };
            let iterations = 2 * usize::from(carry_on(taken as f64 / steps as f64));
            self.descend(&mut [guess], Effort { rows, iterations, caution: 1.0, ..Effort::FULL })?;
            while taken < end && carry_on(taken as f64 / steps as f64) {
                let (first, last) = (taken, end.min(taken + STEPS_PER_MASK));
                self.train(guess, rows, || {
                    taken += 1;
                    taken < last && carry_on(taken as f64 / steps as f64)
                })?;
                // It has gone as far as this window can take it.
                if taken < first + 5 {
                    break;
                }
            }
        }
        Ok(())
    }
}
