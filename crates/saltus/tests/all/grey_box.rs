//! Fits of model files.

use crate::common::{Bench, example};
use rand::{RngExt, SeedableRng};
use saltus::{Fit, FitOptions, Model, PredictOptions, Runs, SimulateOptions, fit_model, quiet};

/// The given columns of a model's runs with other parameters, under normal noise.
fn measured(
    model: &Model,
    set: &[(&str, f64)],
    columns: &[usize],
    [runs, seed]: [usize; 2],
    until: f64,
    noise: f64,
) -> Runs {
    let set = set.iter().map(|&(name, value)| (name.to_owned(), value)).collect();
    let options = SimulateOptions { runs, seed: seed as u64, set, every: Some(0.05), ..SimulateOptions::until(until) };
    let (exact, mut random) = (
        model.simulate(&options, &quiet).unwrap().runs.select(columns),
        saltus_learn::Random::seed_from_u64(seed as u64),
    );
    let noisy =
        exact.values().iter().map(|x| x + noise * random.sample::<f64, _>(rand_distr::StandardNormal)).collect();
    exact.with_values(exact.columns().to_vec(), noisy)
}

fn fitted(model: &Model, data: &Runs) -> Fit {
    fit_model(model, data, &FitOptions::default(), &quiet).unwrap()
}

/// How many standard errors a parameter is off.
fn miss(fit: &Fit, name: &str, truth: f64) -> f64 {
    let found = &fit.summary.parameters[name];
    (found["value"].as_f64().unwrap() - truth) / found["stderr"].as_f64().unwrap()
}

#[test]
fn standard_errors_cover_the_truth_from_guesses_with_the_wrong_number_of_events() {
    let ball = Model::load(example("ball")).unwrap();
    for columns in [&[0][..], &[0, 1]] {
        let misses = (0..20).flat_map(|seed| {
            let (g, r) = ([3.0, 20.0][seed % 2], [0.45, 0.95, 0.7][seed % 3]);
            let fit = fitted(&ball, &measured(&ball, &[("g", g), ("r", r)], columns, [3, seed], 7.0, 0.03));
            [miss(&fit, "g", g), miss(&fit, "r", r)]
        });
        let spread = (misses.map(|miss| miss * miss).sum::<f64>() / 40.0).sqrt();
        assert!((0.7..1.4).contains(&spread), "{spread}");
    }
}

#[test]
fn a_thermostats_thresholds_are_found_without_seeing_its_mode() {
    let (room, truth) =
        (Model::load(example("thermostat")).unwrap(), [("power", 6.0), ("leak", 0.3), ("low", 18.0), ("high", 22.0)]);
    let fit = fitted(&room, &measured(&room, &truth, &[0], [6, 0], 20.0, 0.05));
    assert!(truth.iter().all(|&(name, value)| miss(&fit, name, value).abs() < 4.0), "{:?}", fit.summary.parameters);
}

#[test]
fn a_network_learns_drag_through_the_bounces() {
    let with = |drag: &str| {
        let text = std::fs::read_to_string(example("ball"))
            .unwrap()
            .replace("\"-g\"", drag)
            .replace("9.8, learn = true", "9.8");
        Model::parse(&format!("{text}\n[networks]\ndrag = {{ inputs = 1, hidden = [16], outputs = 1 }}")).unwrap()
    };
    let (truth, grey) = (with("'-g - 0.05 * v * abs(v)'"), with("'-g + drag(v / 10)'"));
    let fit = fitted(&grey, &measured(&truth, &[("r", 0.7)], &[0, 1], [6, 0], 3.0, 0.01));
    assert!((fit.summary.parameters["r"]["value"].as_f64().unwrap() - 0.7).abs() < 0.005);
    assert!(fit.summary.residuals["y"].as_f64().unwrap() < 0.013, "{:?}", fit.summary.residuals);
}

#[test]
fn inputs_drive_the_flow_between_their_samples() {
    for (between, integral) in [("linear", [0.0, 2.0, 4.5]), ("hold", [0.0, 1.0, 4.0])] {
        let tank = Model::parse(&format!("state.level = 0\ninputs.tap = '{between}'\nflow.level = 'tap'")).unwrap();
        let mut data = Runs::new(&["tap", "level"]);
        data.push("0", &[0.0, 1.0, 2.0], &[1.0, 0.0, 3.0, 9.0, 2.0, 9.0]).unwrap();
        let levels = tank.predict(&data, &PredictOptions::default(), &quiet).unwrap().runs;
        assert!(levels.values().len() == 3 && levels.values().iter().zip(integral).all(|(a, b)| (a - b).abs() < 1e-9));
    }
}

