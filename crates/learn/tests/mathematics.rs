use rand::{RngExt, SeedableRng};
use saltus_data::{Column, Runs};
use saltus_engine::Batch;
use saltus_learn::{
    Base, Design, Loss, Network, Objective, Optimizer, Pair, Quadratic, Random, Scaling, Smoother, Trainer,
};
use saltus_solve::{Method, Projection, Scheme};

const SCHEME: Scheme = Scheme::new(Method::Rk4, 2);

fn design(base: Base) -> Design {
    Design {
        symbols: ["a", "b", "c", "d"].map(String::from).to_vec(),
        scaling: Scaling {
            mean: vec![0.1, 0.0, -1.0, 2.0],
            scale: vec![1.0, 2.0, 0.5, 1.5],
            rate: vec![1.0, 0.7, 2.0, 1.2],
        },
        base,
        pairs: [Pair { position: 0, velocity: 2 }, Pair { position: 3, velocity: 1 }]
            [..1 + usize::from(base == Base::Hnn)]
            .to_vec(),
        still: Vec::new(),
        hidden: vec![13, 5],
        known: vec!["a^2 + sin(b) * d".to_owned()],
        learned: 2,
        quadratics: Vec::new(),
    }
}

/// Rows of a state, an increment, a duration and perhaps a distant state.
fn samples(count: usize, with_distant: bool, random: &mut Random) -> Vec<f64> {
    let sizes = [[1.0; 4].as_slice(), &[0.2; 4], &[0.1], &[1.0; 4][..4 * usize::from(with_distant)]].concat();
    sizes.repeat(count).iter().map(|size| size * random.random_range(0.1..1.0)).collect()
}

#[test]
fn the_gradient_of_every_loss_agrees_with_finite_differences() {
    let mut random = Random::seed_from_u64(0);
    let robust = Loss::Robust { change: vec![0.1, 0.2, 0.3, 0.1], step: 0.05, with_levels: true };
    for design in [Base::Node, Base::Hnn].map(design) {
        let (system, weights) = (design.system().unwrap(), design.initial_weights(&mut random));
        for projection in [Projection::None, Projection::Continuous, Projection::Discrete] {
            for loss in [Loss::Squared, robust.clone()] {
                let objective = Objective { system: &system, projection, loss };
                let samples = samples(5, objective.takes_distant_state(), &mut random);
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
                    design.base
                );
            }
        }
    }
}

#[test]
fn adams_first_step_is_the_rate_and_soap_gets_further_than_adam() {
    let mut random = Random::seed_from_u64(1);
    let design = Design { known: Vec::new(), learned: 0, pairs: Vec::new(), ..design(Base::Node) };
    let (system, weights) = (design.system().unwrap(), design.initial_weights(&mut random));
    let objective = Objective { system: &system, projection: Projection::None, loss: Loss::Squared };
    let samples = samples(12, false, &mut random);
    let [adam, soap] = [Optimizer::Adam, Optimizer::Soap].map(|optimizer| {
        let mut trainer = Trainer::<f64>::new(&objective, SCHEME, 12, optimizer, &weights);
        trainer.step(&samples, 0.01);
        let moved = trainer.weights.iter().zip(&weights).map(|(now, before)| (now - before).abs()).fold(0.0, f64::max);
        assert!(optimizer == Optimizer::Soap || (moved - 0.01).abs() < 1e-6);
        (0..600).map(|_| trainer.step(&samples, 0.01).unwrap()).last().unwrap()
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
    smoother.complete(&mut runs, Column::all(&["v"]));
    for (row, t) in runs.values().chunks(2).zip(times) {
        assert!((row[0] - t.powi(5) + 3.0 * t * t).abs() < 1e-11 && (row[1] - 5.0 * t.powi(4) + 6.0 * t).abs() < 1e-9);
    }
}

#[test]
fn the_conserved_quadratics_are_found_linear_ones_first_and_no_more() {
    // Circles of any radius in the plane z = x.
    let mut random = Random::seed_from_u64(2);
    let pair = |_| {
        let radius = random.random_range(0.5..2.0);
        [(); 2]
            .map(|()| random.random_range(0.0..6.3_f64))
            .map(|a| vec![radius * a.cos(), radius * a.sin(), radius * a.cos()])
    };
    let forms = Quadratic::best_conserved(&(0..500).map(pair).collect::<Vec<_>>(), |_| Vec::new(), 3);
    assert_eq!(forms.iter().map(|form| form.squares.is_empty()).collect::<Vec<_>>(), [true, false]);
    assert!((forms[0].linear[0] + forms[0].linear[2]).abs() < 1e-6 && forms.iter().all(|form| form.slack < 1e-6));
}
