use rand::{RngExt, SeedableRng};
use saltus_data::{Column, Runs};
use saltus_engine::{Batch, reference};
use saltus_learn::symbolic::{Basis, Term, Windows};
use saltus_learn::{
    Base, Design, Equations, FlowNetwork, Form, Grid, Law, Layers, Loss, Mechanics, Network, Noise, Objective,
    Optimizer, Pair, Random, Scaling, Smoother, Span, Trainer,
};
use saltus_solve::{Method, Projection, Scheme};

const SCHEME: Scheme = Scheme::new(Method::Rk4, 2);

const RING: Grid = Grid { points: 4, fields: 2, is_interleaved: true };

fn design(base: Base) -> Design {
    let scaling = Scaling { mean: [0.1, 0.0].repeat(4), scale: [1.0, 2.0].repeat(4), rate: [1.0, 0.7].repeat(4) };
    let layers = Layers { hidden: vec![13, 11], kernels: if base == Base::Cnn { vec![3, 2] } else { Vec::new() } };
    let pairs = (0..4).map(|k| Pair { position: 2 * k, velocity: 2 * k + 1 }).filter(|_| base == Base::Hnn).collect();
    let forms = [
        Form::Formula("a^2 + sin(b) * d".to_owned()),
        Form::Network { count: 2, quadratic: None, layers: Some(layers.clone()) },
    ];
    Design {
        grid: Some(RING),
        network: Some(FlowNetwork { base, layers, pairs, sizes: scaling.rate.clone() }),
        laws: forms.map(|form| Law { form, is_kept: true }).to_vec(),
        ..Design::new("abcdefgh".chars().map(String::from).collect(), scaling)
    }
}

/// Rows of a state, an increment and a duration.
fn samples(count: usize, states: usize, random: &mut Random) -> Vec<f64> {
    let sizes = [vec![1.0; states], vec![0.2; states], vec![0.1]].concat();
    sizes.repeat(count).iter().map(|size| size * random.random_range(0.1..1.0)).collect()
}

#[test]
fn the_gradient_of_every_loss_agrees_with_finite_differences() {
    let mut random = Random::seed_from_u64(0);
    let robust = Loss::Robust { change: [0.1, 0.2, 0.3, 0.1].repeat(2), step: 0.05 };
    for design in [Base::Node, Base::Hnn, Base::Cnn].map(design) {
        let (system, weights) = (design.system().unwrap(), design.initial_weights(&mut random));
        for projection in [Projection::None, Projection::Continuous, Projection::Discrete] {
            for loss in [Loss::Squared, robust.clone()] {
                let objective = Objective { system: &system, projection, loss };
                let samples = samples(5, 8, &mut random);
                let direction: Vec<f64> = weights.iter().map(|_| random.random_range(-1.0..1.0)).collect();
                let mut batch = Batch::<f64>::new(&objective.gradient(SCHEME, 1.0), 5);
                let [before, at, after] = [-1e-7, 0.0, 1e-7].map(|step| {
                    let mut sums = vec![0.0; 1 + weights.len()];
                    batch.share(&weights.iter().zip(&direction).map(|(w, d)| w + step * d).collect::<Vec<_>>());
                    batch.run(&samples, &mut [], &mut sums);
                    sums
                });
                let slope: f64 = at[1..].iter().zip(&direction).map(|(g, d)| g * d).sum();
                let difference = (after[0] - before[0]) / 2e-7;
                assert!(
                    (slope / difference - 1.0).abs() < 1e-5,
                    "{:?}, {projection:?}: {slope} {difference}",
                    design.network.as_ref().unwrap().base
                );
            }
        }
    }
}

