use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use saltus_model::{Description, NoiseKind};
use saltus_solve::{Method, Projection, Settings, Stepping};

use super::noise::Cell;
use super::*;
use crate::Random;
use crate::statistics::mean_and_error;

const DECAY: &str = "state.x = 1\nparameters = { k = 0.5, level = 1 }\nflow.x = 'k * (level - x)'";

/// One record of the first state, in which every parameter and state is unknown.
fn problem(text: &str, times: &[f64], cells: Vec<f64>) -> Problem<'static> {
    let file = Description::parse(text).unwrap();
    let stepping = Stepping::Adaptive { method: Method::Dop853, rtol: 1e-10, atol: None, first_step: None };
    let settings = Settings { stepping, projection: Projection::None, max_steps: 100_000 };
    let (system, weights, count) = (file.lower(None).unwrap().system, file.weights(), file.parameters.len());
    let subject = Subject { system, weights, settings, card: None, scaling: None, start: None, observe: None };
    let scope = |slot: usize| if slot < count { Scope::Shared } else { Scope::Record };
    Problem {
        curves: Curves::new(subject).unwrap(),
        records: vec![Record {
            run: 0,
            times: times.to_vec().into(),
            rows: cells.into(),
            width: 1,
            knots: Knots::default(),
        }],
        columns: vec![Column {
            mean: Source::State(0),
            deviation: None,
            noise: NoiseModel::white(1.0),
            worst: 1e9,
            jumps: false,
        }],
        unknowns: (0..count + file.state.len()).map(|slot| Unknown::new(slot, scope(slot))).collect(),
    }
}

fn plan(problem: &Problem<'_>, stated: Option<NoiseKind>) -> Plan {
    let restarts = problem.unknowns[problem.shared()..].to_vec();
    let observed_as = (0..restarts.len()).map(|state| (state == 0).then_some(0)).collect();
    Plan {
        stated: vec![stated],
        written: Vec::new(),
        observed_as,
        shows_all: restarts.len() == 1,
        restarts,
        starts: None,
        may_loosen: true,
        seed: 0,
    }
}

fn guess(values: &[f64]) -> Guess {
    Guess::new([Shot::new(0, values.to_vec())])
}

fn fitted(problem: &mut Problem<'_>, first: &[f64], stated: Option<NoiseKind>) -> Estimate {
    problem.maximise(&guess(first), &plan(problem, stated), &mut |_| true).unwrap()
}

fn grid(rows: usize, step: f64) -> Vec<f64> {
    (0..rows).map(|row| row as f64 * step).collect()
}

/// The solution of [`DECAY`] from 5.
fn decay(time: f64) -> f64 {
    1.0 + 4.0 * (-0.5 * time).exp()
}

fn normal(random: &mut Random) -> f64 {
    random.sample(StandardNormal)
}

#[test]
fn each_likelihood_sums_to_one() {
    let white = NoiseModel::white(0.3);
    let total = |noise: NoiseModel, step: f64, first: f64| -> f64 {
        let density = |k: usize| {
            let cell = Cell { row: 0, time: 0.0, measured: first + step * k as f64, mean: 3.0, deviation: 0.4 };
            let weighed = noise.weigh([cell].into_iter(), 1e9);
            step * (-0.5 * (weighed.cost + weighed.normaliser)).exp()
        };
        (0..20_000).map(density).sum()
    };
    for (noise, step, first) in [
        (NoiseModel { proportional: 0.2, tails: Some(5.0), ..white }, 0.01, -100.0),
        (NoiseModel { family: Family::Log, ..white }, 0.01, 0.005),
        (NoiseModel { family: Family::Stated, ..white }, 0.01, -100.0),
        (NoiseModel { family: Family::Counts, ..white }, 1.0, 0.0),
        (NoiseModel { family: Family::Counts, proportional: 0.5, ..white }, 1.0, 0.0),
    ] {
        assert!((total(noise, step, first) - 1.0).abs() < 1e-6, "{noise:?}");
    }
}

#[test]
fn the_normal_equations_have_the_gradient_of_every_cost() {
    let (times, white) = (grid(30, 0.2), NoiseModel::white(0.3));
    let cells = times
        .iter()
        .map(|&time| if time == 1.0 { f64::NAN } else { (decay(time) + (7.0 * time).sin()).round().max(1.0) });
    let mut problem = problem(DECAY, &times, cells.collect());
    problem.unknowns[0] = problem.unknowns[0].clone().near(1.0, [1e-3, 1e3]);
    problem.unknowns[2].prior = Some([3.0, 0.5]);
    for noise in [
        white,
        NoiseModel { proportional: 0.2, tails: Some(3.0), ..white },
        NoiseModel { family: Family::Log, ..white },
        NoiseModel { family: Family::Counts, proportional: 0.4, ..white },
    ] {
        problem.set_noise(&[noise]);
        let at = guess(&[0.7, 1.2, 4.0]);
        let gradient = problem.linearise(&[&at], usize::MAX).unwrap().remove(0).remove(0).gradient;
        for k in 0..3 {
            let [below, above] = [-1e-5, 1e-5].map(|step| {
                let mut moved = at.clone();
                moved.shots[0].values[k] = problem.unknowns[k].moved(at.shots[0].values[k], step);
                problem.price(&mut [&mut moved], usize::MAX).unwrap();
                moved.cost()
            });
            assert!(((above - below) / 2e-5 / (2.0 * gradient[k]) - 1.0).abs() < 1e-5, "{noise:?}, unknown {k}");
        }
    }
}

