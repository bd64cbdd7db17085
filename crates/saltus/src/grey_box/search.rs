//! Brings a model file's guesses near the truth.
//!
//! A guess with the wrong number of events matches the data's first rows and no more. So the fit starts on a short
//! window and lengthens it a little at a time, which brings each event in while the model is still nearly right.

use rand::RngExt;
use rand_distr::StandardNormal;
use saltus_learn::{Noise, Random};

use super::comparison::{Comparison, Guess, Window};

const WINDOW_GROWTH: f64 = 1.3;
const ITERATIONS_PER_WINDOW: usize = 4;
/// A window of many rows is passed over if the guess misses them by little more than it did the last that was fitted.
const MANY_ROWS: usize = 2000;
const STILL_FITS: f64 = 1.2;
/// The search for a good guess looks at this much of the data, and tries this many guesses while the fit is poor.
pub const SEARCHED: Window = Window { runs: 4, rows: 20_000 };
const GUESSES: usize = 12;
/// A fit whose residuals are within this many times the noise needs no other guess.
const GOOD_ENOUGH: f64 = 3.0;
/// Events move as a network learns, so the rows around them are found anew this often.
const STEPS_PER_MASK: usize = 100;

/// Ever longer windows, up to all of `last`.
fn windows(comparison: &Comparison<'_>, last: Window, growth: f64) -> Vec<Window> {
    let longest = comparison.lengths(last).max().unwrap_or(0);
    let first = 4 + 2 * comparison.states.len().div_ceil(comparison.units.len());
    let rows =
        std::iter::successors(Some(first), |&rows| (rows < longest).then(|| (rows as f64 * growth).ceil() as usize));
    rows.map(|rows| Window { rows: rows.min(longest), ..last }).collect()
}

/// The noise of the observed columns, in their units.
pub fn noise_share(Comparison { data, units, .. }: &Comparison<'_>) -> f64 {
    let squares = Noise::at_most(data).into_iter().zip(units).map(|(noise, unit)| (noise / unit).powi(2));
    (squares.sum::<f64>() / units.len() as f64).sqrt()
}

/// Lengthens the window from the file's guess and, while the fit is poor, from others around it.
pub fn search(
    comparison: &mut Comparison<'_>,
    first: &Guess,
    random: &mut Random,
    carry_on: &mut impl FnMut(f64) -> bool,
) -> Guess {
    let (runs, noise) = (comparison.data.len(), noise_share(comparison).clamp(1e-5, 1e-1));
    let searched = Window { runs: runs.min(SEARCHED.runs), ..SEARCHED };
    let values = comparison.lengths(searched).sum::<usize>() * comparison.units.len();
    let mut lengthen = |comparison: &mut Comparison<'_>, guess: &mut Guess, windows: &[Window], done: f64| {
        let mut per_row = 0.0;
        for &window in windows.iter().take_while(|_| carry_on(done)) {
            let rows: usize = comparison.lengths(window).sum();
            if rows < MANY_ROWS || comparison.cost(guess, window) > STILL_FITS * per_row * rows as f64 {
                per_row = comparison.descend(guess, window, ITERATIONS_PER_WINDOW, noise.max(1e-2)) / rows as f64;
            }
        }
        carry_on(done)
    };
    let gradual = windows(comparison, searched, WINDOW_GROWTH);
    let mut best = (f64::INFINITY, first.clone());
    for attempt in 0..GUESSES {
        let mut guess = first.clone();
        // Later guesses differ from the file's and from the best so far by turns.
        let centre = if attempt % 2 == 0 { &best.1 } else { first };
        for &parameter in comparison.parameters.iter().filter(|_| attempt > 1) {
            let spread = comparison.size_of(parameter) * [0.1, 0.3, 1.0][attempt % 3];
            guess.weights[parameter] = comparison
                .bounded(parameter, centre.weights[parameter] + spread * random.sample::<f64, _>(StandardNormal));
        }
        // Short windows mislead where the first rows show nothing, so some guesses meet all rows at once.
        let windows = if attempt % 4 == 1 { &[searched] } else { &gradual[..] };
        let has_time = lengthen(comparison, &mut guess, windows, 0.7 * attempt as f64 / GUESSES as f64);
        let cost = comparison.descend(&mut guess, searched, usize::from(has_time) * 2 * ITERATIONS_PER_WINDOW, 0.0);
        if cost < best.0 {
            best = (cost, guess);
        }
        if best.0 <= values as f64 * (GOOD_ENOUGH * noise).powi(2) {
            break;
        }
    }
    let all = windows(comparison, Window { runs, rows: usize::MAX }, 2.0);
    let (short, long) = all.split_at(all.partition_point(|window| window.rows <= SEARCHED.rows));
    if runs > searched.runs {
        // With the parameters known, only the other runs' starts are left to find.
        let parameters = std::mem::take(&mut comparison.parameters);
        lengthen(comparison, &mut best.1, short, 0.75);
        comparison.parameters = parameters;
    }
    lengthen(comparison, &mut best.1, long, 0.8);
    best.1
}

pub fn with_networks(
    comparison: &mut Comparison<'_>,
    mut guess: Guess,
    steps: usize,
    carry_on: &mut impl FnMut(f64) -> bool,
) -> Guess {
    let windows = windows(comparison, Window { runs: comparison.data.len(), rows: usize::MAX }, 1.6);
    let mut taken = 0;
    for (index, &window) in windows.iter().enumerate() {
        // The last window gets a third of the steps.
        let end = if index + 1 == windows.len() { steps } else { 2 * steps * (index + 1) / (3 * (windows.len() - 1)) };
        comparison.descend(&mut guess, window, usize::from(carry_on(0.9 * taken as f64 / steps as f64)) * 2, 1.0);
        while taken < end && carry_on(0.9 * taken as f64 / steps as f64) {
            let (first, last) = (taken, end.min(taken + STEPS_PER_MASK));
            comparison.train(&mut guess, window, || {
                taken += 1;
                taken < last && carry_on(0.9 * taken as f64 / steps as f64)
            });
            // It has gone as far as this window can take it.
            if taken < first + 5 {
                break;
            }
        }
    }
    guess
}
