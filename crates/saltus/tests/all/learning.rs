//! Fits of networks, through the Rust API.

use crate::common::{example, noisy, simulated, swings, system};
use rand::{RngExt, SeedableRng};
use saltus::{Base, Dtype, FitOptions, Model, Order, PredictOptions, Projection, Runs, Status, fit, quiet};

const ENERGY: &str = "rate^2 / 2 - 9.8 * cos(angle)";

fn brief() -> FitOptions {
    FitOptions {
        library: false,
        invariants: Some(0),
        steps: Some(700),
        width: Some(32),
        depth: Some(2),
        ..Default::default()
    }
}

fn until(time: f64) -> PredictOptions {
    PredictOptions { until: Some(time), ..Default::default() }
}

/// The largest change of a quantity from the start of any run.
fn wander(runs: &Runs, quantity: impl Fn(&[f64]) -> f64) -> f64 {
    let of_run = |run: saltus::Run| {
        run.values.chunks(runs.width()).map(|row| (quantity(row) - quantity(run.values)).abs()).fold(0.0, f64::max)
    };
    runs.iter().map(of_run).fold(0.0, f64::max)
}

fn energy(state: &[f64]) -> f64 {
    state[1].powi(2) / 2.0 - 9.8 * state[0].cos()
}

#[test]
fn every_base_and_projection_learns_the_pendulum() {
    for (base, order) in [(Base::Node, Order::First), (Base::Node, Order::Second), (Base::Hnn, Order::Auto)] {
        for (invariants, projection) in [(0, Projection::None), (1, Projection::Continuous), (1, Projection::Discrete)]
        {
            let options = FitOptions { base: Some(base), order, invariants: Some(invariants), projection, ..brief() };
            let fitted = fit(swings(60, 3.0, 0), &options, &quiet).unwrap();
            let score = fitted.model.score(&swings(8, 4.0, 1), 0, &quiet).unwrap();
            assert!(score.vpt > 0.9 && score.one_step < 1e-4, "{options:?}: {score:?}");
            assert_eq!(fitted.summary.flow["angle"] == "rate", order == Order::Second);
            assert!(fitted.summary.training.as_ref().unwrap().estimated.is_empty());
        }
    }
}

#[test]
fn a_learned_invariant_is_held_to_rounding_and_holds_the_true_energy() {
    // One of the new swings is as wide as the widest in training, so no run is held out and the network has its full size.
    let model = fit(swings(60, 3.0, 0), &FitOptions { library: false, holdout: 0.0, ..Default::default() }, &quiet)
        .unwrap()
        .model;
    let options = PredictOptions { every: Some(0.13), ..until(300.0) };
    let future = model.predict(&swings(4, 0.1, 1), &options, &quiet).unwrap().runs;
    assert!(wander(&model.invariants(&future).unwrap(), |values| values[0]) < 1e-13);
    assert!(wander(&future, energy) < 0.05);
}

#[test]
fn a_known_invariant_is_kept_and_may_be_given_twice() {
    for (projection, tolerance) in [(Projection::Discrete, 1e-13), (Projection::Continuous, 1e-5)] {
        let known = vec![ENERGY.to_owned(), format!("3 * ({ENERGY}) + 1")];
        let model = fit(swings(60, 3.0, 0), &FitOptions { known, projection, ..brief() }, &quiet).unwrap().model;
        let future = model.predict(&swings(4, 0.1, 1), &until(50.0), &quiet).unwrap().runs;
        assert!(future.times().len() == 4004 && wander(&future, energy) < tolerance, "{projection:?}");
        assert!(model.score(&swings(4, 3.0, 1), 0, &quiet).unwrap().vpt > 0.9);
    }
}

#[test]
fn a_network_learns_the_invariant_that_a_known_one_leaves() {
    let data = simulated(&Model::load(example("fitzhugh-nagumo")).unwrap(), 200, 10.0, 0.1, 0);
    let known = vec!["vl - vc + 0.8 * il".to_owned()];
    let fitted =
        fit(data.clone(), &FitOptions { known, invariants: Some(1), steps: Some(2000), ..brief() }, &quiet).unwrap();
    let future = fitted.model.predict(&data, &until(20.0), &quiet).unwrap().runs;
    assert!(fitted.summary.invariants[1].measured.data_drift < 0.01, "{:?}", fitted.summary);
    assert!(wander(&future, |u| u[0] - u[1] + u[1].powi(3) / 3.0 + u[2]) < 0.2);
}

#[test]
fn the_papers_recipe_learns() {
    let options = FitOptions { paper: true, steps: Some(1500), dtype: Some(Dtype::F32), ..Default::default() };
    let summary = fit(swings(60, 3.0, 0), &options, &quiet).unwrap().summary;
    assert!(
        summary.training.as_ref().unwrap().hidden == [200, 200] && summary.validation.one_step < 1e-4,
        "{summary:?}"
    );
}

