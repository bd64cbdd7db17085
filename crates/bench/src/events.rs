//! The workloads with events. Each is a model file, solved with the default detection of events.

use saltus::{Card, Likelihood, Model, Track};
use saltus_learn::Network;
use saltus_solve::card::{CardSolver, Course, Variations};
use saltus_solve::{Kick, Method, Projection, Request, Settings, Solver, Stepping, Variation};

use crate::workloads::{SOUND, Unit, draws, layers};

pub const NAMES: [&str; 5] = ["ball-1", "ball-1024", "neural-events", "process-likelihood", "process-sample"];
pub const ON_CARD: [&str; 4] = ["ball-1024", "ball-65536", "neural-events", "neural-events-65536"];

const BALL: &str = "
state = { y = 0, v = 0 }
parameters = { g = 9.8, r = 0.8 }
flow = { y = 'v', v = '-g' }
events = [{ when = 'y', direction = 'falling', set = { v = '-r * v' }, stop = 10 }]";

/// The thresholds wait in line, so that every program meets the same ones. Without them it is a point process.
const NEURAL: &str = "
state = { a = 0, b = 0, c = 0, d = 0, s0 = 0, s1 = 0, s2 = 0, s3 = 0, s4 = 0 }
[networks]
f = { inputs = 4, hidden = [64, 64], outputs = 4 }
rate = { inputs = 4, hidden = [64], outputs = 1 }
jump = { inputs = 4, hidden = [64], outputs = 4 }
[flow]
a = 'f(a, b, c, d)[0]'
b = 'f(a, b, c, d)[1]'
c = 'f(a, b, c, d)[2]'
d = 'f(a, b, c, d)[3]'
[[events]]
rate = '0.5 + log(1 + exp(rate(a, b, c, d)))'
threshold = 's0'
stop = 5
[events.set]
a = 'a + jump(a, b, c, d)[0]'
b = 'b + jump(a, b, c, d)[1]'
c = 'c + jump(a, b, c, d)[2]'
d = 'd + jump(a, b, c, d)[3]'
s0 = 's1'
s1 = 's2'
s2 = 's3'
s3 = 's4'";

const TIMES: [f64; 2] = [0.0, 100.0];
const NEURAL_RUNS: usize = 256;

/// The number of trajectories that a name ends with.
fn count_of(name: &str) -> Option<usize> {
    name.strip_prefix("ball-").or(name.strip_prefix("neural-events-"))?.parse().ok().filter(|&count| count > 0)
}

pub fn is_workload(name: &str) -> bool {
    NAMES.contains(&name) || count_of(name).is_some()
}

fn settings(tolerance: f64) -> Settings {
    let stepping =
        Stepping::Adaptive { method: Method::Dopri5, rtol: tolerance, atol: Some(tolerance), first_step: None };
    Settings { stepping, projection: Projection::None, max_steps: usize::MAX }
}

fn norm<'a>(slopes: impl Iterator<Item = &'a f64>) -> f64 {
    slopes.map(|slope| slope * slope).sum::<f64>().sqrt()
}

/// The networks' weights, and each run's four states and five thresholds.
fn neural_inputs(runs: usize) -> (Vec<f64>, Vec<Vec<f64>>) {
    let thresholds: Vec<f64> = draws(4, runs * 5).iter().map(|x| 1.0 + 0.25 * x).collect();
    let starts =
        draws(3, runs * 4).chunks(4).zip(thresholds.chunks(5)).map(|(z, levels)| [z, levels].concat()).collect();
    let networks = [Network::new(4, &[64, 64], 4), Network::new(4, &[64], 1), Network::new(4, &[64], 4)];
    (networks.iter().zip([10, 20, 30]).flat_map(|(network, seed)| layers(network, seed)).collect(), starts)
}

