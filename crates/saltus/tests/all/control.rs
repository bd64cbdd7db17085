//! Policies, against problems whose best schedules are known.

use crate::common::{Bench, example};
use saltus::{ControlOptions, ControlSummary, Estimator, Model, control, quiet};

fn learned(text: &str, options: ControlOptions) -> ControlSummary {
    control(&Model::parse(text).unwrap(), &ControlOptions { steps: 400, ..options }, &quiet).unwrap().summary
}

fn deterministic() -> ControlOptions {
    ControlOptions { deterministic: true, ..Default::default() }
}

#[track_caller]
fn assert_schedule(summary: &ControlSummary, best: &[(f64, f64)]) {
    let is_near = |(switch, &(t, value)): (&saltus::Switch, &(f64, f64))| {
        switch.value == value && (switch.t - t).abs() <= 0.01 * t
    };
    assert!(
        summary.schedule.len() == best.len() && summary.schedule.iter().zip(best).all(is_near),
        "{:?}",
        summary.schedule
    );
}

#[test]
fn a_bang_bang_optimum_is_found_and_its_policy_runs() {
    let bench = Bench::new();
    std::fs::copy(example("hive"), bench.path("hive.toml")).unwrap();
    let summary = bench.run("control hive.toml --steps 400 --json").ok().json();
    assert!((summary["reward"].as_f64().unwrap() / 2.0_f64.exp() - 1.0).abs() < 1e-3);
    let run = &bench.run("simulate hive.policy --json").ok().json()["runs"][0];
    let events = run["events"].as_array().unwrap();
    assert!(
        events.len() == 1 && events[0]["name"] == "queens=1" && (events[0]["t"].as_f64().unwrap() - 2.0).abs() < 0.02,
        "{run}"
    );
    assert!(bench.run("simulate hive.policy").ok().out.starts_with("run,t,workers,queens,reward\n0,0.0,1.0,0.0,0.0\n"));
    bench.refuses("control pendulum.toml", "[controls]");
    bench.refuses("control hive.toml --deterministic --estimator reinforce --force", "stochastic");
}

#[test]
fn three_values_push_coast_and_brake() {
    // The worth of a push at time t is 1 − t, and it costs 0.4 in either direction.
    let text = "state = { x = 0, v = 0 }\ncontrols.u = [-1, 0, 1]\nflow = { x = 'v', v = 'u' }
        reward = { rate = '-0.4 * abs(u)', final = 'x - v', until = 2 }";
    assert_schedule(&learned(text, deterministic()), &[(0.0, 1.0), (0.6, 0.0), (1.4, -1.0)]);
}

#[test]
fn a_cost_drops_the_switches_that_do_not_repay_it() {
    // The first lobe is worth 0.82 and the second 0.02.
    let text = |cost: f64| {
        format!(
            "state.x = 0\ncontrols.u = [0, 1]\nreward = {{ rate = 'u * if(sin(t) > 0, sin(t) * exp(-0.6 * t), sin(t))', until = 12, switch_cost = {cost} }}"
        )
    };
    let pi = std::f64::consts::PI;
    assert_schedule(&learned(&text(0.1), deterministic()), &[(0.0, 1.0), (pi, 0.0)]);
    assert_eq!(learned(&text(0.0), deterministic()).switches, 3.0);
}

#[test]
fn a_policy_answers_to_a_random_start() {
    let text = "state.x = 'uniform(-1, 1)'\ncontrols.u = [-1, 1]\nflow.x = 'u'\nreward = { rate = '-x^2', until = 2 }";
    let summary = learned(text, ControlOptions { looks: 50, ..deterministic() });
    // Going straight to zero and staying there costs 1/12, and any one schedule for all starts over 2/3.
    assert!(summary.reward > -0.13 && summary.chatters, "{}", summary.reward);
}

#[test]
fn reinforce_improves_on_every_constant() {
    let text = std::fs::read_to_string(example("hive")).unwrap();
    let summary = learned(&text, ControlOptions { estimator: Estimator::Reinforce, looks: 20, ..Default::default() });
    assert!(summary.reward > 6.5, "{}", summary.reward);
}
