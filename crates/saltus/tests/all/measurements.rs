//! What the default fit makes of data as laboratories have it: partial, noisy, wrapped, driven and with gaps.

use std::f64::consts::PI;

use crate::common::{Bench, changed, noisy, simulated, swings};
use rand::{RngExt, SeedableRng};
use saltus::{Base, FitOptions, Model, PredictOptions, Runs, fit, quiet};

#[test]
fn positions_alone_get_velocities_and_whole_states_do_not() {
    let fitted = fit(swings(30, 6.0, 0).select(&[0]), &FitOptions::default(), &quiet).unwrap();
    assert_eq!(fitted.summary.training.unwrap().estimated, ["v_angle"]);
    assert!(fitted.model.score(&swings(5, 10.0, 1).select(&[0]), 0, &quiet).unwrap().vpt > 0.95);
    let whole = fit(crate::common::system("lorenz", 10, 2.0, 0.01), &FitOptions::default(), &quiet).unwrap().summary;
    assert!(whole.training.unwrap().estimated.is_empty() && whole.flow["z"] == "-8 * z / 3 + x * y");
}

#[test]
fn a_rate_that_is_only_nearly_a_column_is_not_taken_for_it() {
    let model =
        Model::parse("state = { x = 'uniform(1, 2)', y = 0 }\nflow = { x = 'y - 0.02 * x', y = '-x' }").unwrap();
    let summary = fit(simulated(&model, 20, 10.0, 0.1, 0), &FitOptions::default(), &quiet).unwrap().summary;
    assert_eq!(summary.flow["x"], "-0.02 * x + y");
}

#[test]
fn angles_are_recognised_wrapped_or_not() {
    let text = "state = { a = 'uniform(-3, 3)', w = 'uniform(-4, 4)' }\nflow = { a = 'w', w = '-2 * sin(a)' }";
    let rotor = Model::parse(text).unwrap();
    let (training, test) = (simulated(&rotor, 40, 8.0, 0.05, 0), simulated(&rotor, 6, 30.0, 0.05, 1));
    let wrapped =
        |runs: &Runs| changed(runs, |column, x| if column == 0 { (x + PI).rem_euclid(2.0 * PI) - PI } else { x });
    let degrees = |runs: &Runs| {
        changed(runs, |column, x| if column == 0 { x.to_degrees().rem_euclid(360.0) } else { x.to_degrees() })
    };
    let network = FitOptions { library: false, invariants: Some(0), steps: Some(2000), ..Default::default() };
    for (training, test, options) in [
        (wrapped(&training), wrapped(&test), FitOptions::default()),
        (degrees(&training), degrees(&test), FitOptions::default()),
        (training, test, network),
    ] {
        let fitted = fit(training, &options, &quiet).unwrap();
        assert_eq!(fitted.summary.training.unwrap().angles, ["a"]);
        let score = fitted.model.score(&test, 0, &quiet).unwrap();
        assert!(score.vpt > 0.9 && score.one_step < 1e-6, "{score:?}");
    }
}

/// A damped spring under a force that steps at random, or that is smooth.
fn driven(is_smooth: bool, runs: usize, seed: u64) -> Runs {
    let between = if is_smooth { "linear" } else { "hold" };
    let text = format!(
        "state = {{ x = 0, v = 0 }}\ninputs.u = '{between}'\nflow = {{ x = 'v', v = '-2 * x - 0.3 * v - x^3 + 1.5 * u' }}"
    );
    let (mut random, mut forces) = (saltus_learn::Random::seed_from_u64(seed), Runs::new(&["x", "v", "u"]));
    let times: Vec<f64> = (0..300).map(|row| 0.05 * f64::from(row)).collect();
    for run in 0..runs {
        let draws: Vec<f64> = (0..40).map(|_| random.random_range(-1.0..1.0)).collect();
        let force =
            |row: usize| if is_smooth { draws[1] * (times[row] * (2.0 + draws[2])).sin() } else { draws[row / 8] };
        forces
            .push(&run.to_string(), &times, &(0..300).flat_map(|row| [draws[0], 0.0, force(row)]).collect::<Vec<_>>())
            .unwrap();
    }
    let states = Model::parse(&text).unwrap().predict(&forces, &PredictOptions::default(), &quiet).unwrap().runs;
    let rows = (0..states.times().len()).flat_map(|row| [forces.row(row)[2], states.row(row)[0], states.row(row)[1]]);
    states.with_values(saltus::Column::all(&["u", "x", "v"]), rows.collect())
}

