//! Threshold events, likelihoods, fits and gradients of point processes.

use crate::common::{Bench, example};
use saltus::{Estimator, Events, Model, ProcessKind, ProcessOptions, SimulateOptions, Status, fit_process, quiet};

fn hawkes() -> Model {
    Model::load(example("hawkes")).unwrap()
}

fn sampled(model: &Model, runs: usize, until: f64, seed: u64) -> Events {
    let outcomes =
        model.simulate(&SimulateOptions { runs, seed, ..SimulateOptions::until(until) }, &quiet).unwrap().outcomes;
    let mut marks: Vec<String> =
        outcomes.iter().flat_map(|run| &run.events).map(|event| model.event_label(event)).collect();
    marks.sort();
    marks.dedup();
    let number = |event| marks.binary_search(&model.event_label(event)).unwrap();
    let runs = outcomes
        .iter()
        .map(|run| (String::new(), run.events.iter().map(|event| (event.time, number(event))).collect()));
    Events::new(runs.collect(), marks.clone(), Some([0.0, until])).unwrap()
}

fn of_kind(kind: ProcessKind) -> ProcessOptions {
    ProcessOptions { kind: Some(kind), ..Default::default() }
}

#[track_caller]
fn assert_recovers(summary: &saltus::ProcessSummary, truth: &[(&str, f64)]) {
    for (name, exact) in truth {
        let [value, error] = ["value", "stderr"].map(|key| summary.parameters[*name][key].as_f64().unwrap());
        assert!((value - exact).abs() < 3.0 * error && error < 0.1, "{name}: {value} ± {error}");
    }
}

#[test]
fn the_hawkes_likelihood_and_its_derivative_are_exact() {
    let data = Events::new(vec![("a".into(), vec![(2.0, 0), (1.0, 0)])], vec![], Some([0.0, 3.0])).unwrap();
    let score = hawkes().score_process(&data, true).unwrap();
    let second = 0.5 + 0.8 * (-1.0_f64).exp();
    let exact = 0.5_f64.ln() + second.ln() - 1.5 - 0.8 * (2.0 - (-2.0_f64).exp() - (-1.0_f64).exp());
    assert!((score.log_likelihood - exact).abs() < 1e-9 && (exact + 3.620865).abs() < 1e-6);
    assert!((score.gradient.unwrap()["mu"].as_f64().unwrap() - (2.0 + 1.0 / second - 3.0)).abs() < 1e-9);
}

#[test]
fn a_fixed_threshold_fires_when_the_integral_reaches_it() {
    let model =
        Model::parse("state.n = 0\nparameters.a = 2\n[[events]]\nrate = 'a * t'\nthreshold = '1 + n'\nset.n = 'n + 1'")
            .unwrap();
    let run = model.simulate(&SimulateOptions { gradient: true, ..SimulateOptions::until(3.0) }, &quiet).unwrap();
    let (outcome, exact) = (&run.outcomes[0], [1.0_f64, 3.0, 6.0].map(f64::sqrt));
    assert_eq!((run.runs.width(), outcome.events.len()), (1, 3));
    for (k, exact) in exact.into_iter().enumerate() {
        assert!((outcome.events[k].time - exact).abs() < 1e-8);
        assert!((outcome.derivatives.as_ref().unwrap().parameters[0].1.event_times[k] + exact / 4.0).abs() < 1e-8);
    }
}

#[test]
fn samples_pass_the_rescaling_test_and_a_fit_recovers_their_parameters() {
    let data = sampled(&hawkes(), 4, 2000.0, 0);
    assert!(hawkes().score_process(&data, false).unwrap().rescaling.p_value > 0.01);
    assert!(fit_process(&data, &of_kind(ProcessKind::Poisson), &quiet).unwrap().summary.rescaling.p_value < 1e-6);
    let closed = fit_process(&data, &of_kind(ProcessKind::Hawkes), &quiet).unwrap();
    assert_recovers(&closed.summary, &[("mu", 0.5), ("alpha", 0.8), ("beta", 1.0)]);
    // The solver and the closed form are two ways to one likelihood, with one maximum.
    let solved = closed.model.score_process(&data, true).unwrap();
    assert!((solved.log_likelihood - closed.summary.log_likelihood).abs() < 1e-4);
    assert!(solved.gradient.unwrap().values().all(|slope| slope.as_f64().unwrap().abs() < 0.1));
    let few = data.leading(2000);
    let [closed, written] =
        [of_kind(ProcessKind::Hawkes), ProcessOptions { model: Some(hawkes()), ..Default::default() }]
            .map(|options| fit_process(&few, &options, &quiet).unwrap().summary.parameters["alpha"].clone());
    for key in ["value", "stderr"] {
        assert!(
            (closed[key].as_f64().unwrap() / written[key].as_f64().unwrap() - 1.0).abs() < 1e-3,
            "{closed} {written}"
        );
    }
}

