//! What the default fit finds of jumps and switches, and what it must not.

use crate::common::{Bench, example, noisy, simulated, swings, system};
use saltus::{Fit, FitOptions, Model, PredictOptions, Runs, Status, fit, quiet};
use serde_json::json;

fn fitted(data: Runs) -> Fit {
    fit(data, &FitOptions { steps: Some(500), ..Default::default() }, &quiet).unwrap()
}

fn others(name: &str, until: f64, every: f64) -> Runs {
    simulated(&Model::load(example(&format!("../benchmarks/systems/{name}"))).unwrap(), 8, until, every, 1)
}

#[test]
fn guards_and_updates_come_out_as_formulas() {
    for (name, every, kinds, when, set) in [
        ("wall-pendulum", 0.02, 1, "angle + 0.3", json!({ "rate": "-0.9 * rate" })),
        ("reset-neuron", 0.04, 1, "v - 3", json!({ "v": "-0.8", "w": "w + 0.35" })),
        ("relay", 0.2, 2, "room - 21", json!({ "heater": "0" })),
        ("one-ball", 0.03, 3, "y1 - 0.5", json!({ "vy1": "-vy1" })),
    ] {
        for share in [0.0, 0.01] {
            let Fit { model, summary, .. } = fitted(noisy(&system(name, 60, 200.0 * every, every), share, 0));
            let found = &summary.events;
            assert!(
                found.iter().any(|event| event["when"] == when && event["set"] == set),
                "{name}, {share}: {found:?}"
            );
            assert!(
                (kinds..=kinds + usize::from(name == "one-ball")).contains(&found.len()),
                "{name}, {share}: {found:?}"
            );
            assert!(model.score(&others(name, 200.0 * every, every), 0, &quiet).unwrap().vpt > 0.85, "{name}, {share}");
        }
    }
}

#[test]
fn walls_may_be_curved_and_kicks_timed() {
    for (name, every, when) in [("bowl", 0.02, "y - 0.3 * x^2"), ("kicked", 0.05, "sin(3.69599")] {
        let Fit { model, summary, .. } = fitted(system(name, 60, 200.0 * every, every));
        assert!(
            matches!(&summary.events[..], [event] if event["when"].as_str().unwrap().starts_with(when)),
            "{:?}",
            summary.events
        );
        assert_eq!(model.score(&others(name, 300.0 * every, every), 0, &quiet).unwrap().vpt, 1.0, "{name}");
    }
}

#[test]
fn networks_alone_learn_a_guard_and_an_update() {
    let options = FitOptions { library: false, steps: Some(3000), ..Default::default() };
    let Fit { model, summary, .. } = fit(system("wall-pendulum", 150, 4.0, 0.02), &options, &quiet).unwrap();
    assert!(
        matches!(&summary.events[..], [event] if event["when"].is_null() && event["set"] == json!({ "rate": null }))
    );
    assert!(model.score(&others("wall-pendulum", 4.0, 0.02), 0, &quiet).unwrap().vpt > 0.9);
}

#[test]
fn modes_are_counted_and_may_be_nonlinear() {
    let Fit { model, summary, .. } = fitted(system("fan", 100, 4.0, 0.08));
    assert_eq!(summary.flow["x"], "if(x - 2 > 0, -y, if(y > 0, -1, 1))");
    // The arc crosses y = 0 too, where nothing switches: a lap has two switches at x = 2, and one at y = 0.
    let mut start = Runs::new(&["x", "y"]);
    start.push("0", &[0.0], &[1.0, 2.0]).unwrap();
    let lap = model.predict(&start, &PredictOptions { until: Some(7.0), ..Default::default() }, &quiet).unwrap();
    assert_eq!(lap.outcomes[0].events.iter().map(|event| event.event).collect::<Vec<_>>(), [1, 0, 0]);

    let springs = fitted(system("two-springs", 60, 8.0, 0.04)).summary;
    assert_eq!(springs.flow["v"], "if(x - 0.2 > 0, -1 - 6 * sin(x), 1.5 - 2 * x - 0.1 * v - x^3)");
}

#[test]
fn elastic_balls_keep_their_energy_over_ten_thousand_collisions() {
    let Fit { model, summary, .. } = fitted(system("two-balls", 300, 100.0 / 30.0, 1.0 / 30.0));
    assert!(summary.events.len() >= 7 && summary.events.iter().all(|event| event["keeps"][0] == "invariant1"));
    let options = PredictOptions { until: Some(4000.0), every: Some(10.0), ..Default::default() };
    let start = others("two-balls", 0.1, 0.1);
    let future = model.predict(&start, &options, &quiet).unwrap();
    let run = future.outcomes.iter().position(|outcome| outcome.status == Status::Ok && outcome.events.len() > 10_000);
    let energy = |u: &[f64]| 9.8 * (u[1] + u[3]) + 0.5 * u[4..].iter().map(|v| v * v).sum::<f64>();
    let rows = future.runs.run(run.unwrap()).values;
    let drift = rows.chunks(8).map(|row| (energy(row) / energy(&rows[..8]) - 1.0).abs()).fold(0.0, f64::max);
    assert!(drift < 1e-9, "{drift} under {:?}", summary.events);
}

#[test]
fn an_inelastic_ball_loses_energy_only_at_impacts() {
    let ball = Model::load(example("ball")).unwrap();
    let Fit { model, summary, .. } = fitted(simulated(&ball, 30, 6.0, 0.02, 0));
    assert_eq!(summary.invariants[0].measured.formula.as_deref(), Some("0.5 * v^2 + 9.8 * y"));
    assert_eq!(summary.events[0]["keeps"], json!([]));
    let future = model.predict(&simulated(&ball, 1, 6.0, 0.02, 1), &PredictOptions::default(), &quiet).unwrap();
    let energies = model.invariants(&future.runs).unwrap();
    let drops = energies.values().windows(2).filter(|two| (two[1] - two[0]).abs() > 1e-10).count();
    assert!(drops > 1 && drops == future.outcomes[0].events.len());
}