#[test]
fn the_papers_recipe_learns_an_invariant_through_the_projection() {
    let data = simulated(&Model::load(example("fitzhugh-nagumo")).unwrap(), 100, 30.0, 0.1, 0);
    let [untrained, learned] = [1, 8000].map(|steps| {
        let options =
            FitOptions { paper: true, invariants: Some(1), steps: Some(steps), width: Some(32), ..Default::default() };
        fit(data.clone(), &options, &quiet).unwrap().summary.invariants.remove(0).measured
    });
    assert!(learned.data_drift < 0.1 * untrained.data_drift && learned.drift < 1e-12, "{learned:?}, {untrained:?}");
}

#[test]
fn networks_alone_count_the_invariants() {
    let options = FitOptions { invariants: None, ..brief() };
    let circuit = simulated(&Model::load(example("fitzhugh-nagumo")).unwrap(), 100, 30.0, 0.1, 0);
    for (data, count) in
        [(circuit, 2), (system("van-der-pol", 40, 10.0, 0.05), 0), (system("lorenz", 40, 3.0, 0.01), 0)]
    {
        let summary = fit(data, &options, &quiet).unwrap().summary;
        assert_eq!(summary.invariants.len(), count, "{summary:?}");
        assert!(summary.invariants.iter().all(|law| law.measured.formula.is_none() && law.measured.data_drift < 2e-3));
    }
}

#[test]
fn a_convolutional_network_learns_a_field() {
    let text = "grid.points = 12\nstate = { 'u[i]' = 'normal(0, 0.5)' }\nflow = { 'u[i]' = 'tanh(u[i - 1]) - tanh(u[i + 1])' }";
    let ring = Model::parse(text).unwrap();
    let fitted = fit(simulated(&ring, 40, 5.0, 0.1, 0), &FitOptions { steps: Some(2000), ..brief() }, &quiet).unwrap();
    let training = fitted.summary.training.unwrap();
    assert_eq!((training.base, training.grid), (Some(Base::Cnn), Some(12)));
    assert!(fitted.model.score(&simulated(&ring, 5, 10.0, 0.1, 1), 0, &quiet).unwrap().vpt > 0.9);
}

#[test]
fn where_single_steps_drown_in_noise_a_network_trains_on_longer_ones() {
    let data = noisy(&simulated(&Model::load(example("pendulum")).unwrap(), 40, 2.0, 0.002, 0), 0.02, 0);
    let fitted = fit(data, &FitOptions { steps: Some(2000), ..brief() }, &quiet).unwrap();
    assert!(fitted.summary.training.unwrap().lag > 10);
    assert!(fitted.model.score(&swings(8, 4.0, 1), 0, &quiet).unwrap().vpt > 0.9);
}

#[test]
fn uneven_runs_with_gaps_and_extreme_units_are_learned() {
    let mut random = saltus_learn::Random::seed_from_u64(0);
    let rescaled = |runs: Runs, keep: &mut dyn FnMut(usize, usize) -> bool| {
        let mut result = Runs::new(&["angle", "rate"]);
        for (index, run) in runs.iter().enumerate() {
            let rows: Vec<usize> = (0..run.times.len()).filter(|&row| keep(index, row)).collect();
            let times: Vec<f64> = rows.iter().map(|&row| 1e-12 * run.times[row]).collect();
            let values = rows.iter().flat_map(|&row| [1e6 + run.values[2 * row], 1e-9 * run.values[2 * row + 1]]);
            result.push(run.label, &times, &values.collect::<Vec<_>>()).unwrap();
        }
        result
    };
    let mut keep = |run: usize, row: usize| row < 150 + run && !(20..120).contains(&row) && random.random_bool(0.6);
    let fitted = fit(rescaled(swings(60, 10.0, 0), &mut keep), &brief(), &quiet).unwrap();
    assert_eq!(fitted.summary.training.as_ref().unwrap().gaps, 60);
    assert!(fitted.model.score(&rescaled(swings(8, 4.0, 1), &mut |_, _| true), 0, &quiet).unwrap().vpt > 0.9);
}

#[test]
fn coarse_samples_are_integrated_in_several_steps() {
    let pendulum = Model::load(example("pendulum")).unwrap();
    let options = FitOptions {
        order: Order::Second,
        positions: vec!["angle".into()],
        velocities: vec!["rate".into()],
        ..brief()
    };
    let model = fit(simulated(&pendulum, 200, 4.0, 0.4, 0), &options, &quiet).unwrap().model;
    // Between the training samples the flow is right only if it has not learned to imitate a coarse step.
    assert!(model.score(&swings(8, 2.0, 1), 0, &quiet).unwrap().one_step < 1e-5);
}