#[test]
fn neither_short_runs_nor_a_coarse_clock_make_a_steady_rate_seem_otherwise() {
    let bench = Bench::new();
    bench.write("steady.toml", "[[events]]\nrate = 0.5");
    bench.run("process sample steady.toml --window 0,10 --runs 300 --out short.csv").ok();
    let long = bench.run("process sample steady.toml --window 0,2000").ok().out;
    let ticks = long.lines().skip(1).map(|line| line.split([',', '.']).nth(1).unwrap().to_owned() + "\n");
    bench.write("coarse.csv", ticks.collect::<String>());
    for name in ["short", "coarse"] {
        let fit = bench.run(&format!("process fit {name}.csv --json")).ok().json();
        assert!(
            fit["kind"] == "poisson" && (fit["parameters"]["mu"]["value"].as_f64().unwrap() - 0.5).abs() < 0.05,
            "{fit}"
        );
    }
}

#[test]
fn marks_excite_each_other_beside_an_ordinary_event() {
    let text = "state = { a = 0, b = 0, clock = 0 }\nflow = { a = '-2 * a', b = '-2 * b' }
        [[events]]\nname = 'a'\nrate = '0.6 + a'\nset = { a = 'a + 0.4', b = 'b + 1.2' }
        [[events]]\nname = 'b'\nrate = '0.3 + b'\nset = { a = 'a + 0.3', b = 'b + 0.5' }";
    let data = sampled(&Model::parse(text).unwrap(), 1, 5000.0, 0);
    let fit = fit_process(&data, &of_kind(ProcessKind::Hawkes), &quiet).unwrap();
    assert_recovers(
        &fit.summary,
        &[("mu_1", 0.6), ("mu_2", 0.3), ("alpha_1_2", 1.2), ("alpha_2_1", 0.3), ("beta", 2.0)],
    );

    let gated = "state.open = 1\n[[events]]\nrate = '3 * open'\nmarks = { x = 1, y = 3 }\n[[events]]\nwhen = 't - 2'\nset.open = 0.5";
    let marks = vec!["x".to_owned(), "event1=y".to_owned()];
    let data = Events::new(vec![("a".into(), vec![(1.0, 0), (3.0, 1)])], marks, Some([0.0, 4.0])).unwrap();
    let exact = (3.0_f64 * 0.25).ln() + (1.5_f64 * 0.75).ln() - 9.0;
    assert!((Model::parse(gated).unwrap().score_process(&data, false).unwrap().log_likelihood - exact).abs() < 1e-9);
}

#[test]
fn both_estimators_give_the_exact_gradients() {
    // Each case has the derivative of its expected reward in `p`, which is 2.
    let cases = [
        // The time of the third event.
        ("[reward]\nfinal = 't'\n[[events]]\nrate = 'p'\nstop = 3", 1e3, -0.75),
        // The square of the count, whose mean is pT + (pT)².
        ("[reward]\nfinal = 'n^2'\n[[events]]\nrate = 'p'\nset.n = 'n + 1'", 1.5, 10.5),
        // A mark's chance, and a size that is drawn.
        ("[[events]]\nrate = 3\nmarks = { a = 1, b = 'p' }\nreward = 'mark'", 2.0, 6.0 / 9.0),
    ];
    for (text, until, exact) in cases {
        let model = Model::parse(&format!("state.n = 0\nparameters.p = 2\n{text}")).unwrap();
        for estimator in [Estimator::Pathwise, Estimator::Reinforce] {
            let found = model
                .expected_reward(&SimulateOptions { runs: 20_000, ..SimulateOptions::until(until) }, estimator)
                .unwrap();
            let [value, error] = ["value", "stderr"].map(|key| found.gradient["p"][key].as_f64().unwrap());
            assert!(
                (value - exact).abs() < 4.0 * error && error < 0.04 * f64::abs(exact),
                "{estimator:?}: {value} ± {error}, not {exact}"
            );
        }
    }
}

#[test]
fn an_update_can_draw_numbers() {
    let model = Model::parse("state.x = 0\n[[events]]\nrate = 5\nset.x = 'x + normal(1, 2)'").unwrap();
    let ends = model.simulate(&SimulateOptions { runs: 4000, ..SimulateOptions::until(2.0) }, &quiet).unwrap().outcomes;
    let mean = |of: fn(f64) -> f64| ends.iter().map(|run| of(run.state[0])).sum::<f64>() / 4000.0;
    assert!((mean(|x| x) - 10.0).abs() < 0.4 && (mean(|x| (x - 10.0).powi(2)) - 50.0).abs() < 5.0);
}