#[test]
fn adams_first_step_is_the_rate_and_soap_gets_further_than_adam() {
    let mut random = Random::seed_from_u64(1);
    let network = FlowNetwork {
        base: Base::Node,
        layers: Layers::dense(vec![13, 5]),
        pairs: Vec::new(),
        sizes: vec![1.0, 0.7, 2.0, 1.2],
    };
    let names = ["a", "b", "c", "d"].map(String::from).to_vec();
    let design = Design { network: Some(network), ..Design::new(names, Scaling::identity(4)) };
    let (system, weights) = (design.system().unwrap(), design.initial_weights(&mut random));
    let objective = Objective { system: &system, projection: Projection::None, loss: Loss::Squared };
    let samples = samples(12, 4, &mut random);
    let (gradient, shapes) = (objective.gradient(SCHEME, 1.0 / 12.0), system.weight_shapes());
    let trainer = |card, optimizer| Trainer::<f64>::new(card, &gradient, &shapes, 12, optimizer, &weights).unwrap();
    let apart = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    let card = saltus_emulator::card();
    let [adam, soap] = [Optimizer::Adam, Optimizer::Soap].map(|optimizer| {
        let [mut own, mut on_card] = [None, Some(&card)].map(|card| trainer(card, optimizer));
        for step in 0..2 {
            let [want, got] = [&mut own, &mut on_card].map(|trainer| {
                assert_eq!(trainer.step(&vec![f64::NAN; samples.len()], 0.01).unwrap(), None);
                let loss = trainer.step(&samples, 0.01).unwrap().unwrap();
                trainer.decay(1e-3 * f64::from(step)).unwrap();
                [vec![loss], trainer.weights().unwrap()].concat()
            });
            assert!(apart(&got, &want) < 1e-9, "{optimizer:?} on a card, step {step}");
            assert!(step > 0 || optimizer == Optimizer::Soap || (apart(&want[1..], &weights) - 0.01).abs() < 1e-6);
        }
        (0..600).map(|_| own.step(&samples, 0.01).unwrap().unwrap()).last().unwrap()
    });
    assert!(soap < 0.5 * adam, "{soap} and {adam}");
}

#[test]
fn initial_matrices_are_orthogonal() {
    for (inputs, outputs) in [(3, 7), (7, 3)] {
        let weights = Network::new(inputs, &[], outputs).initial_weights(&mut Random::seed_from_u64(0));
        let at =
            |short: usize, long: usize| weights[if inputs < outputs { short * 7 + long } else { long * 3 + short }];
        for (i, j) in [(0, 0), (0, 1), (1, 2), (2, 2)] {
            assert!(((0..7).map(|k| at(i, k) * at(j, k)).sum::<f64>() - f64::from(i == j)).abs() < 1e-14);
        }
    }
}

#[test]
fn velocities_of_a_quintic_are_exact_at_uneven_times() {
    let times: Vec<f64> = (0..40).map(|row| 0.05 * f64::from(row) + 0.02 * f64::from(row * row).sin()).collect();
    let mut runs = Runs::new(&["x"]);
    runs.push("0", &times, &times.iter().map(|t| t.powi(5) - 3.0 * t * t).collect::<Vec<_>>()).unwrap();
    let smoother = Smoother { window: 11, pairs: vec![Pair { position: 0, velocity: 1 }] };
    runs.widen(Column::all(&["v"]));
    smoother.apply(&mut runs);
    for (row, t) in runs.values().chunks(2).zip(times) {
        assert!((row[0] - t.powi(5) + 3.0 * t * t).abs() < 1e-11 && (row[1] - 5.0 * t.powi(4) + 6.0 * t).abs() < 1e-9);
    }
}

#[test]
fn convolutions_commute_with_the_ring_and_their_discrete_gradients_are_exact() {
    let (mut random, mut design) = (Random::seed_from_u64(3), design(Base::Cnn));
    design.laws.remove(0);
    let (system, weights) = (design.system().unwrap(), design.initial_weights(&mut random));
    let function = system.function(&[system.state_shape(); 2], Projection::None, |bound, x| {
        let change = (x[1] - x[0]).dot(bound.discrete_jacobian(x[0], x[1]).t());
        let missed = bound.invariants(x[1]) - bound.invariants(x[0]) - change;
        vec![bound.flow(bound.graph.number(0.0), x[0]), bound.invariants(x[0]), missed]
    });
    let states = &samples(1, 8, &mut random)[..16];
    let turned: Vec<f64> = (0..8).map(|state| states[RING.shifted(state, 1)]).collect();
    let [own, other] =
        [&states[..8], &turned].map(|from| reference::evaluate(&function, &[from, &states[8..], &weights].concat()));
    assert!((0..8).all(|state| (other[state] - own[RING.shifted(state, 1)]).abs() < 1e-14) && own[0] != own[2]);
    assert!((8..10).all(|law| (other[law] - own[law]).abs() < 1e-14 && own[law + 2].abs() < 1e-14));
}

