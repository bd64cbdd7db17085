//! A Poisson process whose rate rises and falls regularly, as by day and night.

use std::f64::consts::TAU;

use saltus_data::Events;

use super::Estimate;

const FEWEST_CYCLES: f64 = 2.5;
/// Frequencies are tried at this many for each cycle, and at most so many in all.
const TRIES_PER_CYCLE: f64 = 4.0;
const MOST_TRIES: usize = 6000;
const EVENTS_PER_CYCLE: f64 = 5.0;
/// The first so many events show the quickest rhythms. Longer stretches, thinned to as many, show slower ones.
const SEARCHED: usize = (MOST_TRIES as f64 * EVENTS_PER_CYCLE / TRIES_PER_CYCLE) as usize;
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

/// The highest point of the periodogram of some leading events.
struct Peak {
    power: f64,
    frequency: f64,
    spacing: f64,
    events: usize,
}

fn peak(data: &Events, origin: f64, events: usize) -> Option<Peak> {
    let (few, every) = (data.leading(events), events.div_ceil(2 * SEARCHED));
    let spacing = TAU / (few.span()[1] - origin) / TRIES_PER_CYCLE;
    let tries = MOST_TRIES.min((TRIES_PER_CYCLE * events as f64 / EVENTS_PER_CYCLE) as usize);
    let mut sums = vec![(0.0, 0.0); tries];
    for &(time, _) in few.runs.iter().flat_map(|run| run.scored()).step_by(every) {
        // An event's phase turns on by the same angle from one frequency to the next.
        let (sin, cos) = (spacing * (time - origin)).sin_cos();
        sums.iter_mut().fold((1.0, 0.0), |(x, y), sum| {
            *sum = (sum.0 + x, sum.1 + y);
            (x * cos - y * sin, x * sin + y * cos)
        });
    }
    let at = |(k, (x, y)): (usize, (f64, f64))| Peak {
        power: (x * x + y * y) / (events / every) as f64,
        frequency: k as f64 * spacing,
        spacing,
        events,
    };
    let peaks = sums.into_iter().enumerate().skip((TRIES_PER_CYCLE * FEWEST_CYCLES) as usize).map(at);
    peaks.max_by(|a, b| a.power.total_cmp(&b.power))
}

impl Rhythm {
    /// From the peak of the periodogram. Nothing, if the events are too few for several cycles.
    pub fn fit(data: &Events) -> Option<Self> {
        let ([origin, end], all) = (data.span(), data.count());
        let counts =
            std::iter::successors(Some(SEARCHED.min(all)), |&count| (count < all).then(|| all.min(100 * count)));
        let peaks = counts.filter(|&count| count > 0).filter_map(|count| peak(data, origin, count));
        let Peak { mut frequency, spacing: mut reach, events, .. } =
            peaks.max_by(|a, b| a.power.total_cmp(&b.power))?;
        // More events make the peak narrower, so they are taken in as it is closed in on.
        for round in 0.. {
            let part = data.leading(events << round.min(20));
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
