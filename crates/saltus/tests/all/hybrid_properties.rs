//! Seeded random hybrid systems: a driven oscillator with friction, a curved moving wall, and a mode.

use rand::{RngExt, SeedableRng};
use saltus::{Model, SimulateOptions, Solution, Status, Variation, quiet};
use saltus_learn::Random;
use saltus_solve::{Method, Projection, Request, Settings, Solver, Stepping};

/// The system with its time, its position and its wall's guard multiplied by the given factors.
fn system(seed: u64, [time, length, guard]: [f64; 3], drag: &str) -> Model {
    let mut random = Random::seed_from_u64(seed);
    let mut between = |low: f64, high: f64| random.random_range(low..high);
    let (k, mu, r, wall, push) =
        (between(1.0, 4.0), between(0.05, 0.6), between(0.3, 0.95), between(-0.6, -0.2), between(0.3, 1.5));
    let (start, networks) =
        (between(1.0, 2.0), if drag == "0" { "" } else { "n = { inputs = 2, hidden = [13], outputs = 1 }" });
    Model::parse(&format!(
        "state = {{ x = '{length:?} * uniform({start}, 2.5)', v = 'uniform(0.2, 1)', mode = 1 }}
        parameters = {{ k = {k}, mu = {mu}, r = {r}, wall = {wall}, push = {push} }}
        networks = {{ {networks} }}
        definitions = {{ q = 'x / {length:?}', s = 't / {time:?}' }}
        flow.x = '{length:?} * v / {time:?}'
        flow.v = '(-k * sin(q) - q - mu * sign(v) + if(mode > 0, push * cos(2 * s), 0.1) + 0.3 * {drag}) / {time:?}'
        [[events]]
        when = '{guard:?} * (q + q^3 - wall)'
        direction = 'falling'
        set = {{ v = '-r * v' }}
        [[events]]
        when = 'q - 0.5 - 0.1 * sin(s)'
        set = {{ mode = '1 - mode' }}"
    ))
    .unwrap()
}

const PLAIN: [f64; 3] = [1.0; 3];

fn options(runs: usize) -> SimulateOptions {
    SimulateOptions { runs, every: Some(0.5), ..SimulateOptions::until(6.0) }
}

/// The slopes of an objective that takes in samples, event times and the end.
fn slopes(_: usize, solution: &Solution) -> Variation {
    let wave = |count: usize| (0..count).map(|k| (1.0 + k as f64).sin()).collect();
    Variation {
        samples: wave(solution.samples.len()),
        event_times: wave(solution.events.len().min(3)),
        time: 0.0,
        state: wave(3),
    }
}

fn objective(solution: &Solution) -> f64 {
    let (slopes, dot) = (slopes(0, solution), |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>());
    let times: Vec<f64> = solution.events.iter().map(|event| event.time).collect();
    dot(&slopes.samples, &solution.samples) + dot(&slopes.event_times, &times) + dot(&slopes.state, &solution.state)
}

fn solver(model: &Model, rtol: f64) -> Solver<f64> {
    let stepping = Stepping::Adaptive { method: Method::Dop853, rtol, atol: None, first_step: None };
    Solver::new(
        model.system(),
        model.weights(),
        Settings { stepping, projection: Projection::None, max_steps: 1_000_000 },
    )
}

#[test]
fn gradients_in_weights_starts_and_the_start_time_agree_with_finite_differences() {
    let mut events = 0;
    for seed in 0..40 {
        let model = system(seed, PLAIN, if seed % 2 == 0 { "0" } else { "n(q, v)" });
        let (mut solver, mut random) = (solver(&model, 1e-12), Random::seed_from_u64(seed));
        let direction: Vec<f64> = (0..3 + model.weights().len()).map(|_| random.random_range(-1.0..1.0)).collect();
        let [before, at, after] = [-1e-6, 0.0, 1e-6].map(|step| {
            let moved = |values: &[f64], first: usize| {
                values.iter().zip(&direction[first..]).map(|(x, d)| x + step * d).collect::<Vec<_>>()
            };
            let (times, start) =
                ([moved(&[0.0], 0), vec![2.0, 4.0, 6.0]].concat(), [moved(&[1.7, 0.4], 1), vec![1.0]].concat());
            solver.set_weights(&moved(model.weights(), 3));
            solver.reverse(&[Request::new(&start, &times)], slopes)
        });
        let slope: f64 = at.1.starts[0][..3].iter().chain(&at.1.weights).zip(&direction).map(|(g, d)| g * d).sum();
        let difference = (objective(&after.0[0]) - objective(&before.0[0])) / 2e-6;
        assert!(
            at.0[0].status == Status::Ok && (slope - difference).abs() < 1e-4 * (1.0 + slope.abs()),
            "seed {seed}: {slope}, {difference}"
        );
        events += at.0[0].events.len();
    }
    assert!(events > 100);
}

