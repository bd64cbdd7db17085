//! The times of events, in runs that were each watched over a window.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{Error, Origin};

/// Runs of event times. Each event has one of the `marks`.
#[derive(Clone, Debug)]
pub struct Events {
    pub runs: Vec<Sequence>,
    /// Empty if the events have none.
    pub marks: Vec<String>,
    /// How many events shared their time with an earlier one, and were moved off it.
    pub ties: usize,
    pub origin: Origin,
    /// What reading left out, in words.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Sequence {
    pub label: String,
    pub window: [f64; 2],
    /// The times in rising order, each with the number of its mark.
    pub events: Vec<(f64, usize)>,
    /// One if the window begins at the first event, which then says nothing of the rate. Otherwise zero.
    pub unscored: usize,
}

impl Sequence {
    pub fn scored(&self) -> &[(f64, usize)] {
        &self.events[self.unscored..]
    }

    pub fn duration(&self) -> f64 {
        self.window[1] - self.window[0]
    }
}

impl Events {
    /// From labelled runs of times and marks' numbers, in any order. Without a `window`, each run's is from its first
    /// event to its last.
    pub fn new(
        runs: Vec<(String, Vec<(f64, usize)>)>,
        marks: Vec<String>,
        window: Option<[f64; 2]>,
    ) -> Result<Self, Error> {
        if window.is_some_and(|[from, to]| !(from < to && (to - from).is_finite())) {
            return Err(Error("--window takes a start and a later end, as in 0,100".to_owned()));
        }
        let sequence = |(label, mut events): (String, Vec<(f64, usize)>)| {
            events.sort_by(|a, b| a.0.total_cmp(&b.0));
            let own = events.first().zip(events.last()).map(|(first, last)| [first.0, last.0]);
            let [from, to] =
                window.or(own).ok_or_else(|| Error(format!("run {label} has no events; give a --window")))?;
            let fault = match events.iter().find(|(time, _)| !(time.is_finite() && (from..=to).contains(time))) {
                None if events.iter().any(|&(_, mark)| mark >= marks.len().max(1)) => {
                    "has a mark with no name".to_owned()
                }
                None => return Ok(Sequence { label, window: [from, to], events, unscored: window.is_none().into() }),
                Some((time, _)) if !time.is_finite() => format!("has the time {time}; remove it"),
                Some((time, _)) => {
                    format!("has an event at {time}, outside the window from {from} to {to}; widen --window")
                }
            };
            Err(Error(format!("run {label} {fault}")))
        };
        let runs = runs.into_iter().map(sequence).collect::<Result<_, _>>()?;
        let mut all = Events { runs, marks, ties: 0, origin: Origin::default(), notes: Vec::new() };
        if !(all.duration() > 0.0 && all.duration().is_finite()) {
            return Err(Error("the events span no time; give more of them, or a --window".to_owned()));
        }
        if window.is_none() {
            all.share_an_end();
        }
        all.part_ties();
        Ok(all)
    }

    /// Many runs whose last events all lie within about an interval of the latest were watched until then. Ending each
    /// at its own would make the rate seem to rise towards the end.
    fn share_an_end(&mut self) {
        const MANY_RUNS: usize = 10;
        let end = self.span()[1];
        let slack = self.runs.iter().map(|run| end - run.window[1]).sum::<f64>() / self.runs.len() as f64;
        let usual_wait = self.gaps().map(|gap| gap * gap).sum::<f64>() / (2.0 * self.duration());
        if self.runs.len() >= MANY_RUNS && slack <= 3.0 * usual_wait {
            self.runs.iter_mut().for_each(|run| run.window[1] = end);
        }
    }

    fn gaps(&self) -> impl Iterator<Item = f64> {
        self.runs.iter().flat_map(|run| run.events.windows(2).map(|pair| pair[1].0 - pair[0].0))
    }

    /// Equal times come from a coarse clock, whose tick is taken to be the shortest gap. Left equal, they would pass
    /// for an infinite intensity, so each but the first is moved by a random part of a tick. Where they are common all
    /// events are, or the ticks would pass for a rhythm.
    fn part_ties(&mut self) {
        let tick = self.gaps().filter(|&gap| gap > 0.0).fold(f64::INFINITY, f64::min);
        self.ties = self.gaps().filter(|&gap| gap == 0.0).count();
        let (are_common, mut random) = (100 * self.ties > self.count().max(200), Xoshiro256PlusPlus::seed_from_u64(0));
        for Sequence { window: [from, to], events, unscored, .. } in &mut self.runs {
            let mut last = f64::NAN;
            for (index, (time, _)) in events.iter_mut().enumerate() {
                if std::mem::replace(&mut last, *time) == *time || are_common && index >= *unscored {
                    let shift = tick.min(*to - *from) * random.random::<f64>();
                    *time = if *time + shift <= *to { *time + shift } else { (*time - shift).max(*from) };
                }
            }
            events.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
    }

    /// The number of events that are scored.
    pub fn count(&self) -> usize {
        self.runs.iter().map(|run| run.scored().len()).sum()
    }

    pub fn duration(&self) -> f64 {
        self.runs.iter().map(Sequence::duration).sum()
    }

    /// The first `count` scored events of the runs, taken one after another.
    pub fn leading(&self, mut count: usize) -> Events {
        let part = |run: &Sequence| {
            let (own, is_whole) = (count.min(run.scored().len()), count > run.scored().len());
            let events = (count > 0).then(|| run.events[..run.unscored + own].to_vec())?;
            count -= own;
            let end = if is_whole { run.window[1] } else { events[events.len() - 1].0 };
            Some(Sequence { label: run.label.clone(), window: [run.window[0], end], events, unscored: run.unscored })
        };
        self.with_runs(self.runs.iter().map_while(part).collect())
    }

    /// With each time changed in a way that keeps their order.
    pub fn retimed(&self, change: impl Fn(f64) -> f64) -> Events {
        let part = |run: &Sequence| Sequence {
            label: run.label.clone(),
            window: run.window.map(&change),
            events: run.events.iter().map(|&(time, mark)| (change(time), mark)).collect(),
            unscored: run.unscored,
        };
        self.with_runs(self.runs.iter().map(part).collect())
    }

    fn with_runs(&self, runs: Vec<Sequence>) -> Events {
        Events { runs, marks: self.marks.clone(), ties: self.ties, origin: self.origin.clone(), notes: Vec::new() }
    }

    /// From the earliest window's start to the latest one's end.
    pub fn span(&self) -> [f64; 2] {
        let widen = |[from, to]: [f64; 2], run: &Sequence| [from.min(run.window[0]), to.max(run.window[1])];
        self.runs.iter().fold([f64::INFINITY, f64::NEG_INFINITY], widen)
    }
}
