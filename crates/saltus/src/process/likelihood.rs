//! The likelihood of event times under a model file's threshold events.
//!
//! The solver follows the data: each of its events is a kick that applies the model's update and adds the logarithm of
//! the intensity to a state, while the countdowns run on below zero and so integrate the intensities.

use saltus_data::{Events, Sequence};
use saltus_graph::formula::suggestion;
use saltus_graph::{Axis, Function, Var};
use saltus_solve::{Kick, Occurrence, Request, Settings, Solution, Solver, System, Variation};

use crate::{Error, Model, Result, require};

pub struct Likelihood {
    pub solver: Solver<f64>,
    /// The event and the mark of each kick. As many kicks again do the same without being scored.
    kinds: Vec<(usize, usize)>,
    labels: Vec<String>,
    countdowns: Vec<usize>,
    surprise: usize,
    states: usize,
}

/// A run of data, as the solver is to follow it.
pub struct Track {
    pub start: Vec<f64>,
    pub times: Vec<f64>,
    pub kicks: Vec<Kick>,
}

impl Track {
    pub fn request(&self) -> Request<'_> {
        Request { kicks: &self.kicks, ..Request::new(&self.start, &self.times) }
    }
}

impl Likelihood {
    pub fn new(model: &Model, settings: Settings) -> Result<Self> {
        let advice = "the model is no point process; give it an event with a `rate` and no `threshold`";
        let file = &model.file;
        let (system, mut kinds, mut countdowns) = (&model.system, Vec::new(), Vec::new());
        let pick = |event: usize| file.marks[event].as_ref().and_then(|marks| Some((marks.pick?, marks.names.len())));
        for (index, event) in system.events.iter().enumerate() {
            let Some(countdown) = event.chance.random_countdown() else { continue };
            let fault = format!(
                "`{}` draws numbers in its `set` that data would not show; give it `marks` instead",
                event.name
            );
            require(event.chance.draws.len() == 1 + usize::from(pick(index).is_some()), &fault)?;
            kinds.extend((0..pick(index).map_or(1, |(_, count)| count)).map(|mark| (index, mark)));
            countdowns.push(countdown);
        }
        let surprise = file.spelt.surprise.filter(|_| !kinds.is_empty()).ok_or_else(|| Error(advice.to_owned()))?;
        let kick = |&(event, mark): &(usize, usize), is_scored: bool| {
            let own = &system.events[event];
            let countdown = own.chance.countdown.expect("it is a threshold event");
            Function::build(&system.flow.input_shapes(), |graph, inputs| {
                let mut before = inputs[1].columns();
                pick(event).iter().for_each(|&(state, _)| before[state] = graph.number(-1.0 - mark as f64));
                let forced = [&[inputs[0], Var::concat(Axis::Cols, &before)], &inputs[2..]].concat();
                let mut after = own.update.as_ref().expect("it resets its countdown").call(graph, &forced)[0].columns();
                let intensity = -system.flow.call(graph, inputs)[0].col(countdown);
                after[surprise] = if is_scored { after[surprise] + intensity.log() } else { before[surprise] };
                after[countdown] = before[countdown];
                vec![Var::concat(Axis::Cols, &after)]
            })
        };
        let following = System {
            kicks: [true, false]
                .into_iter()
                .flat_map(|is_scored| kinds.iter().map(move |kind| kick(kind, is_scored)))
                .collect(),
            events: system.events.iter().filter(|event| event.chance.random_countdown().is_none()).cloned().collect(),
            ..system.clone()
        };
        let label = |&(event, mark): &(usize, usize)| model.event_label(&Occurrence { event, mark, time: 0.0 });
        let (labels, states) = (kinds.iter().map(label).collect(), system.state_shape().cols);
        Ok(Likelihood {
            solver: Solver::new(&following, &model.weights, settings),
            kinds,
            labels,
            countdowns,
            surprise,
            states,
        })
    }

    /// The kick that repeats an event of a sampled run, if that event is a matter of chance.
    pub fn kick(&self, event: &Occurrence) -> Option<Kick> {
        let own = || self.kinds.iter().zip(0..).filter(|((known, _), _)| *known == event.event).map(|(_, index)| index);
        own().nth(event.mark).or(own().next()).map(|index| Kick { time: event.time, index })
    }

    /// The kick for each of the data's marks, which names an event, a mark of one, or both.
    fn kicks_of(&self, marks: &[String]) -> Result<Vec<usize>> {
        if marks.is_empty() {
            let fault = format!(
                "the model tells {} apart, and the events have no marks; name their column with --mark",
                self.labels.join(", ")
            );
            return require(self.kinds.len() == 1, &fault).map(|()| vec![0]);
        }
        let find = |mark: &String| {
            let is_own = |label: &String| label.split_once('=').is_some_and(|(_, own)| own == mark);
            let known =
                self.labels.iter().position(|label| label == mark).or_else(|| self.labels.iter().position(is_own));
            known.ok_or_else(|| Error(format!("the model has no mark `{mark}`; {}", suggestion(mark, &self.labels))))
        };
        marks.iter().map(find).collect()
    }

    /// Each run from the model's start values, to be sampled at the `times` that are given for it.
    pub fn tracks(&self, model: &Model, data: &Events, times: impl Fn(&Sequence) -> Vec<f64>) -> Result<Vec<Track>> {
        let kicks = self.kicks_of(&data.marks)?;
        let starts = model.written_starts(data.runs.iter().map(|run| run.window[0]).collect(), &[], 0, false)?;
        let track = |(run, mut rows): (&Sequence, Vec<Vec<f64>>)| {
            let kick = |(at, &(time, mark)): (usize, &(f64, usize))| Kick {
                time,
                index: kicks[mark] + if at < run.unscored { self.kinds.len() } else { 0 },
            };
            Track {
                start: rows.swap_remove(0),
                times: times(run),
                kicks: run.events.iter().enumerate().map(kick).collect(),
            }
        };
        Ok(data.runs.iter().zip(starts).map(track).collect())
    }

    /// The integral of all the intensities up to a state.
    pub fn integral(&self, state: &[f64]) -> f64 {
        -self.countdowns.iter().map(|&countdown| state[countdown]).sum::<f64>()
    }

    /// The log-likelihood of a run that was followed, or not a number if that failed.
    pub fn value(&self, solution: &Solution) -> f64 {
        if solution.status.is_complete() {
            solution.state[self.surprise] - self.integral(&solution.state)
        } else {
            f64::NAN
        }
    }

    /// The slopes of some multiple of the log-likelihood in a run's last state.
    pub fn slopes(&self, factor: f64) -> Variation {
        let is_part = |state: usize| state == self.surprise || self.countdowns.contains(&state);
        Variation {
            state: (0..self.states).map(|state| if is_part(state) { factor } else { 0.0 }).collect(),
            ..Default::default()
        }
    }

    /// A state from which the log-likelihood counts anew.
    pub fn afresh(&self, state: &[f64]) -> Vec<f64> {
        state.iter().zip(self.slopes(1.0).state).map(|(&value, part)| if part == 0.0 { value } else { 0.0 }).collect()
    }
}