/// The unit gives the sum of the last events' times and, unless it only samples, the norm of that sum's gradient.
pub fn compile(name: &str, card: Option<&Card>) -> Unit<Vec<f64>> {
    assert!(card.is_none() || !name.starts_with("process"), "processes do not run on a card");
    if name == "process-likelihood" {
        return likelihood();
    }
    let (is_ball, only_samples, count) =
        (name.starts_with("ball"), name == "process-sample", count_of(name).unwrap_or(NEURAL_RUNS));
    let model = Model::parse(if is_ball { BALL } else { NEURAL }).expect("the model file is right");
    let (starts, weights, tolerance): (Vec<Vec<f64>>, _, _) = if is_ball {
        let heights = (0..count).map(|k| vec![5.0 + 5.0 * k as f64 / (count - 1).max(1) as f64, 0.0]);
        (heights.collect(), model.weights().to_vec(), 1e-8)
    } else {
        let (weights, starts) = neural_inputs(count);
        (starts.iter().map(|start| [&start[..], &start[4..5]].concat()).collect(), weights, 1e-6)
    };
    if let Some(card) = card {
        let solver = CardSolver::new(card, model.system(), &weights, settings(tolerance)).expect(SOUND);
        return on_card(card, solver, &starts, is_ball);
    }
    let solver = Solver::<f64>::new(model.system(), &weights, settings(tolerance));
    Box::new(move || {
        let requests: Vec<_> = starts.iter().map(|start| Request::new(start, &TIMES)).collect();
        if only_samples {
            return vec![solver.solve(&requests, &|_| true).iter().map(|solution| solution.time).sum()];
        }
        let (solutions, gradient) = solver.gradient(&requests, |_, _| Variation { time: 1.0, ..Default::default() });
        let heights = gradient.starts.iter().map(|start| &start[1]).filter(|_| is_ball);
        vec![solutions.iter().map(|solution| solution.time).sum(), norm(heights.chain(&gradient.weights))]
    })
}

/// The starts are on the card already, as JAX's are, and as those of `saltus.torch`, which makes the same calls.
fn on_card(card: &Card, mut solver: CardSolver<f64>, starts: &[Vec<f64>], is_ball: bool) -> Unit<Vec<f64>> {
    let (lanes, upload) = (starts.len(), |values: &[f64]| card.upload(values).expect(SOUND));
    let course = Course::alike(card, upload(&starts.concat()), lanes, &Request::new(&[], &TIMES)).expect(SOUND);
    let slopes = Variations { end_times: Some(upload(&vec![1.0; lanes])), ..Default::default() };
    Box::new(move || {
        let solved = solver.run(&course, true, &|| true).expect(SOUND);
        let (starts, weights) = solver.backward(&course, &solved, &slopes).expect(SOUND);
        let starts = if is_ball { starts.read().expect(SOUND) } else { Vec::new() };
        let (times, weights) = (solved.endings.read_part(0..lanes).expect(SOUND), weights.read().expect(SOUND));
        vec![times.iter().sum(), norm(starts.iter().skip(1).step_by(3).chain(&weights))]
    })
}

/// The unit gives the log-likelihood of events that are the thresholds apart, and the norm of its gradient.
fn likelihood() -> Unit<Vec<f64>> {
    let is_process = |line: &&str| !line.starts_with(['s', 't']);
    let lines: Vec<&str> =
        ["state = { a = 0, b = 0, c = 0, d = 0 }"].into_iter().chain(NEURAL.lines().filter(is_process)).collect();
    let (mut model, (weights, starts)) =
        (Model::parse(&lines.join("\n")).expect("the model file is right"), neural_inputs(NEURAL_RUNS));
    model.weights_mut().copy_from_slice(&weights);
    let likelihood = Likelihood::new(&model, settings(1e-6)).expect("it is a point process");
    let track = |start: &Vec<f64>| {
        let kicks: Vec<Kick> = (5..=9).map(|end| Kick { time: start[4..end].iter().sum(), index: 0 }).collect();
        Track { start: [&start[..4], &[0.0; 2]].concat(), times: vec![0.0, kicks[4].time + 1.0], kicks }
    };
    let tracks: Vec<Track> = starts.iter().map(track).collect();
    Box::new(move || {
        let requests: Vec<_> = tracks.iter().map(Track::request).collect();
        let (solutions, gradient) = likelihood.solver.gradient(&requests, |_, _| likelihood.slopes(1.0));
        vec![solutions.iter().map(|solution| likelihood.value(solution)).sum(), norm(gradient.weights.iter())]
    })
}

/// A reverse-mode gradient over more than a million steps, to watch the memory of. The unit gives the number of steps,
/// and the gradient over its exact value.
pub fn long_gradient() -> Unit<Vec<f64>> {
    const UNTIL: f64 = 5e5;
    let spring = Model::parse("state = { q = 1, v = 0 }\nparameters.w = 1\nflow = { q = 'w * v', v = '-w * q' }");
    let spring = spring.expect("the model file is right");
    let stepping = Stepping::Adaptive { method: Method::Dop853, rtol: 1e-9, atol: None, first_step: None };
    let solver = Solver::<f64>::new(
        spring.system(),
        spring.weights(),
        Settings { stepping, projection: Projection::None, max_steps: usize::MAX },
    );
    Box::new(move || {
        let slopes = |_, _: &_| Variation { state: vec![1.0, 0.0], ..Default::default() };
        let (solutions, gradient) = solver.reverse(&[Request::new(&[1.0, 0.0], &[0.0, UNTIL])], slopes);
        vec![solutions[0].steps as f64, gradient.weights[0] / (-UNTIL * UNTIL.sin())]
    })
}