/// The noise is found, and then the standard errors are the scatter of the estimates.
#[test]
fn errors_are_honest_under_each_kind_of_noise() {
    type Draw = fn(&mut Random, &mut f64, f64) -> f64;
    let kinds: [(Draw, [bool; 3]); 4] = [
        (|random, _, _| 0.05 * normal(random), [false; 3]),
        (|random, _, mean| 0.03 * mean * normal(random), [true, false, false]),
        (
            |random, last, _| {
                *last = 0.8 * *last + 0.6 * normal(random);
                0.05 * *last
            },
            [false, true, false],
        ),
        (|random, _, _| normal(random) * if random.random_bool(0.04) { 2.0 } else { 0.03 }, [false, false, true]),
    ];
    let (times, mut random) = (grid(300, 0.03), Random::seed_from_u64(1));
    let mut problem = problem(DECAY, &times, Vec::new());
    for (draw, parts) in kinds {
        let (mut squares, mut recognised) = (Vec::new(), 0);
        for _ in 0..40 {
            let mut last = normal(&mut random);
            problem.records[0].rows =
                times.iter().map(|&time| decay(time) + draw(&mut random, &mut last, decay(time))).collect();
            let estimate = fitted(&mut problem, &[1.0, 0.5, 4.0], None);
            let (noise, error) = (estimate.noise[0], problem.posterior(&estimate).unwrap().shots[0].error(0).unwrap());
            recognised +=
                usize::from([noise.proportional > 0.0, noise.correlation.is_some(), noise.tails.is_some()] == parts);
            squares.push(((estimate.guess.shots[0].values[0] - 0.5) / error).powi(2));
        }
        let spread = mean_and_error(&squares).0.sqrt();
        assert!(recognised >= 36 && (0.7..1.4).contains(&spread), "{parts:?}: {recognised}, {spread}");
    }
}

/// With x = exp(k t) measured at one time alone, the interval of x is that of a mean, and that of k is its logarithm.
#[test]
fn a_profile_interval_is_exact_where_that_is_known() {
    let cells = vec![f64::NAN, 0.7, 1.3, 0.9, 1.5, 0.6];
    let (mean, error) = mean_and_error(&cells[1..]);
    let mut problem =
        problem("state.x = 1\nparameters.k = 1\nflow.x = 'k * x'", &[0.0, 1.0, 1.0, 1.0, 1.0, 1.0], cells);
    problem.unknowns.truncate(1);
    let estimate = fitted(&mut problem, &[1.0, 1.0], Some(NoiseKind::Constant));
    let posterior = problem.posterior(&estimate).unwrap();
    let intervals = problem.profile(&estimate.guess, &posterior).unwrap();
    for (end, side) in intervals[0].ends.into_iter().zip([-1.0, 1.0]) {
        assert!((end / (mean + side * 2.7764 * error).ln() - 1.0).abs() < 0.04, "{end}");
    }
}

#[test]
fn a_bound_holds_and_the_other_unknowns_are_at_their_best_beside_it() {
    let times = grid(40, 0.2);
    let mut problem = problem(DECAY, &times, times.iter().map(|&time| decay(time)).collect());
    problem.unknowns[0] = problem.unknowns[0].clone().near(1.0, [0.8, 5.0]);
    let estimate = fitted(&mut problem, &[2.0, 0.0, 4.0], Some(NoiseKind::Constant));
    let normal = problem.linearise(&[&estimate.guess], usize::MAX).unwrap().remove(0).remove(0);
    assert!(estimate.guess.shots[0].values[0] == 0.8 && normal.gradient[0] > 1.0);
    assert!((1..3).all(|k| normal.gradient[k].abs() < 0.02 * normal.curvature(k).sqrt()));
}

#[test]
fn chaos_seen_in_one_state_is_fitted_in_pieces() {
    let lorenz = "state = { x = 1, y = 1, z = 1 }\nparameters = { s = 10, r = 28 }
        flow = { x = 's * (y - x)', y = 'x * (r - z) - y', z = 'x * y - 8 / 3 * z' }";
    let (mut problem, mut random) = (problem(lorenz, &grid(2500, 0.02), Vec::new()), Random::seed_from_u64(0));
    let states = problem
        .along(&guess(&[10.0, 28.0, -5.0, -6.0, 22.0]).shots, usize::MAX, |_, _, curve| curve.values.into_states());
    problem.records[0].rows = states.unwrap()[0].iter().step_by(3).map(|x| x + 0.1 * normal(&mut random)).collect();
    let estimate = fitted(&mut problem, &[8.0, 24.0, -5.0, -4.0, 20.0], None);
    let (values, spread) = (&estimate.guess.shots[0].values, problem.posterior(&estimate).unwrap().shots.remove(0));
    assert!(problem.records.len() > 2 && (estimate.noise[0].constant / 0.1 - 1.0).abs() < 0.1, "{:?}", estimate.noise);
    assert!(
        [10.0, 28.0].iter().enumerate().all(|(k, truth)| (values[k] - truth).abs() < 4.0 * spread.error(k).unwrap())
    );
}