#[test]
fn the_default_fit_finds_the_kind_in_any_unit_of_time() {
    let refractory = "state.age = 1\nflow.age = 1\n[[events]]\nrate = 'if(age < 0.5, 0, 3)'\nset.age = 0";
    let sources = [
        (Model::parse("[[events]]\nrate = 2").unwrap(), ProcessKind::Poisson),
        (Model::parse("[[events]]\nrate = 'if(t < 100, 5, 1)'").unwrap(), ProcessKind::Change),
        (Model::parse("[[events]]\nrate = '3 * exp(1.2 * sin(t / 4))'").unwrap(), ProcessKind::Periodic),
        (hawkes(), ProcessKind::Hawkes),
        (Model::parse(refractory).unwrap(), ProcessKind::Neural),
    ];
    let options = ProcessOptions { steps: Some(200), ..Default::default() };
    for (source, kind) in sources {
        let data = sampled(&source, 1, 500.0, 3);
        let summary = fit_process(&data, &options, &quiet).unwrap().summary;
        assert_eq!(summary.kind, Some(kind));
        let other = fit_process(&data.retimed(|time| 1.5e9 + 86400.0 * time), &options, &quiet).unwrap().summary;
        let shifted = other.log_likelihood + data.count() as f64 * 86400_f64.ln();
        assert!(
            other.kind == Some(kind) && (shifted - summary.log_likelihood).abs() < 1e-3,
            "{kind:?}: {shifted} {}",
            summary.log_likelihood
        );
        assert!(
            kind != ProcessKind::Neural || summary.intervals["model"][0].as_f64().unwrap() > 0.4,
            "{} {}",
            summary.intervals,
            summary.finding
        );
    }
}

#[test]
fn an_explosion_stops_and_keeps_its_events() {
    let options = SimulateOptions { set: vec![("alpha".into(), 2.0)], ..SimulateOptions::until(1e6) };
    let outcome = hawkes().simulate(&options, &quiet).unwrap().outcomes.remove(0);
    assert!(outcome.status == Status::Explosion && outcome.events.len() > 1000);
}

#[test]
fn the_commands_fit_score_and_sample_and_refuse_bad_events() {
    let bench = Bench::new();
    std::fs::copy(example("hawkes"), bench.path("hawkes.toml")).unwrap();
    bench.run("process sample hawkes.toml --window 0,300 --runs 2 --out a.csv").ok();
    let fit = bench.run("process fit a.csv --window 0,300 --kind hawkes --json").ok().json();
    let score = bench.run("process score a.fit a.csv --window 0,300 --json").ok().json();
    assert!((fit["log_likelihood"].as_f64().unwrap() - score["log_likelihood"].as_f64().unwrap()).abs() < 1e-6);
    assert!(bench.read("a.fit/intensity.svg").starts_with(b"<svg"));
    assert!(bench.run("process sample a.fit").ok().out.lines().count() > 100);

    // Unsorted, with a tie: the first event is not scored, so four are in four units of time.
    bench.write("b.txt", "3\n1\n5\n3\n2\n");
    let fit = bench.run("process fit b.txt --json").ok().json();
    assert!(fit["ties"] == 1 && fit["events"] == 4 && fit["parameters"]["mu"]["value"] == 1.0);
    bench.refuses("process score a.fit b.txt --window 0,4", "line 3: the event at 5 is outside");
    bench.write("footed.txt", "3\n1\n5\n2\nTotal: four\n");
    assert!(bench.run("process fit footed.txt").ok().err.contains("the text under the table was left out"));
    bench.write("c.csv", "t,mark\n1,event\n2,evnt\n");
    bench.refuses("process score a.fit c.csv", "no mark `evnt`");
    bench.write("d.csv", "t\n");
    bench.refuses("process fit d.csv", "no rows");
    bench.refuses("process score pendulum.toml b.txt", "model");
    let ran = bench.run("process sample hawkes.toml --window 0,1e6 --set alpha=2");
    assert!(ran.code == 3 && ran.err.contains("explosion") && ran.out.lines().count() > 1000);
}

#[test]
fn a_rhythm_is_found_among_thousands_of_cycles_and_among_a_few() {
    for period in [0.01, 10.0] {
        let source = Model::parse(&format!("[[events]]\nrate = '700 + 400 * sin(2 * pi * t / {period})'")).unwrap();
        let fit = fit_process(&sampled(&source, 1, 35.0, 0), &of_kind(ProcessKind::Periodic), &quiet).unwrap();
        assert_recovers(&fit.summary, &[("period", period), ("depth", 4.0 / 7.0)]);
        assert!((fit.summary.parameters["mu"]["value"].as_f64().unwrap() - 700.0).abs() < 15.0);
    }
}
