//! The solver on a card. A launch takes all trajectories to their ends, and another replays their tapes.
//!
//! As on the CPU, a regime is compiled when a trajectory first gets there: the launch is then made again. The numbers
//! stay on the card, and [`requests`] carries them to and from the host.

mod course;
mod requests;
mod source;

use saltus_engine::Real;
use saltus_engine::cuda::{Address, Array, Card, Fault, Kernels, Result};

pub use course::Course;

use crate::hybrid::Regime;
use crate::portable::{STATUSES, refuse_chance};
use crate::programs::Problem;
use crate::{MOST_STIFF_STATES, Settings, Status, System};
use source::Task;

/// Each new regime compiles all the earlier ones again.
const MOST_REGIMES: usize = 64;
/// The room for each lane at the first try. A launch that needs more says how much.
const FIRST_EVENTS: usize = 16;
const FIRST_LINKS: usize = 128;
/// The fields of `course.cu`'s endings and of `solve.cu`'s tally.
const STATUS: usize = 1;
const ENDING: usize = 7;
const TALLY: usize = 5;

pub struct CardSolver<T> {
    card: Card,
    pub(crate) problem: Problem,
    weights: Array<T>,
    /// How many sets of weights those are.
    sets: usize,
    /// Tapes number them, so they are only ever added to.
    regimes: Vec<Regime>,
    /// Each with its task, and the number of lanes that it suits.
    compiled: Vec<((Task, usize), Kernels<T>)>,
    event_room: usize,
    tape_room: usize,
}

/// The solutions of a course. Each array but the samples and the states has a number for each lane in each row.
pub struct Solved {
    lanes: usize,
    /// The first row has the last times.
    pub endings: Array<f64>,
    pub states: Array<f64>,
    /// All of one lane's before the next one's. A lane that has ended stays as it ended.
    pub samples: Array<f64>,
    /// At least `most_events` rows, filled up with NaN and with −1. A kind is the event, plus its mark times the
    /// number of events.
    pub event_times: Array<f64>,
    pub event_kinds: Array<i64>,
    pub most_events: usize,
    /// How many lanes were not followed as far as they go.
    pub failures: usize,
    tape: Option<Array<u8>>,
}

/// A number for each number of a [`Solved`], as in a [`Variation`](crate::Variation). Missing ones are zero.
#[derive(Default)]
pub struct Variations {
    pub samples: Option<Array<f64>>,
    pub event_times: Option<Array<f64>>,
    pub end_times: Option<Array<f64>>,
    pub end_states: Option<Array<f64>>,
}

impl Solved {
    fn codes(&self) -> Result<Vec<f64>> {
        self.endings.read_part(STATUS * self.lanes..(STATUS + 1) * self.lanes)
    }

    pub fn statuses(&self) -> Result<Vec<Status>> {
        Ok(self.codes()?.into_iter().map(status).collect())
    }
}

fn status(code: f64) -> Status {
    STATUSES.get(code as usize).copied().unwrap_or(Status::Interrupted)
}

impl<T: Real> CardSolver<T> {
    pub fn new(card: &Card, system: &System, weights: &[f64], settings: Settings) -> Result<Self> {
        refuse_chance(system)?;
        let mut problem = Problem::new(system, settings, T::EPSILON);
        problem.stays_explicit = problem.states > MOST_STIFF_STATES && weights.len() > problem.parameters;
        Ok(CardSolver {
            card: card.clone(),
            problem,
            weights: card.upload(&weights.iter().map(|&weight| T::of(weight)).collect::<Vec<_>>())?,
            sets: 1,
            regimes: vec![Regime::default()],
            compiled: Vec::new(),
            event_room: if system.events.is_empty() { 0 } else { FIRST_EVENTS },
            tape_room: 0,
        })
    }

    /// Takes weights that are on the card already.
    pub fn copy_weights(&mut self, from: Address) -> Result<()> {
        (self.weights, self.sets) = (self.card.copy(from, self.weights.len() / self.sets)?, 1);
        Ok(())
    }

    /// Changes the fixed step or the first one, and the most steps. Nothing that is compiled depends on them.
    pub fn set_steps(&mut self, size: f64, max_steps: usize) {
        self.problem.settings.stepping.set_step(size);
        self.problem.settings.max_steps = max_steps;
    }

    /// As [`Solver::stay_explicit`](crate::Solver::stay_explicit).
    pub fn stay_explicit(&mut self) {
        self.problem.stays_explicit = true;
    }

    fn launch(&mut self, task: Task, lanes: usize, words: &[u64]) -> Result<&Kernels<T>> {
        let key = (task, lanes.next_power_of_two());
        if self.compiled.iter().all(|(known, _)| *known != key) {
            let (programs, text) = task.source(&self.problem, &self.regimes);
            self.compiled.push((key, Kernels::new(&self.card, programs, &text, lanes)?));
        }
        let (_, kernels) = self.compiled.iter_mut().find(|(known, _)| *known == key).expect("it was just added");
        kernels.share(&self.weights)?;
        kernels.launch(if matches!(task, Task::Solve { .. }) { "solve" } else { "replay" }, lanes, words)?;
        Ok(kernels)
    }