/// Pixels of a pendulum's pivot and bob, as a tracker gives them.
fn tracked(angles: &Runs) -> Runs {
    let mut pixels = Runs::new(&["pivot_x", "pivot_y", "x", "y"]);
    let mut random = saltus_learn::Random::seed_from_u64(0);
    for run in angles.iter() {
        let exact =
            run.values.chunks(2).flat_map(|u| [700.0, 200.0, 700.0 + 500.0 * u[0].sin(), 200.0 + 500.0 * u[0].cos()]);
        let noisy: Vec<f64> = exact.map(|x| (x + random.random_range(-0.7..0.7)).round()).collect();
        pixels.push(run.label, run.times, &noisy).unwrap();
    }
    pixels
}

#[test]
fn from_noisy_positions_alone_a_pendulum_keeps_swinging_and_keeps_its_length() {
    let data = tracked(&simulated(&Model::load(example("pendulum")).unwrap(), 30, 3.0, 0.01, 0));
    let options = FitOptions { order: Order::Second, invariants: Some(2), steps: Some(1500), ..brief() };
    let fitted = fit(data.clone(), &options, &quiet).unwrap();
    assert_eq!(fitted.summary.training.as_ref().unwrap().estimated, ["v_x", "v_y"]);
    assert_eq!(fitted.summary.training.as_ref().unwrap().still, ["pivot_x", "pivot_y"]);
    assert!(fitted.summary.validation.vpt > 0.8, "{:?}", fitted.summary);
    let future = fitted.model.predict(&data, &until(20.0), &quiet).unwrap();
    assert!(future.outcomes.iter().all(|outcome| outcome.status == Status::Ok));
    assert!(wander(&future.runs, |u| (u[2] - u[0]).hypot(u[3] - u[1])) < 10.0);
    let late_speed = |run: saltus::Run| run.values.chunks(6).skip(1700).map(|u| u[4].hypot(u[5])).fold(0.0, f64::max);
    assert!(future.runs.iter().map(late_speed).sum::<f64>() > 30.0 * 500.0);

    // Rows after the given ones must not matter.
    let (run, mut leading) = (data.run(0), Runs::of(data.columns().to_vec()));
    leading.push("0", &run.times[..9], &run.values[..36]).unwrap();
    let options = PredictOptions { given: Some(9), ..until(1.0) };
    let [whole, cut] = [&data, &leading].map(|data| fitted.model.predict(data, &options, &quiet).unwrap().runs);
    assert_eq!(whole.run(0).values, cut.run(0).values);
}

#[test]
fn a_saved_model_predicts_the_same_bits() {
    let folder = tempfile::tempdir().unwrap();
    let positions = swings(20, 3.0, 0).select(&[0]);
    for (data, options) in [
        (swings(20, 3.0, 0), FitOptions { base: Some(Base::Hnn), known: vec![ENERGY.to_owned()], ..brief() }),
        (positions, FitOptions { order: Order::Second, invariants: Some(1), ..brief() }),
    ] {
        let model = fit(data.clone(), &FitOptions { steps: Some(50), ..options }, &quiet).unwrap().model;
        model.save(folder.path().join(Model::FILE_NAME)).unwrap();
        let [before, after] = [model, Model::load(folder.path()).unwrap()]
            .map(|model| model.predict(&data, &until(5.0), &quiet).unwrap());
        assert_eq!(before.runs, after.runs);
    }
}

#[test]
fn a_fit_that_is_stopped_keeps_its_best_model() {
    let options = FitOptions { steps: Some(100_000), ..brief() };
    let summary = fit(swings(60, 3.0, 0), &options, &|done| done < 0.31).unwrap().summary;
    assert!(summary.interrupted && summary.training.as_ref().unwrap().steps < 10_000 && summary.validation.vpt > 0.5);
}

#[test]
fn scores_follow_their_definitions() {
    // The model says x = t. The data runs one row late from row 5 on.
    let model = Model::parse("[state]\nx = 0\n[flow]\nx = '1'").unwrap();
    let times: Vec<f64> = (0..=10).map(f64::from).collect();
    let mut data = Runs::new(&["x"]);
    data.push("late", &times, &[0.0, 1.0, 2.0, 3.0, 4.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0]).unwrap();
    let [strict, slack] = [0, 1].map(|slack| model.score(&data, slack, &quiet).unwrap());
    assert!((strict.one_step - 0.1).abs() < 1e-12);
    assert_eq!((strict.vpt, slack.vpt), (0.4, 0.9));
}
