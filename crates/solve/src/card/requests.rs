//! Requests from the host, solved on the card as [`Solver`](crate::Solver) would. Grazes show in the status alone.

use std::ops::Range;

use saltus_engine::Real;
use saltus_engine::cuda::{Array, Fault, Result};

use super::{CardSolver, Course, Solved, Variations, status};
use crate::sensitivity::gathered;
use crate::{Gradient, Occurrence, Request, Solution, Variation};

/// Takes all the runs at once if they fit the card, and otherwise each half in the same way.
fn in_parts<R>(runs: Range<usize>, work: &mut impl FnMut(Range<usize>) -> Result<R>) -> Result<Vec<R>> {
    if runs.is_empty() {
        return Ok(Vec::new());
    }
    match work(runs.clone()) {
        Err(Fault::TooLarge(_)) if runs.len() > 1 => {
            let middle = runs.start + runs.len() / 2;
            Ok(in_parts(runs.start..middle, work)?.into_iter().chain(in_parts(middle..runs.end, work)?).collect())
        }
        result => result.map(|whole| vec![whole]),
    }
}

/// Where each request's samples begin, in rows.
fn first_rows(requests: &[Request<'_>]) -> Vec<usize> {
    requests.iter().scan(0, |end, request| Some(std::mem::replace(end, *end + request.times.len()))).collect()
}

impl<T: Real> CardSolver<T> {
    /// The requests that follow are shared out evenly among the sets, in order. A system with networks takes one.
    pub fn load_weights(&mut self, sets: &[&[f64]]) -> Result<()> {
        self.weights = self.card.upload(&sets.concat().into_iter().map(T::of).collect::<Vec<_>>())?;
        self.sets = sets.len();
        Ok(())
    }

    fn course(&self, all: &[Request<'_>], runs: Range<usize>) -> Result<Course> {
        let mut course = Course::of(&self.card, &all[runs.clone()])?;
        course.sets = [runs.start, all.len() / self.sets];
        Ok(course)
    }

    fn solutions(&self, requests: &[Request<'_>], solved: &Solved) -> Result<Vec<Solution>> {
        let (lanes, width, kinds) = (requests.len(), self.problem.states, self.problem.system.events.len());
        let (endings, states, samples) =
            (solved.endings.read_part(0..5 * lanes)?, solved.states.read()?, solved.samples.read()?);
        let fired = 0..solved.most_events * lanes;
        let (times, codes) = (solved.event_times.read_part(fired.clone())?, solved.event_kinds.read_part(fired)?);
        let solution = |(lane, first_row): (usize, usize)| {
            let [time, code, sampled, steps, fired] = std::array::from_fn(|field| endings[field * lanes + lane]);
            let event = |at: usize| Occurrence {
                event: codes[at] as usize % kinds,
                mark: codes[at] as usize / kinds,
                time: times[at],
            };
            Solution {
                samples: samples[first_row * width..][..sampled as usize * width].to_vec(),
                events: (lane..times.len()).step_by(lanes).take(fired as usize).map(event).collect(),
                grazes: Vec::new(),
                status: status(code),
                time,
                state: states[lane * width..][..width].to_vec(),
                steps: steps as usize,
            }
        };
        Ok(first_rows(requests).into_iter().enumerate().map(solution).collect())
    }

    fn taped(&mut self, all: &[Request<'_>], runs: Range<usize>) -> Result<(Course, Solved, Vec<Solution>)> {
        let course = self.course(all, runs.clone())?;
        let solved = self.run(&course, true, &|| true)?;
        let solutions = self.solutions(&all[runs], &solved)?;
        Ok((course, solved, solutions))
    }

    pub fn solve(&mut self, requests: &[Request<'_>], progress: &dyn Fn(usize) -> bool) -> Result<Vec<Solution>> {
        let parts = in_parts(0..requests.len(), &mut |runs| {
            let course = self.course(requests, runs.clone())?;
            let solved = self.run(&course, false, &|| progress(0))?;
            let solutions = self.solutions(&requests[runs], &solved)?;
            progress(course.rows);
            Ok(solutions)
        });
        Ok(parts?.into_iter().flatten().collect())
    }

    /// Each run has as many directions as the first.
    pub fn forward(
        &mut self,
        requests: &[Request<'_>],
        directions: impl Fn(usize) -> Vec<Vec<f64>>,
    ) -> Result<Vec<(Solution, Vec<Variation>)>> {
        let parts = in_parts(0..requests.len(), &mut |runs| {
            let (course, solved, solutions) = self.taped(requests, runs.clone())?;
            let (requests, directions): (_, Vec<_>) = (&requests[runs.clone()], runs.map(&directions).collect());
            let count = directions[0].len();
            let all: Vec<f64> =
                (0..count).flat_map(|k| directions.iter().flat_map(move |own| &own[k])).copied().collect();
            let found = self.tangents(&course, &solved, &self.card.upload(&all)?)?;
            let read = |array: Option<Array<f64>>| array.expect("all tangents are there").read();
            let (samples, event_times) = (read(found.samples)?, read(found.event_times)?);
            let (end_times, end_states) = (read(found.end_times)?, read(found.end_states)?);
            let (lanes, width) = (requests.len(), self.problem.states);
            let with_changes = |((lane, solution), first_row): ((usize, Solution), usize)| {
                let factor = if solution.status.is_complete() { 1.0 } else { f64::NAN };
                let change = |k: usize| Variation {
                    samples: samples[(k * course.rows + first_row) * width..][..solution.samples.len()].to_vec(),
                    event_times: (0..solution.events.len())
                        .map(|event| event_times[(k * solved.most_events + event) * lanes + lane])
                        .collect(),
                    time: factor * end_times[k * lanes + lane],
                    state: end_states[(k * lanes + lane) * width..][..width].iter().map(|x| factor * x).collect(),
                };
                let changes = (0..count).map(change).collect();
                (solution, changes)
            };
            Ok(solutions.into_iter().enumerate().zip(first_rows(requests)).map(with_changes).collect::<Vec<_>>())
        });
        Ok(parts?.into_iter().flatten().collect())
    }

    pub fn reverse(
        &mut self,
        requests: &[Request<'_>],
        slopes: impl Fn(usize, &Solution) -> Variation,
    ) -> Result<(Vec<Solution>, Gradient)> {
        let parts = in_parts(0..requests.len(), &mut |runs| {
            let (course, solved, solutions) = self.taped(requests, runs.clone())?;
            let (requests, width) = (&requests[runs.clone()], self.problem.states);
            let (lanes, mut has_samples) = (requests.len(), false);
            let sizes = [course.rows * width, solved.most_events * lanes, lanes, lanes * width];
            let [mut samples, mut event_times, mut end_times, mut end_states] = sizes.map(|size| vec![0.0; size]);
            let put = |to: &mut [f64], from: &[f64]| to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
            for ((lane, solution), first_row) in solutions.iter().enumerate().zip(first_rows(requests)) {
                let own = slopes(runs.start + lane, solution);
                put(&mut samples[first_row * width..][..solution.samples.len()], &own.samples);
                put(&mut end_states[lane * width..][..width], &own.state);
                event_times.iter_mut().skip(lane).step_by(lanes).zip(own.event_times).for_each(|(to, from)| *to = from);
                (end_times[lane], has_samples) = (own.time, has_samples || !own.samples.is_empty());
            }
            let slopes = Variations {
                samples: has_samples.then(|| self.card.upload(&samples)).transpose()?,
                event_times: Some(self.card.upload(&event_times)?),
                end_times: Some(self.card.upload(&end_times)?),
                end_states: Some(self.card.upload(&end_states)?),
            };
            let (starts, weights) = self.backward(&course, &solved, &slopes)?;
            let starts = starts.read()?.chunks(1 + width).map(<[f64]>::to_vec).collect();
            Ok((solutions, (starts, weights.read()?.into_iter().map(T::wide).collect())))
        });
        let (solutions, gradients): (Vec<Vec<Solution>>, _) = parts?.into_iter().unzip();
        Ok((solutions.into_iter().flatten().collect(), gathered(gradients, self.weights.len())))
    }
}
