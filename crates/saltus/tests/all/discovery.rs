//! What the default fit finds of a flow's formulas, and what it must not claim.

use crate::common::{Bench, changed, noisy, simulated, swings};
use rand::{RngExt, SeedableRng};
use saltus::{FitOptions, Model, PredictOptions, Runs, SimulateOptions, Summary, fit, fit_model, quiet};
use saltus_learn::Random;

fn runs_of(text: &str, runs: usize, until: f64, every: f64) -> Runs {
    simulated(&Model::parse(text).unwrap(), runs, until, every, 0)
}

fn summary(data: Runs) -> Summary {
    fit(data, &FitOptions { steps: Some(100), ..Default::default() }, &quiet).unwrap().summary
}

fn is_explained(summary: &Summary) -> bool {
    summary.training.as_ref().unwrap().explained
}

#[test]
fn an_angle_may_be_in_any_unit_and_from_any_zero() {
    let counts =
        changed(&noisy(&swings(8, 6.0, 0), 0.01, 0), |column, x| 650.0 * x + if column == 0 { 1500.0 } else { 0.0 });
    let found = summary(counts);
    let [size, frequency, zero] = [0, 1, 2].map(|k| &found.coefficients["rate"][k]);
    assert!(is_explained(&found) && found.coefficients["rate"].len() == 3 && found.invariants.len() == 1, "{found:?}");
    assert!((frequency.estimate - 1.0 / 650.0).abs() < 4.0 * frequency.stderr && frequency.stderr < 1e-5);
    assert!((zero.estimate - 1500.0).abs() < 4.0 * zero.stderr && size.value < 0.0, "{:?}", found.flow);
}

#[test]
fn saturation_is_no_switch() {
    let text = "state = { s = 'uniform(0.5, 5)', p = 'uniform(0, 2)' }
        flow = { s = '-1.1 * s / (0.6 + s)', p = '1.1 * s / (0.6 + s) - 0.3 * p' }";
    let found = summary(noisy(&runs_of(text, 8, 7.0, 0.07), 0.01, 0));
    let [size, half] = &found.coefficients["s"][..] else { panic!("{:?}", found.flow) };
    assert!(found.events.is_empty() && (size.value + 1.1).abs() < 0.03 && (half.value - 0.6).abs() < 0.05);
}

#[test]
fn one_noisy_orbit_gives_its_energy_and_its_angular_momentum() {
    let text = "state = { x = 1.4, y = 0, u = 0, w = 0.6 }\ndefinitions.r3 = '(x^2 + y^2)^1.5'
        flow = { x = 'u', y = 'w', u = '-x / r3', w = '-y / r3' }";
    let found = summary(noisy(&runs_of(text, 1, 12.0, 0.04), 0.002, 0));
    let has = |part: &str| found.invariants.iter().flat_map(|law| &law.measured.formula).any(|own| own.contains(part));
    assert!(has("0.5 * u^2 + 0.5 * w^2 - ") && has("x * w - y * u"), "{found:?}");
}

#[test]
fn flows_that_fit_alike_are_listed_and_widen_the_bands() {
    let data = noisy(&runs_of("state.x = 2\nflow.x = '0.03 * x * log(2.5 * x)'", 1, 8.0, 0.02), 0.2, 0);
    let fitted = fit(data, &FitOptions::default(), &quiet).unwrap();
    assert!(!fitted.summary.rivals.is_empty(), "{:?}", fitted.summary);
    let model = Model::from_bytes(&fitted.model.to_bytes()).unwrap();
    let width = |start: f64| {
        let mut runs = Runs::new(&["x"]);
        runs.push("0", &[0.0], &[start]).unwrap();
        let options = PredictOptions { until: Some(8.0), every: Some(8.0), bands: Some(0.9), ..Default::default() };
        let bands = model.predict(&runs, &options, &quiet).unwrap().runs;
        bands.row(1)[2] - bands.row(1)[1]
    };
    assert!(width(fitted.summary.telling_start["x"].as_f64().unwrap()) > 1.3 * width(2.0));
}

