//! Brings a model file's guesses near the truth.
//!
//! A guess with the wrong number of events matches the data's first rows and no more. So the fit starts on a short
//! window and lengthens it a little at a time, which brings each event in while the model is still nearly right.

use rand::RngExt;
use rand_distr::StandardNormal;
use saltus_learn::{Noise, Random};

use super::comparison::{Comparison, Guess, Window};
use super::descent::picked;
use crate::Result;

const WINDOW_GROWTH: f64 = 1.3;
const ITERATIONS_PER_WINDOW: usize = 4;
/// A window of many rows is passed over if the guess misses them by little more than it did the last that was fitted.
const MANY_ROWS: usize = 2000;
const STILL_FITS: f64 = 1.2;
/// The search for a good guess looks at this much of the data, and tries this many guesses while the fit is poor.
pub const SEARCHED: Window = Window { runs: 4, rows: 20_000 };
pub const GUESSES: usize = 12;
/// Guesses go side by side while they have no more residuals than this in all, each with its slopes in memory.
const MOST_VALUES: usize = 1 << 22;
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

/// Takes guesses through ever longer windows, for as long as there is time.
fn lengthen(
    comparison: &mut Comparison<'_>,
    guesses: &mut [&mut Guess],
    windows: &[Window],
    caution: f64,
    mut carry_on: impl FnMut() -> bool,
) -> Result<()> {
    let (all, mut per_row): (Vec<usize>, _) = ((0..guesses.len()).collect(), vec![0.0; guesses.len()]);
    for &window in windows.iter().take_while(|_| carry_on()) {
        let rows: usize = comparison.lengths(window).sum();
        let costs = (rows >= MANY_ROWS).then(|| comparison.costs(&picked(guesses, &all), window)).transpose()?;
        let misses = |k: usize| costs.as_ref().is_none_or(|costs| costs[k] > STILL_FITS * per_row[k] * rows as f64);
        let missing = guesses.iter_mut().enumerate().filter(|&(k, _)| misses(k));
        let (indices, mut missing): (Vec<usize>, Vec<&mut Guess>) = missing.map(|(k, guess)| (k, &mut **guess)).unzip();
        let costs = comparison.descend(&mut missing, window, ITERATIONS_PER_WINDOW, caution)?;
        indices.into_iter().zip(costs).for_each(|(k, cost)| per_row[k] = cost / rows as f64);
    }
    Ok(())
}

/// The first two guesses are the file's. Later ones differ from that and from the best so far by turns, and those beyond
/// the usual number lie anywhere between a parameter's bounds, evenly in its logarithm if those have one sign.
fn guess_at(comparison: &Comparison<'_>, attempt: usize, [first, best]: [&Guess; 2], random: &mut Random) -> Guess {
    let (mut guess, centre) = (first.clone(), if attempt.is_multiple_of(2) { best } else { first });
    for &parameter in comparison.parameters.iter().filter(|_| attempt > 1) {
        let [low, high] = comparison.file.parameters[parameter].bounds;
        let spread = comparison.size_of(parameter) * [0.1, 0.3, 1.0][attempt % 3];
        let value = if attempt < GUESSES || !(high - low).is_finite() {
            centre.weights[parameter] + spread * random.sample::<f64, _>(StandardNormal)
        } else if low * high > 0.0 {
            low * (high / low).powf(random.random())
        } else {
            low + (high - low) * random.random::<f64>()
        };
        guess.weights[parameter] = comparison.bounded(parameter, value);
    }
    guess
}

/// Lengthens the window from the file's guess and from others: so many `together`, or else one after another while the
/// fit is poor.
pub fn search(
    comparison: &mut Comparison<'_>,
    first: &Guess,
    together: Option<usize>,
    random: &mut Random,
    carry_on: &mut impl FnMut(f64) -> bool,
) -> Result<Guess> {
    let (runs, noise) = (comparison.data.len(), noise_share(comparison).clamp(1e-5, 1e-1));
    let (searched, caution) = (Window { runs: runs.min(SEARCHED.runs), ..SEARCHED }, noise.max(1e-2));
    let values = comparison.lengths(searched).sum::<usize>() * comparison.units.len();
    let gradual = windows(comparison, searched, WINDOW_GROWTH);
    let (mut best, attempts) = ((f64::INFINITY, first.clone()), Vec::from_iter(0..together.unwrap_or(GUESSES)));
    let seed = Guess { starts: first.starts[..searched.runs].to_vec(), ..first.clone() };
    for round in attempts.chunks(together.map_or(1, |_| (MOST_VALUES / values).max(1))) {
        let done = 0.7 * round[0] as f64 / attempts.len() as f64;
        let mut guesses: Vec<Guess> =
            round.iter().map(|&attempt| guess_at(comparison, attempt, [&seed, &best.1], random)).collect();
        // Short windows mislead where the first rows show nothing, so some guesses meet all rows at once.
        for (is_abrupt, windows) in [(false, &gradual[..]), (true, &[searched])] {
            let own = guesses.iter_mut().zip(round).filter(|(_, attempt)| (*attempt % 4 == 1) == is_abrupt);
            lengthen(comparison, &mut own.map(|(guess, _)| guess).collect::<Vec<_>>(), windows, caution, || {
                carry_on(done)
            })?;
        }
        let (has_time, mut all) = (carry_on(done), guesses.iter_mut().collect::<Vec<_>>());
        let costs = comparison.descend(&mut all, searched, usize::from(has_time) * 2 * ITERATIONS_PER_WINDOW, 0.0)?;
        best = costs.into_iter().zip(guesses).fold(best, |best, own| if own.0 < best.0 { own } else { best });
        if !has_time || together.is_none() && best.0 <= values as f64 * (GOOD_ENOUGH * noise).powi(2) {
            break;
        }
    }
    let mut best = best.1;
    best.starts.extend_from_slice(&first.starts[best.starts.len()..]);
    let all = windows(comparison, Window { runs, rows: usize::MAX }, 2.0);
    let (short, long) = all.split_at(all.partition_point(|window| window.rows <= SEARCHED.rows));
    if runs > searched.runs {
        // With the parameters known, only the other runs' starts are left to find.
        let parameters = std::mem::take(&mut comparison.parameters);
        lengthen(comparison, &mut [&mut best], short, caution, || carry_on(0.75))?;
        comparison.parameters = parameters;
    }
    lengthen(comparison, &mut [&mut best], long, caution, || carry_on(0.8))?;
    Ok(best)
}

pub fn with_networks(
    comparison: &mut Comparison<'_>,
    mut guess: Guess,
    steps: usize,
    carry_on: &mut impl FnMut(f64) -> bool,
) -> Result<Guess> {
    let windows = windows(comparison, Window { runs: comparison.data.len(), rows: usize::MAX }, 1.6);
    let mut taken = 0;
    for (index, &window) in windows.iter().enumerate() {
        // The last window gets a third of the steps.
        let end = if index + 1 == windows.len() { steps } else { 2 * steps * (index + 1) / (3 * (windows.len() - 1)) };
        comparison.descend(
            &mut [&mut guess],
            window,
            usize::from(carry_on(0.9 * taken as f64 / steps as f64)) * 2,
            1.0,
        )?;
        while taken < end && carry_on(0.9 * taken as f64 / steps as f64) {
            let (first, last) = (taken, end.min(taken + STEPS_PER_MASK));
            comparison.train(&mut guess, window, || {
                taken += 1;
                taken < last && carry_on(0.9 * taken as f64 / steps as f64)
            })?;
            // It has gone as far as this window can take it.
            if taken < first + 5 {
                break;
            }
        }
    }
    Ok(guess)
}