    /// With a tape, the solutions can be differentiated. Those that are no longer wanted end as interrupted.
    pub fn run(&mut self, course: &Course, is_taped: bool, is_wanted: &dyn Fn() -> bool) -> Result<Solved> {
        let (card, lanes, Problem { states, guards, settings, .. }) = (self.card.clone(), course.lanes, &self.problem);
        let (states, guards, step, max_steps) = (*states, *guards, settings.stepping.first_step(), settings.max_steps);
        let entry = 24 + 8 * (3 + states + guards);
        let likely = (FIRST_LINKS * lanes.max(64) + course.rows).min(card.capacity().memory_bytes / 16 / entry);
        let (mut tape_room, mut event_room) = (self.tape_room.max(likely), self.event_room);
        loop {
            let mut solved = Solved {
                lanes,
                endings: card.array(ENDING * lanes)?,
                states: card.array(states * lanes)?,
                samples: card.array(states * course.rows)?,
                event_times: card.array(event_room * lanes)?,
                event_kinds: card.array(event_room * lanes)?,
                most_events: 0,
                failures: 0,
                tape: is_taped.then(|| card.array(tape_room * entry)).transpose()?,
            };
            let (lacking, tally) = (card.array::<u8>((guards + 1) * lanes)?, card.zeros::<u64>(TALLY)?);
            let counts = [max_steps.min(1 << 62), event_room, tape_room].map(|count| count as u64);
            let results = [&solved.endings, &solved.states, &solved.samples, &solved.event_times].map(Array::address);
            let tape = solved.tape.as_ref().map_or(0, Array::address);
            let rest = [solved.event_kinds.address(), lacking.address(), tape, tally.address()];
            self.launch(
                Task::Solve { is_taped },
                lanes,
                &[&course.words()[..], &[step.to_bits()], &counts, &results, &rest].concat(),
            )?;
            card.wait(tally.address_of(TALLY - 1), is_wanted)?;
            let tally: Vec<usize> = tally.read()?.into_iter().map(|count| count as usize).collect();
            let &[links, most_events, failures, lacks, is_unwanted] = tally.first_chunk().expect("it has these");
            if is_unwanted > 0 || lacks == 0 && links <= tape_room && most_events <= event_room {
                (solved.most_events, solved.failures) = (most_events.min(event_room), failures);
                solved.tape.take_if(|_| is_unwanted > 0);
                (self.tape_room, self.event_room) = (self.tape_room.max(links), self.event_room.max(most_events));
                return Ok(solved);
            } else if links > i32::MAX as usize {
                return Err(Fault::TooLarge(format!("its gradient goes through {links} steps")));
            } else if lacks > 0 {
                self.add_regimes(&solved.codes()?, &lacking.read()?)?;
            }
            (tape_room, event_room) = (tape_room.max(links), event_room.max(most_events));
        }
    }

    fn add_regimes(&mut self, codes: &[f64], lacking: &[u8]) -> Result<()> {
        let regime = |row: &[u8]| {
            let (&is_stiff, holds) = row.split_last().expect("it ends with that");
            let held =
                holds.iter().enumerate().filter(|(_, held)| **held > 0).map(|(guard, &held)| (guard, held as i8 - 2));
            Regime { held: held.collect(), is_stiff: is_stiff > 0 }
        };
        let rows = codes.iter().zip(lacking.chunks(self.problem.guards + 1));
        let new: std::collections::BTreeSet<Regime> =
            rows.filter(|(code, _)| **code as usize == STATUSES.len()).map(|(_, row)| regime(row)).collect();
        if self.regimes.len() + new.len() > MOST_REGIMES {
            let fault =
                format!("the runs rest or slide in over {MOST_REGIMES} ways, too many for a card; pass --device cpu");
            return Err(fault.into());
        }
        self.regimes.extend(new);
        self.compiled.clear();
        Ok(())
    }

    fn replay(
        &mut self,
        task: Task,
        course: &Course,
        solved: &Solved,
        own: &Variations,
        starts: &Array<f64>,
        lanes: usize,
    ) -> Result<&Kernels<T>> {
        let tape = solved.tape.as_ref().ok_or("the solution has no tape to differentiate".to_owned())?;
        let counts = [course.lanes, course.rows, solved.most_events].map(|count| count as u64);
        let own = [&own.samples, &own.event_times, &own.end_times, &own.end_states]
            .map(|own| own.as_ref().map_or(0, Array::address));
        let words =
            [&course.words()[..], &counts, &[solved.endings.address(), tape.address()], &own, &[starts.address()]];
        self.launch(task, lanes, &words.concat())
    }

    /// The gradient under the present weights, which must be the solutions': in each start's time and start, and in
    /// the weights. It has the same bits at each run on the same card.
    pub fn backward(
        &mut self,
        course: &Course,
        solved: &Solved,
        slopes: &Variations,
    ) -> Result<(Array<f64>, Array<T>)> {
        assert_eq!(self.sets, 1);
        let (card, is_spread) =
            (self.card.clone(), slopes.samples.is_some() && self.problem.scheme(false).substeps == 1);
        let (starts, mut weights) =
            (card.array((1 + self.problem.states) * course.lanes)?, card.array(self.weights.len())?);
        let kernels = self.replay(Task::Reverse { is_spread }, course, solved, slopes, &starts, course.lanes)?;
        kernels.total(&mut weights, &mut card.array(2)?)?;
        Ok((starts, weights))
    }

    /// The derivatives in some directions. In these, as in the result, all lanes' come for one before the next.
    pub fn tangents(&mut self, course: &Course, solved: &Solved, directions: &Array<f64>) -> Result<Variations> {
        let (lanes, states) = (directions.len() / self.problem.direction_size(), self.problem.states);
        let sizes = [lanes / course.lanes * course.rows * states, lanes * solved.most_events, lanes, lanes * states];
        let [samples, event_times, end_times, end_states] = sizes.map(|size| self.card.zeros(size).map(Some));
        let tangents =
            Variations { samples: samples?, event_times: event_times?, end_times: end_times?, end_states: end_states? };
        self.replay(Task::Forward, course, solved, &tangents, directions, lanes)?;
        Ok(tangents)
    }
}