#[test]
fn the_command_fits_through_an_observation_says_what_is_open_and_predicts() {
    let bench = Bench::new();
    let rows = (0..200)
        .map(|row| format!("{},{}\n", f64::from(row) / 20.0, 300.0 - 40.0 * (f64::from(row) / 10.0 + 0.3).cos()));
    bench.write("video.csv", "t,pixels\n".to_owned() + &rows.collect::<String>());
    let learned = |start: f64| format!("{{ start = {start}, learn = true }}");
    let parameters =
        format!("k = {}\nm = {}\ncentre = {}\nunused = {}", learned(3.0), learned(1.0), learned(250.0), learned(1.0));
    bench.write("grey.toml", format!("[state]\nx = 1\nv = 0\n[parameters]\n{parameters}\n[flow]\nx = 'v'\nv = '-k / m * x'\n[observe]\npixels = 'centre - 40 * x'"));
    let summary = bench.run("fit video.csv --model grey.toml --json").ok().json();
    let value = |name: &str| summary["parameters"][name]["value"].as_f64().unwrap();
    assert!((value("k") / value("m") - 4.0).abs() < 1e-6 && (value("centre") - 300.0).abs() < 1e-5);
    assert_eq!(summary["unidentifiable"], serde_json::json!([["k", "m"], ["unused"]]));
    assert!(summary["parameters"]["k"]["stderr"].is_null() && summary["parameters"]["centre"]["stderr"].is_f64());

    let future = bench.run("predict video.fit video.csv --until 20 --every 20").ok();
    assert!(
        future.out.starts_with("run,t,pixels,x,v\n")
            && (future.rows()[1][2] - 300.0 + 40.0 * 40.3_f64.cos()).abs() < 1e-3
    );
    bench.refuses("fit video.csv --model spring.toml --out other", "no column `q`");
    bench.refuses("fit video.csv --model grey.toml --invariants 1", "cannot be used with");
}

#[test]
fn a_switch_is_found_that_the_first_rows_do_not_show() {
    let text = "state.x = 0\nflow.x = 'if(t < s, 0, a)'\n[parameters]\ns = { start = 1, learn = true }\na = { start = 1, learn = true }";
    let model = Model::parse(text).unwrap();
    let fit = fitted(&model, &measured(&model, &[("s", 3.5), ("a", 2.0)], &[0], [1, 0], 6.0, 0.02));
    assert!(miss(&fit, "s", 3.5).abs() < 4.0 && fit.summary.misfit.unwrap() < 2.0, "{:?}", fit.summary);
}

#[test]
fn a_ball_can_be_restarted_from_every_row_that_it_wrote_even_at_rest() {
    let ball = Model::load(example("ball")).unwrap();
    let score = ball.score(&measured(&ball, &[], &[0, 1], [5, 0], 20.0, 0.0), 0, &quiet).unwrap();
    assert!(score.one_step < 1e-10 && score.vpt == 1.0, "{score:?}");
}

#[test]
fn a_very_long_run_is_fitted_in_pieces_and_reported_whole() {
    let text = "state = { x = 1, v = 0 }\nparameters.k = { start = 2, learn = true }\nflow = { x = 'v', v = '-k * x' }
        events = [{ when = 'x + 0.4', direction = 'falling', set = { v = '-v' } }]";
    let (model, angle) = (Model::parse(text).unwrap(), f64::acos(-0.4));
    let fit = fitted(&model, &measured(&model, &[("k", 2.25)], &[0, 1], [1, 0], 1100.0, 0.01));
    let knocks = ((1.5 * 1100.0 + angle) / (2.0 * angle)) as usize;
    assert!(miss(&fit, "k", 2.25).abs() < 4.0 && fit.summary.runs.len() == 1);
    assert!(fit.summary.validation.r_squared["x"].as_f64().unwrap() > 0.999);
    assert_eq!(fit.summary.runs[0]["events"].as_array().unwrap().len(), knocks);
}
