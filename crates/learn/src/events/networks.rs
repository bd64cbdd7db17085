//! Guards and updates as networks.

use rand::RngExt;
use saltus_engine::Program;
use saltus_graph::{Function, Shape, Var, reverse};

use super::passage::Passage;
use super::updates::Jumps;
use crate::trainer::Schooling;
use crate::{Evidence, Network, Pace, Random, Recipe, Span};

pub const HIDDEN: [usize; 2] = [32, 32];
const BATCH: usize = 128;
const GUARD_STEPS: usize = 12_000;
const UPDATE_STEPS: usize = 6000;
const SMOOTH_ROWS: usize = 30_000;
/// The guard is this many times smaller than the odds of having crossed, so that it is of size one.
const SHARPNESS: f64 = 30.0;

/// Of the standardised moving states.
#[derive(Clone)]
pub struct Learned {
    pub outputs: usize,
    pub weights: Vec<f64>,
}

fn seen(evidence: &Evidence<'_>, state: &[f64]) -> Vec<f64> {
    let scaling = &evidence.design.scaling;
    evidence.design.moving().into_iter().map(|k| (state[k] - scaling.mean[k]) / scaling.scale[k]).collect()
}

/// Each batch has as many samples from each of the `pools`. A sample is the inputs, and then what `loss` takes.
fn train(
    (inputs, outputs): (usize, usize),
    pools: &[Vec<Vec<f64>>],
    steps: usize,
    loss: impl for<'g> Fn(Var<'g>, Var<'g>) -> Var<'g>,
    random: &mut Random,
    pace: Pace<'_>,
) -> Learned {
    let network = Network::new(inputs, &HIDDEN, outputs);
    let shapes = [vec![Shape::row(inputs), Shape::row(pools[0][0].len() - inputs)], network.weight_shapes()].concat();
    let function = Function::build(&shapes, |graph, x| {
        let loss = loss(network.apply(x[0], &x[2..]), x[1]);
        [vec![loss], reverse(&[(loss, graph.number(1.0 / BATCH as f64))], &x[2..])].concat()
    });
    let (gradient, recipe) =
        (&Program::new(function, 2).summing_from(0), &Recipe { batch: BATCH, ..Recipe::standard(64, steps) });
    let schooling = Schooling {
        gradient,
        shapes: &shapes[2..],
        weights: &network.initial_weights(random),
        recipe,
        most_decay: 0.1,
    };
    let draw = |random: &mut Random| {
        pools
            .iter()
            .cycle()
            .take(BATCH)
            .flat_map(|pool| &pool[random.random_range(0..pool.len())])
            .map(|&value| value as f32)
            .collect()
    };
    Learned { outputs, weights: schooling.follow(random, pace, draw) }
}

/// It is negative at every row of the data, positive where the flow would have gone on to, and zero at the events.
pub fn learn_guard(evidence: &Evidence<'_>, passages: &[&Passage], random: &mut Random, pace: Pace<'_>) -> Learned {
    let labelled = |state: &[f64], side: f64| [seen(evidence, state), vec![side]].concat();
    let rows = Span::windows(&evidence.split.training, 2, SMOOTH_ROWS, 2).into_iter();
    let smooth = rows.map(|span| labelled(evidence.runs.row(span.rows.start), -1.0)).collect();
    let (mut before, mut beyond, mut at) = (Vec::new(), Vec::new(), Vec::new());
    for passage in passages {
        let (near, far) = passage.meeting.map_or((0.0, 1.0), |share| (share - 0.3, share + 0.3));
        before.extend(
            [passage.arriving(near), passage.arriving(near - 1.0), passage.leaving(1.5)]
                .map(|state| labelled(&state, -1.0)),
        );
        beyond.extend([0.0, 0.7, 2.0].map(|more| labelled(&passage.arriving(far + more), 1.0)));
        at.extend(passage.meeting.map(|share| labelled(&passage.arriving(share), 0.0)));
    }
    let pools: Vec<Vec<Vec<f64>>> = [smooth, before, beyond, at].into_iter().filter(|pool| !pool.is_empty()).collect();
    fn loss<'g>(guard: Var<'g>, side: Var<'g>) -> Var<'g> {
        let (odds, zero) = (guard * SHARPNESS, guard.graph().number(0.0));
        let wrong = (-side * odds).max(zero) + (1.0 + (-odds.abs()).exp()).log();
        side.select(wrong, (odds * odds + 1e-6).sqrt())
    }
    train((evidence.design.moving().len(), 1), &pools, GUARD_STEPS, loss, random, pace)
}

/// It gives the standardised jump of each of `states`.
pub fn learn_update(
    evidence: &Evidence<'_>,
    jumps: &Jumps,
    states: &[usize],
    random: &mut Random,
    pace: Pace<'_>,
) -> Learned {
    let sample = |(from, to): (&Vec<f64>, &Vec<f64>)| {
        let jumps = states.iter().map(|&k| (to[k] - from[k]) / evidence.design.scaling.scale[k]);
        seen(evidence, from).into_iter().chain(jumps).collect()
    };
    let pool = jumps.arriving.iter().zip(&jumps.leaving).map(sample).collect();
    let shape = (evidence.design.moving().len(), states.len());
    train(shape, &[pool], UPDATE_STEPS, |jump, wanted| ((jump - wanted).powf(2.0).mean() + 1e-12).sqrt(), random, pace)
}
