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
    /// That mean over the data's own, which differs where a cycle is cut short.
    pub level: f64,
}

/// The rate over its mean in the data, by least squares, as `level + cosine cos + sine sin`.
struct Wave {
    level: f64,
    cosine: f64,
    sine: f64,
    /// The variance that it explains.
    power: f64,
}

impl Wave {
    fn fit(data: &Events, origin: f64, frequency: f64) -> Self {
        let over_time = |frequency: f64| {
            let ends = data.runs.iter().map(|run| run.window.map(|time| (frequency * (time - origin)).sin_cos()));
            let sums = ends.fold([0.0; 2], |sums, [from, to]| [sums[0] + to.0 - from.0, sums[1] + from.1 - to.1]);
            sums.map(|sum| sum / frequency / data.duration())
        };
        let ([cos, sin], [cos_twice, sin_twice]) = (over_time(frequency), over_time(2.0 * frequency));
        let phases =
            data.runs.iter().flat_map(|run| run.scored()).map(|event| (frequency * (event.0 - origin)).sin_cos());
        let [x, y] = phases
            .fold([0.0; 2], |[x, y], (own_sin, own_cos)| [x + own_cos - cos, y + own_sin - sin])
            .map(|sum| sum / data.count() as f64);
        let (xx, xy, yy) =
            (0.5 + 0.5 * cos_twice - cos * cos, 0.5 * sin_twice - cos * sin, 0.5 - 0.5 * cos_twice - sin * sin);
        // Short runs may all fall at one phase.
        let determinant = (xx * yy - xy * xy).max(1e-3);
        let (cosine, sine) = ((yy * x - xy * y) / determinant, (xx * y - xy * x) / determinant);
        Wave { level: 1.0 - cosine * cos - sine * sin, cosine, sine, power: cosine * x + sine * y }
    }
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
            let power = |frequency: f64| Wave::fit(&part, origin, frequency).power;
            let tried = [-0.5, 0.0, 0.5].map(|by| (power(frequency + by * reach), frequency + by * reach));
            (frequency, reach) = (tried.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?.1, 0.5 * reach);
            if reach * (end - origin) < 0.02 {
                break;
            }
        }
        let (Wave { level, cosine, sine, .. }, period) = (Wave::fit(data, origin, frequency), TAU / frequency);
        let (depth, error) = ((cosine.hypot(sine) / level).min(DEEPEST), (2.0 / all as f64).sqrt());
        let period_error = 12_f64.sqrt() * error / depth / (end - origin) * period / frequency;
        (level > 0.0).then_some(Rhythm {
            level,
            period: (period, Some(period_error)),
            depth: (depth, Some(error)),
            peak: (origin + sine.atan2(cosine).rem_euclid(TAU) / frequency, Some(2.0 * error / depth / frequency)),
        })
    }
}
