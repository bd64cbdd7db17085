//! Where new measurements will lie, given what is open of the unknowns and the noise.

use faer::Col;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::curves::{Curve, Source};
use super::noise::Family;
use super::{Problem, Result, Shot, Spread, student_quantile};
use crate::Random;
use crate::statistics::quantile;

impl Problem<'_> {
    /// For each row and source: the mean, and how far below and above it the model's own doubt reaches. `reach` is in
    /// standard errors.
    fn linear_doubts(
        &mut self,
        shots: &[(Shot, Spread)],
        sources: &[Source],
        reach: f64,
    ) -> Result<Vec<Vec<[f64; 3]>>> {
        let free =
            |shot: &Shot| (0..self.unknowns.len()).filter(|&k| !shot.values[self.unknowns[k].slot].is_nan()).collect();
        let courses: Vec<_> = shots.iter().map(|(shot, _)| (shot, free(shot))).collect();
        self.over(&courses, usize::MAX, |this, shot, free, curve| {
            let covariance = &shots[shots.partition_point(|own| own.0.record < shot.record)].1.covariance;
            let doubt = |(row, source): (usize, Source)| {
                let slopes = || free.iter().zip(&curve.slopes).map(|(&k, own)| (k, own.at(row, source)));
                let variance: f64 =
                    slopes().flat_map(|(i, a)| slopes().map(move |(j, b)| a * b * covariance[(i, j)])).sum();
                [curve.values.at(row, source), reach * variance.abs().sqrt(), reach * variance.abs().sqrt()]
            };
            this.places_of(shot, sources).map(doubt).collect()
        })
    }

    fn places_of<'s>(&self, shot: &Shot, sources: &'s [Source]) -> impl Iterator<Item = (usize, Source)> + use<'s> {
        (0..self.rows(shot, usize::MAX)).flat_map(move |row| sources.iter().map(move |&source| (row, source)))
    }

    /// The same for one shot, from the quantiles of draws that are `wider` than its spread.
    fn drawn_doubts(
        &mut self,
        (shot, spread): &(Shot, Spread),
        sources: &[Source],
        [share, wider]: [f64; 2],
        count: usize,
    ) -> Result<Vec<[f64; 3]>> {
        let (root, mut random) = (spread.root(), Random::seed_from_u64(0));
        let mut draws = vec![shot.clone()];
        for _ in 0..count / 2 {
            let change = &root * Col::from_fn(root.ncols(), |_| random.sample::<f64, _>(StandardNormal));
            draws.extend([wider, -wider].map(|factor| {
                let mut draw = shot.clone();
                for (unknown, change) in self.unknowns.iter().zip(change.iter()) {
                    let value = &mut draw.values[unknown.slot];
                    *value = (*value + factor * change).clamp(unknown.bounds[0], unknown.bounds[1]);
                }
                draw
            }));
        }
        let means = self
            .along([shot], usize::MAX, |this, shot, curve| -> Vec<f64> {
                this.places_of(shot, sources).map(|(row, source)| curve.values.at(row, source)).collect()
            })?
            .remove(0);
        let changes = self.along(&draws, usize::MAX, |this, shot, curve| -> Vec<f32> {
            this.places_of(shot, sources)
                .zip(&means)
                .map(|((row, source), mean)| (curve.values.at(row, source) - mean) as f32)
                .collect()
        })?;
        let doubt = |(at, &mean): (usize, &f64)| {
            let all: Vec<f64> =
                changes.iter().map(|own| f64::from(own[at])).filter(|change| !change.is_nan()).collect();
            [mean, -quantile(all.clone(), 0.5 - 0.5 * share).min(0.0), quantile(all, 0.5 + 0.5 * share).max(0.0)]
        };
        Ok(means.iter().enumerate().map(doubt).collect())
    }

    /// For each shot, in the order of their records, and for each row and source: the mean, and the ends of a band that
    /// holds a `share` of new measurements. The first sources are the columns' means, and the others have no noise.
    /// A curve is no linear function of its unknowns beside a jump, so with events there are so many `draws` of those.
    pub fn bands(
        &mut self,
        shots: &[(Shot, Spread)],
        sources: &[Source],
        share: f64,
        freedom: f64,
        draws: usize,
    ) -> Result<Vec<Vec<[f64; 3]>>> {
        let (reach, normal) = (student_quantile(share, freedom), student_quantile(share, f64::INFINITY));
        let mut bands = match self.curves.subject().system.events.is_empty() || self.unknowns.is_empty() {
            true => self.linear_doubts(shots, sources, reach)?,
            false => shots
                .iter()
                .map(|own| self.drawn_doubts(own, sources, [share, reach / normal], draws))
                .collect::<Result<_>>()?,
        };
        let reaches: Vec<f64> = self
            .columns
            .iter()
            .map(|own| own.noise.tails.map_or(reach, |tails| student_quantile(share, tails.min(freedom))))
            .collect();
        let stated = |this: &Self, shot: &Shot, curve: Curve| -> Vec<f64> {
            let row = |row: usize| {
                this.columns
                    .iter()
                    .map(|own| own.deviation.map_or(f64::NAN, |source| curve.values.at(row, source)))
                    .collect::<Vec<_>>()
            };
            (0..this.rows(shot, usize::MAX)).flat_map(row).collect()
        };
        let is_stated = self.columns.iter().any(|column| column.deviation.is_some());
        let deviations = self.along(shots.iter().filter(|_| is_stated).map(|(shot, _)| shot), usize::MAX, stated)?;
        for (shot, bands) in bands.iter_mut().enumerate() {
            for (at, band) in bands.iter_mut().enumerate() {
                let ([mean, below, above], row, k) = (*band, at / sources.len(), at % sources.len());
                let Some(noise) = self.columns.get(k).map(|column| column.noise) else {
                    *band = [mean, mean - below, mean + above];
                    continue;
                };
                let stated =
                    deviations.get(shot).map(|own| own[row * self.columns.len() + k]).filter(|own| !own.is_nan());
                let scatter = reaches[k] * stated.unwrap_or_else(|| noise.deviation(mean));
                *band = match noise.family {
                    Family::Log => {
                        [mean, mean / scatter.hypot(below / mean).exp(), mean * scatter.hypot(above / mean).exp()]
                    }
                    Family::Counts => [mean, (mean - scatter.hypot(below)).max(0.0), mean + scatter.hypot(above)],
                    _ => [mean, mean - scatter.hypot(below), mean + scatter.hypot(above)],
                };
            }
        }
        Ok(bands)
    }
}