#[test]
fn forward_equals_reverse_across_checkpoints_too() {
    for (seed, until) in (0..20).map(|seed| (seed, 6.0)).chain([(3, 900.0)]) {
        let model = system(seed, PLAIN, "0");
        // With little friction the long runs never come to rest.
        let (runs, set) =
            if until > 6.0 { (2, vec![("mu".to_owned(), 0.02), ("push".to_owned(), 1.5)]) } else { (5, Vec::new()) };
        let options = SimulateOptions { gradient: true, every: Some(until / 12.0), until, set, ..options(runs) };
        let (reverse, forward) = (model.gradient(&options, slopes).unwrap(), model.simulate(&options, &quiet).unwrap());
        assert!(until == 6.0 || reverse.solutions[0].steps > 3000);
        for parameter in 0..5 {
            let of_run = |(outcome, solution): (&saltus::Outcome, &Solution)| {
                let change = outcome.derivatives.as_ref().unwrap().parameters[parameter].1.clone();
                let events = solution
                    .events
                    .iter()
                    .zip(change.event_times)
                    .map(|(&event, time)| saltus::Occurrence { time, ..event });
                objective(&Solution {
                    samples: change.samples,
                    state: change.state,
                    events: events.collect(),
                    ..Default::default()
                })
            };
            let (total, other) =
                (forward.outcomes.iter().zip(&reverse.solutions).map(of_run).sum::<f64>(), reverse.weights[parameter]);
            assert!((total - other).abs() < 1e-9 * (1.0 + total.abs()), "seed {seed}: {total}, {other}");
        }
    }
}

#[test]
fn a_trajectory_depends_neither_on_its_batch_nor_on_the_threads() {
    for seed in 0..6 {
        let model = system(seed, PLAIN, "n(q, v)");
        let [few, many] = [2, 150].map(|runs| model.simulate(&options(runs), &quiet).unwrap());
        assert_eq!(
            (few.runs.run(1).values, &few.outcomes[1].events),
            (many.runs.run(1).values, &many.outcomes[1].events)
        );
        let [one, three] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| model.gradient(&options(70), slopes).unwrap().weights)
        });
        assert_eq!(one, three);
    }
}

#[test]
fn rescaling_time_a_state_or_a_guard_changes_nothing() {
    for seed in 0..15 {
        let solve = |factors: [f64; 3]| {
            let options = SimulateOptions { gradient: true, runs: 3, ..SimulateOptions::until(6.0 * factors[0]) };
            let outcomes = system(seed, factors, "0").simulate(&options, &quiet).unwrap().outcomes;
            let numbers = |outcome: &saltus::Outcome| {
                let change = &outcome.derivatives.as_ref().unwrap().parameters[2].1;
                let times = outcome.events.iter().take(5).map(|event| event.time / factors[0]);
                assert_eq!(outcome.status, Status::Ok);
                times.chain([outcome.state[0] / factors[1], outcome.state[1], change.state[1]]).collect::<Vec<_>>()
            };
            outcomes.iter().flat_map(numbers).collect::<Vec<_>>()
        };
        let plain = solve(PLAIN);
        for factors in [
            [1e-12, 1.0, 1.0],
            [1e9, 1.0, 1.0],
            [1.0, 1e-12, 1.0],
            [1.0, 1e12, 1.0],
            [1.0, 1.0, 1e-20],
            [1e6, 1e-6, 1e20],
        ] {
            let scaled = solve(factors);
            assert!(
                scaled.len() == plain.len()
                    && scaled.iter().zip(&plain).all(|(a, b)| (a - b).abs() < 1e-6 * (1.0 + b.abs())),
                "seed {seed}, {factors:?}"
            );
        }
    }
}

#[test]
fn invariants_hold_between_events_and_change_only_where_an_update_changes_them() {
    let text = "state = { a = 1.5, w = 0 }\nparameters.r = 1\nflow = { a = 'w', w = '-sin(a)' }\n\
                invariants.energy = 'w^2 / 2 - cos(a)'\nevents = [{ when = 'a + 0.3', set = { w = '-r * w' } }]";
    let energies = |r: f64, until: f64| {
        let options = SimulateOptions {
            every: Some(0.37),
            rtol: Some(1e-5),
            set: vec![("r".into(), r)],
            ..SimulateOptions::until(until)
        };
        let result = Model::parse(text).unwrap().simulate(&options, &quiet).unwrap();
        let values: Vec<f64> = result.runs.values().chunks(2).map(|u| u[1] * u[1] / 2.0 - u[0].cos()).collect();
        (result.outcomes[0].events.len(), values)
    };
    let (impacts, elastic) = energies(1.0, 10_000.0);
    assert!(impacts > 2000 && elastic.iter().all(|energy| (energy - elastic[0]).abs() < 1e-13));
    let (impacts, inelastic) = energies(0.9, 30.0);
    assert_eq!(inelastic.windows(2).filter(|pair| (pair[1] - pair[0]).abs() > 1e-13).count(), impacts);
}
