//! What the default fit makes of a single noisy record.

use crate::common::{changed, simulated};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use saltus::{Fit, FitOptions, Model, PredictOptions, Runs, fit, quiet};

const BALL: &str = "state = { y = 1.5, v = 0 }\nflow = { y = 'v', v = -9.81 }
    events = [{ when = 'y - 0.023', direction = 'falling', set = { v = '-0.79 * v' } }]";

fn record(model: &str, columns: &[usize], until: f64, rate: f64) -> Runs {
    simulated(&Model::parse(model).unwrap(), 1, until, rate.recip(), 0).select(columns)
}

/// The fit of a record under noise, which must predict all of the `truth`.
#[track_caller]
fn fitted(record: &Runs, noise: f64, truth: &Runs) -> Fit {
    let mut random = saltus_learn::Random::seed_from_u64(0);
    let noisy = changed(record, |_, value| value + noise * random.sample::<f64, _>(StandardNormal));
    let fitted = fit(noisy, &FitOptions::default(), &quiet).unwrap();
    let vpt = fitted.model.score(truth, 0, &quiet).unwrap().vpt;
    assert!(vpt > 0.95 && fitted.summary.flow.values().all(|rate| rate.is_string()), "{vpt} {:?}", fitted.summary.flow);
    fitted
}

#[test]
fn a_ball_on_video_has_one_kind_of_event_however_fast_the_camera_and_however_long_it_lies() {
    for (until, rate) in [(3.2, 60.0), (6.0, 60.0), (6.0, 240.0)] {
        let heights = record(BALL, &[0], until, rate);
        let Fit { model, summary, .. } = fitted(&heights, 0.002, &heights);
        let gravity: f64 = summary.flow["v_y"].as_str().unwrap().parse().unwrap();
        assert!(summary.events.len() == 1 && (gravity + 9.81).abs() < 0.03, "{:?}", summary.flow);
        let sooner = PredictOptions { until: Some(1.0), ..Default::default() };
        assert_eq!(model.predict(&heights, &sooner, &quiet).unwrap().runs.times().len(), rate as usize + 1);
    }
}

#[test]
fn a_pendulum_in_pixels_keeps_to_a_circle_about_its_pivot() {
    let model = "state = { a = 0.7, w = 0, x = '643 + 400 * sin(a)', y = '97 + 400 * cos(a)' }
        flow = { a = 'w', w = '-12.26 * sin(a) - 0.1 * w', x = '400 * cos(a) * w', y = '-400 * sin(a) * w' }";
    let track = record(model, &[2, 3], 30.0, 30.0);
    let laws = fitted(&track, 0.5, &track).summary.invariants;
    let rod = laws[0].measured.formula.as_ref().unwrap();
    assert!(laws.len() == 2 && rod.starts_with("x^2 + y^2 - 1286 * x"), "{rod}");
}

#[test]
fn a_reaction_that_runs_once_keeps_its_mass() {
    let model = "state = { A = 1, B = 0, C = 0 }
        flow = { A = '-0.0041 * A', B = '0.0041 * A - 0.00147 * B', C = '0.00147 * B' }";
    let amounts = record(model, &[0, 1, 2], 2400.0, 0.1);
    let laws = fitted(&amounts, 0.003, &amounts).summary.invariants;
    assert_eq!(laws.iter().map(|law| law.measured.formula.as_deref()).collect::<Vec<_>>(), [Some("A + B + C")]);
}

#[test]
fn the_rest_before_a_release_is_no_part_of_the_flow() {
    let ringing = record("state = { u = 4, r = 0 }\nflow = { u = 'r', r = '-10.6 * u - 0.41 * r' }", &[0], 18.0, 125.0);
    let (values, mut held) = ([&[4.0; 250], ringing.values()].concat(), Runs::new(&["u"]));
    held.push("0", &(0..values.len()).map(|row| row as f64 / 125.0).collect::<Vec<_>>(), &values).unwrap();
    fitted(&held, 0.025, &ringing);
}

#[test]
fn a_coordinate_of_noise_alone_does_not_hide_that_the_other_is_a_position() {
    let model = "state = { x = 80, v = 0, y = 300 }\nflow = { x = 'v', v = '-7.3 * x - 0.21 * v' }";
    let track = record(model, &[0, 2], 20.0, 30.0);
    assert_eq!(fitted(&track, 0.5, &track).summary.training.unwrap().estimated, ["v_x"]);
}

#[test]
fn a_record_that_settles_early_is_not_robbed_of_its_start() {
    let decay = record("state.x = 1\nflow.x = '-x'", &[0], 50.0, 20.0);
    fitted(&decay, 0.003, &decay);
}