#[test]
fn what_no_flow_made_is_not_certified_and_its_cause_is_named() {
    let (clean, mut random, mut places) = (swings(3, 15.0, 0), Random::seed_from_u64(0), [0.0; 2]);
    let walks = changed(&clean, |column, _| {
        places[column] += random.random_range(-1.0..1.0);
        places[column]
    });
    let clipped = changed(&noisy(&clean, 0.01, 0), |column, x| if column == 0 { x.min(0.3) } else { x });
    let oscillator = |force: &str| {
        let text = format!("state = {{ x = 'uniform(1, 2)', v = 0 }}\nflow = {{ x = 'v', v = '-4 * x + {force}' }}");
        noisy(&runs_of(&text, 1, 40.0, 0.05), 0.005, 0)
    };
    let cases = [
        (walks, "random walk"),
        (clipped, "saturates"),
        (oscillator("0.3 * t - 0.08 * t * x"), "drift"),
        (oscillator("3 * sin(0.3 * t^1.5) - v"), "unnamed input"),
    ];
    for (data, cause) in cases {
        let found = summary(data);
        assert!(!is_explained(&found) && found.events.is_empty() && found.invariants.is_empty(), "{cause}: {found:?}");
        assert!(found.undecided.iter().any(|doubt| doubt.contains(cause)), "{cause}: {:?}", found.undecided);
    }
}

#[test]
fn twenty_rows_get_no_network() {
    let growth = summary(noisy(&runs_of("state.x = 0.2\nflow.x = '1.2 * x - 0.3 * x^2'", 1, 5.7, 0.3), 0.01, 0));
    assert_eq!(growth.coefficients["x"].iter().map(|own| &own.term[..]).collect::<Vec<_>>(), ["x", "x^2"]);
    let mut random = Random::seed_from_u64(0);
    let scatter = summary(changed(&swings(1, 0.95, 0), |_, _| random.random()));
    assert!(!is_explained(&scatter) && scatter.training.unwrap().base.is_none() && !scatter.undecided.is_empty());
}

#[test]
fn very_short_runs_and_an_input_of_zeros_are_fitted() {
    let text = "state = { x = 'uniform(1, 3)', u = 0 }\nflow.x = '-0.5 * x'";
    let options = FitOptions { inputs: vec!["u".into()], steps: Some(20), ..Default::default() };
    let long = runs_of(text, 3, 5.0, 0.05);
    let zeros = changed(&noisy(&long, 0.01, 0), |column, x| if column == 0 { x } else { 0.0 });
    let decay = |found: &Summary| found.coefficients["x"][0].value;
    assert!((decay(&fit(zeros, &options, &quiet).unwrap().summary) + 0.5).abs() < 0.01);
    assert_eq!(decay(&summary(runs_of(text, 2000, 0.004, 0.002).select(&[0]))), -0.5);
    assert!(summary(noisy(&runs_of(text, 2000, 0.01, 0.002).select(&[0]), 1e-3, 0)).events.is_empty());
}

const DRAG: &str =
    "state = { x = 'uniform(1, 2)', v = 'uniform(-1, 1)' }\nflow = { x = 'v', v = '-4 * x - 0.5 * v * abs(v)' }";

#[test]
fn only_the_unknown_part_of_a_model_file_is_searched_for() {
    let text = "state = { x = { start = 1, learn = true }, v = { start = 0, learn = true } }
        parameters.k = { start = 3, learn = true }\nflow = { x = 'v', v = '-k * x + unknown(v)' }";
    let (model, data) = (Model::parse(text).unwrap(), noisy(&runs_of(DRAG, 3, 8.0, 0.04), 0.005, 0));
    for data in [data.select(&[0]), data] {
        let Summary { flow, parameters, .. } =
            fit_model(&model, &data, &FitOptions::default(), &quiet).unwrap().summary;
        assert!(flow["v"].as_str().unwrap().ends_with(" * v * abs(v)") && parameters.len() == 2, "{flow:?}");
        let value = |name: &str| parameters[name]["value"].as_f64().unwrap();
        assert!((value("k") - 4.0).abs() < 0.02 && (value("found1") + 0.5).abs() < 0.01, "{parameters:?}");
    }
    assert!(model.simulate(&SimulateOptions::until(1.0), &quiet).err().unwrap().0.contains("fit the model"));
    assert!(Model::parse(&format!("{DRAG}\nobserve.y = 'unknown(x)'")).unwrap_err().0.contains("belongs under [flow]"));
}

#[test]
fn an_unknown_part_of_a_formula_is_a_network() {
    let bench = Bench::new();
    bench.write("drag.toml", DRAG);
    bench.write("part.toml", DRAG.replace("0.5 * v * abs(v)", "unknown(v / 2)"));
    bench.run("simulate drag.toml --runs 3 --until 4 --every 0.1 --out runs.csv").ok();
    let found = bench.run("fit runs.csv --model part.toml --steps 60 --json").ok().json();
    assert!(found["validation"]["r_squared"]["v"].as_f64().unwrap() > 0.99, "{found}");
    assert!(String::from_utf8(bench.read("runs.fit/model.toml")).unwrap().contains("network1(v / 2)"));
}