#[test]
fn impacts_are_found_in_heights_alone() {
    let ball = Model::load(example("ball")).unwrap();
    let summary = fitted(simulated(&ball, 10, 6.0, 0.02, 0).select(&[0])).summary;
    assert_eq!(summary.events[0]["set"], json!({ "v_y": "-0.8 * v_y" }));
    assert_eq!(summary.validation.vpt, 1.0);
}

#[test]
fn an_update_is_corrected_to_keep_what_it_is_told_to() {
    let text = "state = { y = 5, v = 0 }\nflow = { y = 'v', v = -9.8 }\ninvariants.energy = 'v^2 / 2 + 9.8 * y'
        events = [{ when = 'y', direction = 'falling', set = { v = '-0.97 * v' }, keep = ['energy'] }]";
    let runs = simulated(&Model::parse(text).unwrap(), 1, 100.0, 0.5, 0);
    assert!(runs.values().chunks(2).all(|u| (0.5 * u[1] * u[1] + 9.8 * u[0] - 49.0).abs() < 1e-9));
    assert!(Model::parse(&text.replace("['energy']", "['energi']")).unwrap_err().0.contains("did you mean `energy`"));
}

#[test]
fn outliers_faults_of_timing_and_stiffness_are_no_events() {
    let (clean, mut faulty) = (swings(30, 10.0, 0), Runs::new(&["angle", "rate"]));
    for (index, run) in clean.iter().enumerate() {
        let mut rows: Vec<Vec<f64>> = run.values.chunks(2).map(Vec::from).collect();
        rows[20 + index][index % 2] += 1.0;
        rows.remove(70 + index);
        rows.insert(130 + index, rows[130 + index].clone());
        faulty.push(run.label, run.times, &rows.concat()).unwrap();
    }
    for share in [0.0, 0.003] {
        let Fit { model, summary, .. } = fitted(noisy(&faulty, share, 0));
        assert!(summary.events.is_empty() && summary.training.unwrap().glitches > 60, "{:?}", summary.events);
        assert!(model.score(&swings(5, 10.0, 1), 0, &quiet).unwrap().vpt > 0.9, "{share}");
    }
    for (every, share) in [(0.02, 0.0), (0.2, 0.0), (0.5, 0.0), (0.1, 0.01)] {
        let found = fitted(noisy(&system("relaxation", 12, 150.0, every), share, 0)).summary.events;
        assert!(found.is_empty(), "{every}: {found:?}");
    }
}

#[test]
fn a_pivot_that_flickers_by_a_pixel_has_no_breaks() {
    let times: Vec<f64> = (0..4000).map(|row| 0.01 * f64::from(row)).collect();
    let row = |&t: &f64| [(300.0 * t.sin()).round(), (1220.0 + 0.6 * (3.0 * t).sin()).round()];
    let mut runs = Runs::new(&["bob", "pivot"]);
    runs.push("", &times, &times.iter().flat_map(row).collect::<Vec<_>>()).unwrap();
    assert_eq!(saltus_learn::find_breaks(&runs, 2).len(), 0);
}

#[test]
fn outliers_hide_no_law() {
    let (clean, mut faulty) = (system("toda", 40, 15.0, 0.05), Runs::new(&["a", "b", "c", "d", "e", "f"]));
    for (index, run) in clean.iter().enumerate() {
        let mut values = run.values.to_vec();
        values[300 + 7 * index] += 3.0;
        faulty.push(run.label, run.times, &values).unwrap();
    }
    let summary = fitted(faulty).summary;
    assert_eq!((summary.invariants.len(), summary.events.len()), (3, 0));
}

#[test]
fn a_rare_jump_is_reported_with_its_time() {
    let text = "state = { x = 'uniform(1, 2)', v = 0 }\nflow = { x = 'v', v = '-x' }\nevents = [{ when = 't - 7.03', set = { v = 'v + 1' } }]";
    let summary = fitted(simulated(&Model::parse(text).unwrap(), 1, 20.0, 0.05, 0)).summary;
    assert!(summary.events.is_empty() && summary.flow["v"] == "-x");
    assert!(matches!(&summary.unexplained[..], [jump] if (jump.t - 7.03).abs() < 1e-3), "{:?}", summary.unexplained);
}

#[test]
fn the_command_lists_learned_events_and_can_be_told_not_to_look() {
    let bench = Bench::new();
    std::fs::copy(example("ball"), bench.path("ball.toml")).unwrap();
    bench.run("simulate ball.toml --runs 20 --until 5 --every 0.02 --out drops.csv").ok();
    assert!(bench.run("fit drops.csv").ok().out.contains("v becomes -0.8 * v"));
    bench.write("start.csv", "t,y,v\n0,4.9,0\n");
    bench.run("predict drops.fit start.csv --until 2 --every 1 --events-out hits.csv").ok();
    let hits = String::from_utf8(bench.read("hits.csv")).unwrap();
    let hit: Vec<&str> = hits.lines().nth(1).unwrap().split(',').collect();
    assert!((hit[1].parse::<f64>().unwrap() - 1.0).abs() < 1e-9 && hit[2] == "event1");
    assert_eq!(bench.run("fit drops.csv --events off --steps 20 --force --json").ok().json()["events"], json!([]));
}
