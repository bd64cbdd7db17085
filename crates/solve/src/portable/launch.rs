//! Whole solutions in one launch, laid out as `kernel.c` reads and writes them.

use saltus_engine::cuda::Launcher;

use super::{STATUSES, status_source};
use crate::{Drive, Occurrence, Request, Solution, Solver};

const HEADER: usize = 4;
const RECORD: usize = 8;
const ENDING: usize = 5;
/// A launch is to give no more numbers than this, unless one lane alone does.
const MOST_RESULTS: usize = 1 << 26;
const FIRST_EVENT_ROOM: usize = 64;

impl Solver<f64> {
    pub fn kernel(&self) -> Result<String, String> {
        Ok([&status_source(), &self.source()?, include_str!("kernel.c")].join("\n"))
    }

    /// As [`solve`](Self::solve), with nothing going back to the host until every lane has ended. Grazes show in the
    /// status alone.
    pub fn solve_on(&self, launcher: &dyn Launcher, requests: &[Request<'_>]) -> Result<Vec<Solution>, String> {
        self.launch(launcher, &self.kernel()?, requests, FIRST_EVENT_ROOM)
    }

    fn launch(
        &self,
        launcher: &dyn Launcher,
        kernel: &str,
        requests: &[Request<'_>],
        room: usize,
    ) -> Result<Vec<Solution>, String> {
        let states = self.problem.states;
        let size = |request: &Request<'_>| ENDING + states * (1 + request.times.len()) + 3 * room;
        if requests.len() > 1 && requests.iter().map(size).sum::<usize>() > MOST_RESULTS {
            let halves =
                requests.chunks(requests.len().div_ceil(2)).map(|half| self.launch(launcher, kernel, half, room));
            return Ok(halves.collect::<Result<Vec<_>, _>>()?.concat());
        }
        let (mut input, mut results) = (vec![0.0; HEADER + RECORD * requests.len()], 0);
        let append = |input: &mut Vec<f64>, values: &[f64]| {
            input.extend(values);
            input.len() - values.len()
        };
        let header = [
            self.first_step(),
            self.problem.settings.max_steps.min(1 << 52) as f64,
            room as f64,
            append(&mut input, &self.weights) as f64,
        ];
        input[..HEADER].copy_from_slice(&header);
        for (lane, request) in requests.iter().enumerate() {
            assert!(request.start.len() == states && request.kicks.is_empty());
            let Drive { times: knots, values } = request.drive.unwrap_or(Drive { times: &[], values: &[] });
            let [start, times, knots_at, drive] =
                [request.start, request.times, knots, values].map(|values| append(&mut input, values));
            let record = [
                start,
                times,
                request.times.len(),
                knots_at,
                knots.len(),
                drive,
                values.len() / knots.len().max(1),
                results,
            ];
            input[HEADER + RECORD * lane..][..RECORD].copy_from_slice(&record.map(|number| number as f64));
            results += size(request);
        }
        let output = launcher.launch(kernel, requests.len(), &input, results)?;
        let (mut rest, mut solutions, mut most) = (&output[..], Vec::new(), 0);
        for request in requests {
            let own = rest.split_off(..size(request)).expect("each lane has its results");
            let (&[status, time, sampled, steps, fired], own) =
                own.split_first_chunk().expect("they begin with its ending");
            let (state, samples, events) = (&own[..states], &own[states..], &own[states * (1 + request.times.len())..]);
            let events = events.chunks(3).take(fired as usize).map(|event| Occurrence {
                event: event[0] as usize,
                mark: event[1] as usize,
                time: event[2],
            });
            let unforeseen = "a run comes to rest on more guards than the kernel was made for; pass --device cpu";
            let (status, samples) =
                (*STATUSES.get(status as usize).ok_or(unforeseen)?, samples[..states * sampled as usize].to_vec());
            solutions.push(Solution {
                samples,
                events: events.collect(),
                grazes: Vec::new(),
                status,
                time,
                state: state.to_vec(),
                steps: steps as usize,
            });
            most = most.max(fired as usize);
        }
        if most > room { self.launch(launcher, kernel, requests, most) } else { Ok(solutions) }
    }
}