#[test]
fn lagranges_equations_give_a_damped_pendulum_on_a_rod() {
    let mechanics = Mechanics {
        pairs: vec![Pair { position: 0, velocity: 2 }, Pair { position: 1, velocity: 3 }],
        energy: "1.5 * (u^2 + w^2) + 3 * 9.8 * y".to_owned(),
        constraints: vec!["x^2 + y^2".to_owned()],
        friction: "0.15 * (u^2 + w^2)".to_owned(),
    };
    let equations =
        Equations { rates: vec![Some("u".into()), Some("w".into())], mechanics: Some(mechanics), switches: Vec::new() };
    let design = Design { equations, ..Design::new("xyuw".chars().map(String::from).collect(), Scaling::identity(4)) };
    let (angle, rate) = (0.7_f64, 1.3);
    let ((sin, cos), turning) = (angle.sin_cos(), -4.9 * angle.sin() - 0.1 * rate);
    let state = [2.0 * sin, -2.0 * cos, 2.0 * rate * cos, 2.0 * rate * sin];
    let exact = [2.0 * (turning * cos - rate * rate * sin), 2.0 * (turning * sin + rate * rate * cos)];
    // The printed equations must be the same ones.
    let printed = Equations { rates: design.printed_rates(false), ..Default::default() };
    for design in [Design { equations: printed, ..design.clone() }, design] {
        let flow = reference::evaluate(&design.system().unwrap().flow, &[&[0.0], &state[..]].concat());
        assert!((flow[2] - exact[0]).abs() < 1e-12 && (flow[3] - exact[1]).abs() < 1e-12);
    }
}

#[test]
fn dropping_a_term_is_the_same_as_fitting_without_it() {
    let mut random = Random::seed_from_u64(4);
    let columns = faer::Mat::from_fn(30, 6, |_, _| random.random_range(-1.0..1.0));
    let mut dropped = Basis::of(columns.as_ref(), 0..5).regress(columns.col(5));
    dropped.fix(1, 0.0);
    let without = Basis::of(columns.as_ref(), dropped.terms.clone().into_iter()).regress(columns.col(5));
    assert!((dropped.residual - without.residual).abs() < 1e-13);
    for index in 0..4 {
        assert!((dropped.coefficients[index] - without.coefficients[index]).abs() < 1e-14);
        assert!((dropped.error(index) - without.error(index)).abs() < 1e-14);
    }
}

/// A sine and its rate at uneven times, with noise on the sine.
fn wave(step: f64, noise: f64) -> (Runs, [Span; 1]) {
    let (mut random, mut runs) = (Random::seed_from_u64(5), Runs::new(&["x", "v"]));
    let times: Vec<f64> = (0..4000).map(|row| step * (f64::from(row) + 0.2 * f64::from(row).sin())).collect();
    let mut row = |t: &f64| [t.sin() + noise * random.sample::<f64, _>(rand_distr::StandardNormal), t.cos()];
    runs.push("0", &times, &times.iter().flat_map(&mut row).collect::<Vec<_>>()).unwrap();
    (runs, [Span { run: 0, rows: 0..4000 }])
}

#[test]
fn integrals_over_windows_are_of_eighth_order() {
    let [coarse, fine] = [0.2, 0.1].map(|step| {
        let (runs, spans) = wave(step, 0.0);
        let windows = Windows::new(&runs, &spans, 12, 200);
        let changes = windows.changes(&[Term::state(0)]);
        (&changes - windows.integrals(&[Term::state(1)])).norm_l2() / changes.norm_l2()
    });
    assert!(coarse < 1e-7 && (coarse / fine).log2() > 7.5, "{coarse} and {fine}");
}

#[test]
fn noise_is_measured_and_coarse_samples_are_not_taken_for_it() {
    let [noisy, coarse] = [(0.3, 0.01), (1.5, 0.0)].map(|(step, noise)| {
        let (runs, spans) = wave(step, noise);
        Noise::measure(&runs, &spans).deviation
    });
    assert!((noisy[0] / 0.01 - 1.0).abs() < 0.15 && noisy[1] < 1e-10 && coarse == [0.0; 2], "{noisy:?}, {coarse:?}");
}
