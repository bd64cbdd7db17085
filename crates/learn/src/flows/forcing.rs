//! The frequency of a force that depends on time.

use std::f64::consts::PI;

use faer::ColRef;

use crate::Evidence;
use crate::symbolic::{Basis, Term, Windows, number, simplest};

const MOST_TRIES: usize = 1500;
/// The force must explain this share of what the other terms leave.
const LEAST_SHARE: f64 = 0.4;

/// The cosine and the sine in time that best explain what `basis` leaves of some changes.
pub fn waves(evidence: &Evidence<'_>, windows: &Windows, basis: &Basis, changes: ColRef<'_, f64>) -> Option<[Term; 2]> {
    let (left, (times, weights, length)) = (basis.split(changes).1, windows.clock());
    let (first, last) = times.iter().fold((f64::MAX, f64::MIN), |(first, last), &t| (first.min(t), last.max(t)));
    let spacing = 0.5 * PI / (last - first);
    let tries = ((0.5 / evidence.split.step / spacing) as usize).min(MOST_TRIES);
    let power = |rate: f64| {
        let phases = times.iter().skip(length / 2).step_by(length).map(|time| (rate * time).sin_cos());
        let (sine, cosine) =
            phases.zip(left.iter()).fold((0.0, 0.0), |(a, b), ((sin, cos), left)| (a + sin * left, b + cos * left));
        sine * sine + cosine * cosine
    };
    let (peak, rough) =
        (2..tries).map(|k| k as f64 * spacing).map(|rate| (power(rate), rate)).max_by(|a, b| a.0.total_cmp(&b.0))?;
    if 2.0 * peak < 0.1 * LEAST_SHARE * left.squared_norm_l2() * left.nrows() as f64 {
        return None;
    }
    let residual = |rate: f64| {
        let integral = |window: usize, wave: usize| {
            (window * length..(window + 1) * length)
                .map(|row| weights[row] * (rate * times[row] - 0.5 * PI * wave as f64).cos())
                .sum()
        };
        let mut waves = faer::Mat::from_fn(left.nrows(), 2, integral);
        waves.col_iter_mut().for_each(|mut wave| wave.copy_from(basis.split(wave.as_ref()).1));
        Basis::of(waves.as_ref(), 0..2).regress(left.as_ref()).residual
    };
    let (mut rate, mut reach) = (rough, spacing);
    for _ in 0..34 {
        rate = [-reach, 0.0, reach]
            .map(|by| (residual(rate + by), rate + by))
            .into_iter()
            .min_by(|a, b| a.0.total_cmp(&b.0))?
            .1;
        reach *= 0.5;
    }
    let least = residual(rate);
    let room = if evidence.is_noisy() { 1.0 + 30.0 / left.nrows() as f64 } else { 2.0 };
    let round = (1..14)
        .map(|digits| simplest(rate, rate * 0.1_f64.powi(digits)).1)
        .find(|&round| residual(round) <= room * least);
    let wave = |name: &str| {
        Term::new(format!("{name}({} * {})", number(round.unwrap_or(rate)), Term::state(evidence.runs.width()).pattern))
    };
    (least < (1.0 - LEAST_SHARE) * left.squared_norm_l2()).then(|| ["cos", "sin"].map(wave))
}
