//! Poisson processes: of one rate, or of a rate that changes once.

use saltus_data::Events;

use super::Estimate;

/// A change has at least this many events on each side.
const FEWEST_BESIDE: usize = 3;

/// The rate of each mark.
pub struct Rates {
    pub rates: Vec<Estimate>,
    pub log_likelihood: f64,
}

impl Rates {
    pub fn fit(data: &Events) -> Self {
        Self::of(data, data.duration(), |_| true)
    }

    /// A mark that was not seen counts as half an event, so that it is rare and not impossible.
    fn of(data: &Events, exposure: f64, is_within: impl Fn(f64) -> bool) -> Self {
        let mut counts = vec![0.0; data.marks.len().max(1)];
        data.runs
            .iter()
            .flat_map(|run| run.scored())
            .for_each(|&(time, mark)| counts[mark] += f64::from(is_within(time)));
        let rates: Vec<Estimate> =
            counts.iter().map(|count| count.max(0.5)).map(|n| (n / exposure, Some(n.sqrt() / exposure))).collect();
        let log_likelihood =
            counts.iter().zip(&rates).map(|(count, (rate, _))| count * rate.ln() - rate * exposure).sum();
        Rates { rates, log_likelihood }
    }
}

pub struct Change {
    pub time: f64,
    pub before: Rates,
    pub after: Rates,
}

impl Change {
    /// The likeliest change of the total rate, midway between two events. Nothing, if they are too few.
    pub fn fit(data: &Events) -> Option<Self> {
        // Each time with its count of events, and its change in the number of runs being watched.
        let events = data.runs.iter().flat_map(|run| run.scored()).map(|&(time, _)| (time, 1, 0.0));
        let edges = data.runs.iter().flat_map(|run| [(run.window[0], 0, 1.0), (run.window[1], 0, -1.0)]);
        let mut moments: Vec<(f64, usize, f64)> = events.chain(edges).collect();
        moments.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (all, duration) = (data.count(), data.duration());
        let gain = |count: usize, exposure: f64| count as f64 * (count as f64 / exposure).ln();
        let (mut count, mut exposure, mut watched, mut best) = (0, 0.0, 0.0, None::<[f64; 3]>);
        for pair in moments.windows(2) {
            (count, watched) = (count + pair[0].1, watched + pair[0].2);
            let half = 0.5 * (pair[1].0 - pair[0].0);
            let before = exposure + watched * half;
            let value = gain(count, before) + gain(all - count, duration - before);
            if count.min(all - count) >= FEWEST_BESIDE
                && half > 0.0
                && value.is_finite()
                && best.is_none_or(|best| value > best[0])
            {
                best = Some([value, pair[0].0 + half, before]);
            }
            exposure = before + watched * half;
        }
        best.map(|[_, time, exposure]| Change {
            time,
            before: Rates::of(data, exposure, |own| own < time),
            after: Rates::of(data, duration - exposure, |own| own >= time),
        })
    }
}
