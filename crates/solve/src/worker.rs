//! One thread's loop: it steps a tile of trajectories, and gives a finished one's lane to the next in the queue.

mod clock;

use std::ops::Range;

use saltus_engine::{Real, Tile};

use crate::control::{ACCEPTED, ATOL, FIRST_DENSE, GROWTH, NEGLIGIBLE, PEAK_SHARE, SIZE, SLOPE, STATE, TIME};
use crate::dense::Dense;
use crate::projector::Projector;
use crate::{Request, Solution, Solver, Status, Stepping};
use clock::Clock;

/// Samples between reports of progress.
const REPORT_EVERY: usize = 256;

struct Lane<'r> {
    index: usize,
    times: &'r [f64],
    clock: Clock,
    samples: Vec<f64>,
    /// How many of the times have been sampled, or queued for projection.
    sampled: usize,
    /// The invariants at the start.
    level: Vec<f64>,
    /// Whether the slope in the tile belongs to another state.
    needs_slope: bool,
    status: Option<Status>,
}

/// What a point in the projector's queue is for.
struct Purpose {
    lane: usize,
    is_sample: bool,
    is_step_end: bool,
}

pub struct Worker<'r, T> {
    solver: &'r Solver<T>,
    requests: &'r [Request<'r>],
    tile: Tile<T>,
    slope_tile: Tile<T>,
    projector: Option<Projector<'r, T>>,
    purposes: Vec<Purpose>,
    lanes: Vec<Lane<'r>>,
    dense: Dense,
    state: Vec<f64>,
    increment: Vec<f64>,
    unreported: usize,
}

