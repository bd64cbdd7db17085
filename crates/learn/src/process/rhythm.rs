//! A Poisson process whose rate rises and falls regularly, as by day and night.

use std::f64::consts::TAU;

use saltus_data::Events;

use super::Estimate;

const FEWEST_CYCLES: f64 = 2.5;
/// Frequencies are tried at this many for each cycle, and at most so many in all.
const TRIES_PER_CYCLE: f64 = 4.0;
const MOST_TRIES: usize = 6000;
const EVENTS_PER_CYCLE: f64 = 5.0;
/// The peak is first looked for among this many events.
const SEARCHED: usize = 20_000;
/// The rate is never quite zero, so that no event is impossible.
const DEEPEST: f64 = 0.98;

/// The rate is its mean times `1 + depth cos(2π (t − peak) / period)`.
pub struct Rhythm {
    pub period: Estimate,
    pub depth: Estimate,
    pub peak: Estimate,
}

/// The sums of the cosines and the sines of the events' phases, less what a steady rate would give.
fn resultant(data: &Events, origin: f64, frequency: f64) -> [f64; 2] {
    let (mut sums, rate) = ([0.0; 2], data.count() as f64 / data.duration());
    for run in &data.runs {
        let wave = |time: f64| (frequency * (time - origin)).sin_cos();
        let [from, to] = run.window.map(wave);
        let steady = [rate * (to.0 - from.0) / frequency, rate * (from.1 - to.1) / frequency];
        let own = run
            .scored()
            .iter()
            .map(|event| wave(event.0))
            .fold((0.0, 0.0), |sum, wave| (sum.0 + wave.0, sum.1 + wave.1));
        sums = [sums[0] + own.1 - steady[0], sums[1] + own.0 - steady[1]];
    }
    sums
}

/// The multiple of `spacing` at which the events' phases agree most. Each event's phase turns on from one to the next.
fn strongest(data: &Events, origin: f64, spacing: f64, tries: std::ops::Range<usize>) -> Option<f64> {
    let mut sums = vec![(0.0, 0.0); tries.end];
    for &(time, _) in data.runs.iter().flat_map(|run| run.scored()) {
        let (sin, cos) = (spacing * (time - origin)).sin_cos();
        sums.iter_mut().fold((1.0, 0.0), |(x, y), sum| {
            *sum = (sum.0 + x, sum.1 + y);
            (x * cos - y * sin, x * sin + y * cos)
        });
    }
    let power = |&k: &usize| sums[k].0.hypot(sums[k].1);
    tries.max_by(|a, b| power(a).total_cmp(&power(b))).map(|k| k as f64 * spacing)
}

impl Rhythm {
    /// From the peak of the periodogram (Lewis, 1970). Nothing, if the events are too few for several cycles.
    pub fn fit(data: &Events) -> Option<Self> {
        let (few, [origin, end]) = (data.leading(SEARCHED), data.span());
        let mut reach = TAU / (few.span()[1] - origin) / TRIES_PER_CYCLE;
        let most = (TRIES_PER_CYCLE * few.count() as f64 / EVENTS_PER_CYCLE) as usize;
        let mut frequency =
            strongest(&few, origin, reach, (TRIES_PER_CYCLE * FEWEST_CYCLES) as usize..most.min(MOST_TRIES))?;
        // More events make the peak narrower, so they are taken in as it is closed in on.
        for round in 0.. {
            let part = data.leading(SEARCHED << round.min(20));
            let power = |frequency: f64| resultant(&part, origin, frequency).iter().map(|sum| sum * sum).sum::<f64>();
            let tried = [-0.5, 0.0, 0.5].map(|by| (power(frequency + by * reach), frequency + by * reach));
            (frequency, reach) = (tried.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?.1, 0.5 * reach);
            if reach * (end - origin) < 0.02 {
                break;
            }
        }
        let ([cosine, sine], count, period) =
            (resultant(data, origin, frequency), data.count() as f64, TAU / frequency);
        let (depth, error) = ((2.0 * cosine.hypot(sine) / count).min(DEEPEST), (2.0 / count).sqrt());
        let period_error = 12_f64.sqrt() * error / depth / (end - origin) * period / frequency;
        Some(Rhythm {
            period: (period, Some(period_error)),
            depth: (depth, Some(error)),
            peak: (origin + sine.atan2(cosine).rem_euclid(TAU) / frequency, Some(2.0 * error / depth / frequency)),
        })
    }
}
