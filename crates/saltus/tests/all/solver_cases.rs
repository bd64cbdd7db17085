//! Runs each problem of `solver_cases.toml` through `simulate --gradient`, with default settings.

use std::collections::BTreeMap;

use crate::common::Bench;
use rayon::prelude::*;
use serde::Deserialize;

type Numbers = BTreeMap<String, f64>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    model: toml::Table,
    start: f64,
    span: f64,
    status: Option<String>,
    tolerance: Option<f64>,
    times: Option<Vec<f64>>,
    end: Numbers,
    d_end: BTreeMap<String, Numbers>,
    d_time: BTreeMap<String, Numbers>,
}

impl Case {
    fn faults(&self, device: &str) -> Vec<String> {
        let bench = Bench::new();
        bench.write("case.toml", self.model.to_string());
        let ran = bench.run(&format!(
            "simulate case.toml --t0 {:?} --until {:?} --gradient --device {device}",
            self.start,
            self.start + self.span
        ));
        let (run, status) = (&ran.json()["runs"][0], self.status.as_deref().unwrap_or("ok"));
        let events = run["events"].as_array().unwrap();
        let code = if ["ok", "stopped"].contains(&status) { 0 } else { 3 };
        if run["status"] != status
            || ran.code != code
            || self.times.as_ref().is_some_and(|times| times.len() != events.len())
        {
            return vec![format!(
                "ends as {} at {} after {} events, exit {}",
                run["status"],
                run["t"],
                events.len(),
                ran.code
            )];
        }
        let mut rows = Vec::new();
        for (event, &time) in events.iter().zip(self.times.iter().flatten()) {
            rows.push(("an event's time".to_owned(), event["t"].as_f64().map(|t| t - self.start), time));
        }
        for (name, &value) in &self.end {
            rows.push((name.clone(), if name == "t" { &run["t"] } else { &run["state"][name] }.as_f64(), value));
        }
        let of_states = self.d_end.iter().map(|(state, slopes)| (state, &run["gradient"][state], slopes));
        let of_events =
            self.d_time.iter().map(|(k, slopes)| (k, &events[k.parse::<usize>().unwrap()]["gradient"], slopes));
        for (what, found, slopes) in of_states.chain(of_events) {
            rows.extend(slopes.iter().map(|(name, &slope)| (format!("d{what}/d{name}"), found[name].as_f64(), slope)));
        }
        let allowed = |want: f64| self.tolerance.unwrap_or(1e-5) * if want == 0.0 { 1.0 } else { want.abs() };
        rows.retain(|&(_, got, want)| !got.is_some_and(|got| (got - want).abs() <= allowed(want)));
        rows.iter().map(|(what, got, want)| format!("{what} is {got:?}, not {want}")).collect()
    }
}

fn check_cases(device: &str) {
    let cases: BTreeMap<String, Case> = toml::from_str(include_str!("solver_cases.toml")).unwrap();
    let faults: Vec<String> = cases
        .par_iter()
        .flat_map_iter(|(name, case)| case.faults(device).into_iter().map(move |fault| format!("{name}: {fault}")))
        .collect();
    assert!(cases.len() > 40 && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_case_holds() {
    check_cases("cpu");
}

#[test]
#[ignore = "needs a CUDA card"]
fn every_case_holds_on_a_card() {
    check_cases("cuda");
}

#[test]
fn endless_events_and_step_limits_name_the_event_and_keep_the_results() {
    let bench = Bench::new();
    let turn = |name, direction, to| {
        format!("[[events]]\nname = '{name}'\nwhen = 'y - 1'\ndirection = '{direction}'\nset.m = {to}\n")
    };
    bench.write(
        "gapless.toml",
        format!("state = {{ y = 0, m = 1 }}\nflow.y = 'm'\n{}{}", turn("off", "rising", -1), turn("on", "falling", 1)),
    );
    let ran = bench.run("simulate gapless.toml --until 3 --every 0.3 --events-out events.csv");
    assert!(
        ran.code == 3 && ran.rows().len() == 4 && ran.err.contains("event-cascade") && ran.err.contains("(`o"),
        "{}",
        ran.err
    );
    assert!(bench.read("events.csv").starts_with(b"run,t,event\n0,"));

    std::fs::copy(crate::common::example("neuron"), bench.path("neuron.toml")).unwrap();
    let ran = bench.run("simulate neuron.toml --until 1e6 --every 100 --max-steps 1000");
    assert!(
        ran.code == 3 && ran.rows().len() > 1 && ran.err.contains("step-limit") && ran.err.contains("`spike` at t")
    );
}