impl<'r, T: Real> Worker<'r, T> {
    pub fn new(solver: &'r Solver<T>, requests: &'r [Request<'r>]) -> Self {
        let stepping = solver.settings.stepping;
        let is_fixed = matches!(stepping, Stepping::Fixed { .. });
        let pieces = if solver.interpolates { stepping.scheme().substeps } else { 1 };
        Worker {
            solver,
            requests,
            tile: solver.attempt.0.tile(),
            slope_tile: solver.slope.0.tile(),
            projector: solver.projections.as_ref().map(|projections| Projector::new(projections, is_fixed)),
            purposes: Vec::new(),
            lanes: Vec::new(),
            dense: Dense::new(solver.dense_rows, solver.states, pieces),
            state: vec![0.0; solver.states],
            increment: vec![0.0; solver.states],
            unreported: 0,
        }
    }

    /// Solves the requests that `take` hands out, and returns each solution with its request's index.
    pub fn run(mut self, take: impl Fn(usize) -> Range<usize>, progress: &dyn Fn(usize)) -> Vec<(usize, Solution)> {
        let (mut solutions, mut has_more) = (Vec::new(), true);
        loop {
            self.retire(&mut solutions);
            let room = self.tile.lanes() - self.lanes.len();
            if has_more && room > 0 {
                let taken = take(room);
                has_more = taken.len() == room;
                self.admit(taken);
                continue;
            }
            if self.unreported >= REPORT_EVERY || self.lanes.is_empty() {
                progress(std::mem::take(&mut self.unreported));
            }
            if self.lanes.is_empty() {
                return solutions;
            }
            self.refresh_slopes();
            self.step();
        }
    }

    fn admit(&mut self, indices: Range<usize>) {
        let (first, stepping) = (self.lanes.len(), self.solver.settings.stepping);
        for index in indices.clone() {
            let Request { start, times } = self.requests[index];
            let mut samples = Vec::with_capacity(times.len() * start.len());
            let sampled = times.partition_point(|&time| time <= times[0]);
            (0..sampled).for_each(|_| samples.extend(start));
            self.unreported += sampled;
            starting_atol(stepping, start, &mut self.state);
            self.tile.set(STATE, self.lanes.len(), start);
            self.tile.set(ATOL, self.lanes.len(), &self.state);
            let clock = Clock::new(times[0], times[times.len() - 1], stepping);
            let status = (sampled == times.len()).then_some(Status::Ok);
            self.lanes.push(Lane { index, times, clock, samples, sampled, level: vec![], needs_slope: true, status });
        }
        if let Some(projector) = self.projector.as_mut().filter(|_| !indices.is_empty()) {
            let starts: Vec<&[f64]> = self.requests[indices].iter().map(|request| request.start).collect();
            self.lanes[first..].iter_mut().zip(projector.levels(&starts)).for_each(|(lane, level)| lane.level = level);
        }
    }

    fn retire(&mut self, solutions: &mut Vec<(usize, Solution)>) {
        for slot in (0..self.lanes.len()).rev() {
            let Some(status) = self.lanes[slot].status else { continue };
            self.tile.get_input(STATE, slot, &mut self.state);
            let Lane { index, clock, samples, .. } = self.lanes.swap_remove(slot);
            self.tile.move_lane(self.lanes.len(), slot);
            let (time, state, steps) = (clock.time(), self.state.clone(), clock.attempts);
            solutions.push((index, Solution { samples, status, time, state, steps }));
        }
    }

    fn refresh_slopes(&mut self) {
        let mut count = 0;
        for (slot, lane) in self.lanes.iter().enumerate().filter(|(_, lane)| lane.needs_slope) {
            self.tile.get_input(STATE, slot, &mut self.state);
            self.slope_tile.set(0, count, &[lane.clock.time()]);
            self.slope_tile.set(1, count, &self.state);
            count += 1;
        }
        if count > 0 {
            self.slope_tile.run(&self.solver.slope.1, count);
            for (at, (slot, lane)) in self.lanes.iter_mut().enumerate().filter(|(_, lane)| lane.needs_slope).enumerate()
            {
                self.slope_tile.get(0, at, &mut self.state);
                self.tile.set(SLOPE, slot, &self.state);
                lane.needs_slope = false;
            }
        }
    }

    fn step(&mut self) {
        for (slot, lane) in self.lanes.iter_mut().enumerate() {
            lane.clock.plan();
            self.tile.set(TIME, slot, &[lane.clock.time()]);
            self.tile.set(SIZE, slot, &[lane.clock.size]);
            self.tile.set(NEGLIGIBLE, slot, &[f64::from(lane.clock.is_negligible())]);
        }
        self.tile.run(&self.solver.attempt.1, self.lanes.len());
        for slot in 0..self.lanes.len() {
            let accepted = self.tile.number(ACCEPTED, slot) != 0.0;
            if accepted {
                self.sample(slot);
            }
            let can_go_on = self.lanes[slot].clock.finish(accepted, self.tile.number(GROWTH, slot));
            self.lanes[slot].status = match &self.lanes[slot].clock {
                clock if clock.is_done() => Some(Status::Ok),
                _ if !can_go_on => Some(self.diagnose(slot)),
                clock => (clock.attempts >= self.solver.settings.max_steps).then_some(Status::StepLimit),
            };
        }
        [STATE, SLOPE, ATOL].into_iter().for_each(|port| self.tile.carry(port, port));
        self.project();
    }

    /// Why a lane cannot go on: a rate out of all proportion to the state is a blow-up.
    fn diagnose(&mut self, slot: usize) -> Status {
        const DISPROPORTION: f64 = 1e6;
        self.tile.get_input(STATE, slot, &mut self.state);
        self.tile.get_input(SLOPE, slot, &mut self.increment);
        let lane = &self.lanes[slot];
        let mut states = self.state.iter().zip(self.requests[lane.index].start).zip(&self.increment);
        let explodes = states.any(|((now, start), rate)| {
            let size = now.abs().max(start.abs());
            size > 0.0 && rate.abs() * lane.clock.span() > DISPROPORTION * size
                || T::of(rate * rate).wide().is_infinite()
        });
        if explodes { Status::BlowUp } else { Status::Undefined }
    }

    /// Samples the times within an accepted step, or queues them and the step's end for projection.
    fn sample(&mut self, slot: usize) {
        let lane = &mut self.lanes[slot];
        let mut next = lane.times.get(lane.sampled).and_then(|&time| lane.clock.fraction(time));
        if next.is_none() && self.projector.is_none() {
            return;
        }
        self.tile.get_input(STATE, slot, &mut self.state);
        self.dense.rows_mut().enumerate().for_each(|(row, values)| self.tile.get(FIRST_DENSE + row, slot, values));
        let mut end_is_queued = false;
        while let Some(fraction) = next.or((self.projector.is_some() && !end_is_queued).then_some(1.0)) {
            self.dense.increment(fraction, &mut self.increment);
            if let Some(projector) = &mut self.projector {
                projector.push(&self.state, &self.increment, &lane.level);
                self.purposes.push(Purpose { lane: slot, is_sample: next.is_some(), is_step_end: fraction == 1.0 });
                end_is_queued |= fraction == 1.0;
            } else {
                lane.samples.extend(self.state.iter().zip(&self.increment).map(|(state, change)| state + change));
            }
            if next.is_some() {
                lane.sampled += 1;
                self.unreported += 1;
                next = lane.times.get(lane.sampled).and_then(|&time| lane.clock.fraction(time));
            }
        }
    }

    fn project(&mut self) {
        let Some(projector) = &mut self.projector else { return };
        for (purpose, point) in self.purposes.drain(..).zip(projector.project()) {
            let lane = &mut self.lanes[purpose.lane];
            let Some(point) = point.filter(|_| lane.status != Some(Status::ProjectionFailed)) else {
                lane.status = Some(Status::ProjectionFailed);
                continue;
            };
            if purpose.is_sample {
                lane.samples.extend(point);
            }
            if purpose.is_step_end {
                self.tile.set(STATE, purpose.lane, point);
                lane.needs_slope = true;
            }
        }
    }
}

/// A state that starts at zero has no scale yet. It is held to no less than the rounding of the others.
fn starting_atol(stepping: Stepping, start: &[f64], atol: &mut [f64]) {
    let Stepping::Adaptive { rtol, atol: given, .. } = stepping else { return };
    let floor = 0.01 * f64::EPSILON * start.iter().fold(0.0, |most, x| x.abs().max(most));
    for (atol, &x) in atol.iter_mut().zip(start) {
        *atol = given.unwrap_or(if x == 0.0 { floor } else { rtol * PEAK_SHARE * x.abs() });
    }
}