#[test]
fn inputs_drive_formulas_and_networks() {
    for (is_smooth, library) in [(false, true), (true, true), (false, false)] {
        let options = FitOptions { inputs: vec!["u".into()], library, steps: Some(2000), ..Default::default() };
        let fitted = fit(driven(is_smooth, 20, 0), &options, &quiet).unwrap();
        assert!(
            !library || fitted.summary.flow["v"] == "-2 * x - 0.3 * v + 1.5 * u - x^3",
            "{:?}",
            fitted.summary.flow
        );
        let score = fitted.model.score(&driven(is_smooth, 4, 1), 0, &quiet).unwrap();
        assert!(score.vpt == 1.0 && score.one_step < 1e-6, "{score:?}");
    }
}

#[test]
fn the_command_remembers_the_inputs() {
    let (bench, mut text) = (Bench::new(), Vec::new());
    saltus::write_csv(&driven(false, 10, 0), &mut text).unwrap();
    bench.write("driven.csv", text);
    let printed = bench.run("fit driven.csv --columns x,v --inputs u").ok().out;
    assert!(printed.contains("v' = -2 * x"), "{printed}");
    assert!(bench.run("predict driven.fit driven.csv").ok().out.starts_with("run,t,x,v\n"));
    assert_eq!(bench.run("score driven.fit driven.csv --inputs u --json").ok().json()["vpt"], 1.0);
}

#[test]
fn a_start_from_several_noisy_rows_predicts_for_longer() {
    let model = fit(noisy(&swings(30, 5.0, 0), 0.03, 0), &FitOptions::default(), &quiet).unwrap().model;
    let clean = swings(20, 10.0, 1);
    let [one, several] = [None, Some(40)].map(|given| {
        let future = model.predict(&noisy(&clean, 0.03, 1), &PredictOptions { given, ..Default::default() }, &quiet);
        future.unwrap().runs.values().iter().zip(clean.values()).map(|(a, b)| (a - b).powi(2)).sum::<f64>()
    });
    assert!(several < 0.1 * one, "{several} and {one}");
}

#[test]
fn velocities_are_not_estimated_across_a_gap() {
    let (whole, mut gapped) = (swings(30, 12.0, 0).select(&[0]), Runs::new(&["angle"]));
    for run in whole.iter() {
        let cut = |all: &[f64]| [&all[..90], &all[150..]].concat();
        gapped.push(run.label, &cut(run.times), &cut(run.values)).unwrap();
    }
    let fitted = fit(gapped, &FitOptions::default(), &quiet).unwrap();
    assert_eq!(fitted.summary.training.unwrap().gaps, 30);
    assert!(fitted.model.score(&whole, 0, &quiet).unwrap().vpt > 0.95);
}

#[test]
fn a_network_adds_what_formulas_leave() {
    let text = "state = { x = 'uniform(-2, 2)', v = 'uniform(-2, 2)' }
        flow = { x = 'v', v = '-4 * x - 0.2 * v + 0.3 * exp(-3 * (x - 0.5)^2 - 2 * v^2)' }";
    let model = Model::parse(text).unwrap();
    let fitted =
        fit(simulated(&model, 50, 8.0, 0.05, 0), &FitOptions { steps: Some(3000), ..Default::default() }, &quiet)
            .unwrap();
    assert!(fitted.summary.flow["v"].is_null() && fitted.summary.training.unwrap().base == Some(Base::Node));
    assert!(fitted.model.score(&simulated(&model, 5, 20.0, 0.05, 1), 0, &quiet).unwrap().vpt == 1.0);
}
