use crate::common::{example, simulated};
use saltus::{Model, SimulateOptions, Status, quiet};

fn end_state(text: &str, options: &SimulateOptions) -> Vec<f64> {
    Model::parse(text).unwrap().simulate(options, &quiet).unwrap().outcomes.remove(0).state
}

#[test]
fn definitions_parameters_and_starts_refer_to_each_other_in_any_order() {
    let text = "\u{feff}version = 1\r\n[state]\r\nz = 'twice + t'\r\ny = 'k'\r\n[definitions]\r\ntwice = '2 * y'\r\n\
                [parameters]\r\nk = { start = 3, learn = true, min = 0 }\r\n[flow]\r\ny = '-twice * k / 6'\r\n";
    let options = SimulateOptions { t0: 1.0, ..SimulateOptions::until(2.0) };
    let state = end_state(text, &options);
    assert!(state[0] == 7.0 && (state[1] - 3.0 / 1_f64.exp()).abs() < 1e-8);
    let set = vec![("k".to_owned(), 0.0), ("y".to_owned(), 5.0)];
    assert_eq!(end_state(text, &SimulateOptions { set, ..options }), [11.0, 5.0]);
}

#[test]
fn random_starts_have_their_distributions_and_follow_the_seed() {
    let model = Model::parse("[state]\na = 'uniform(2, 4)'\nb = 'normal(1, 3)'\nc = 'uniform(2, 4) - a'").unwrap();
    let starts = simulated(&model, 20_000, 0.0, 1.0, 5);
    for (column, mean, variance) in [(0, 3.0, 1.0 / 3.0), (1, 1.0, 9.0), (2, 0.0, 2.0 / 3.0)] {
        let moment =
            |power: i32| starts.values().chunks(3).map(|row| (row[column] - mean).powi(power)).sum::<f64>() / 20_000.0;
        assert!(moment(1).abs() < 0.03 * f64::sqrt(variance) && (moment(2) / variance - 1.0).abs() < 0.04);
    }
    assert_eq!(simulated(&model, 2, 0.0, 1.0, 5).values(), &starts.values()[..6]);
    assert_ne!(simulated(&model, 2, 0.0, 1.0, 6).values(), &starts.values()[..6]);
}

#[test]
fn a_network_can_stand_in_a_formula() {
    // Whatever the network, x + y stays one.
    let text = "[state]\nx = 1\ny = 0\n[networks]\nn = { inputs = 2, hidden = [16], outputs = 2 }\n\
                [flow]\nx = 'n(x, t)[0] - n(x, t)[1]'\ny = 'n(x, t)[1] - n(x, t)[0]'";
    let state = end_state(text, &SimulateOptions::until(1.0));
    assert!(state[1].abs() > 1e-3 && (state[0] + state[1] - 1.0).abs() < 1e-12);
}

#[test]
fn every_example_runs_and_the_double_pendulum_keeps_its_rods() {
    let paths = example("any").parent().unwrap().read_dir().unwrap().map(|entry| entry.unwrap().path());
    // One that comes with a table needs that for its inputs, and is fitted to it elsewhere.
    for path in paths.filter(|path| !path.with_extension("csv").exists()) {
        let result = Model::load(path).unwrap().simulate(&SimulateOptions::until(5.0), &quiet).unwrap();
        assert_eq!(result.outcomes[0].status, Status::Ok);
    }
    let runs = simulated(&Model::load(example("double-pendulum")).unwrap(), 1, 20.0, 0.5, 0);
    let rods = |u: &[f64]| u[0].hypot(u[1]) + 10.0 * (u[2] - u[0]).hypot(u[3] - u[1]);
    assert!(runs.values().chunks(8).all(|u| (rods(u) - rods(runs.row(0))).abs() < 1e-5));
}

#[test]
fn faults_point_at_their_line() {
    for (rest, hint) in [
        ("[flow]\nspeed = '-sped'", "line 4: unknown name `sped`; did you mean `speed`?"),
        ("[flow]\nsped = '1'", "line 4: `sped` is not in [state]; did you mean `speed`?"),
        ("[flow]\nspeed = -speed", "line 4"),
        ("[flows]\nspeed = '1'", "unknown field `flows`"),
        ("[definitions]\na = 'b'\nb = '2 * a'", "line 4: a circular definition: a → b → a"),
        ("[parameters]\nspeed = 1", "line 4: `speed` is also declared on line 2"),
        ("[parameters]\nk = '2 * speed'", "line 4: `k` must be a finite number"),
        ("[parameters]\nk = { start = 2, max = 1 }", "line 4: `k` must start between"),
        ("t = 1", "line 3: `t` already has a meaning"),
        ("[flow]\nspeed = 'normal(0, 1)'", "line 4: only start values and an event's `set` can be random"),
        ("[invariants]\ne = 'speed - t'", "line 4: an invariant cannot depend on `t`"),
        ("[networks]\nn = { inputs = 2, hidden = [4], outputs = 1 }\n[flow]\nspeed = 'n(t)'", "line 6: `n` takes 2"),
        ("[networks]\nn = { inputs = 1, hidden = [4], outputs = 2 }\n[flow]\nspeed = 'n(t)'", "from `[0]` to `[1]`"),
    ] {
        let fault = Model::parse(&format!("[state]\nspeed = 1\n{rest}")).unwrap_err().to_string();
        assert!(fault.contains(hint), "{fault}");
    }
    let undefined = Model::parse("[state]\nx = 'log(0)'").unwrap().simulate(&SimulateOptions::until(1.0), &quiet);
    assert!(undefined.unwrap_err().to_string().contains("`x` (line 2)"));
}

#[test]
fn a_grid_writes_each_entry_for_every_point() {
    let file = |rate: &str| Model::parse(&format!("grid.points = 3\nstate.'u[i]' = 'i^2'\nflow.'u[i]' = '{rate}'"));
    let options = saltus::SimulateOptions {
        method: Some(saltus::Method::Euler),
        step: Some(1.0),
        ..saltus::SimulateOptions::until(1.0)
    };
    let stepped = file("u[i - 1] + sum(u[i]) + u[2]").unwrap().simulate(&options, &saltus::quiet).unwrap();
    assert_eq!(stepped.outcomes[0].state, [13.0, 10.0, 14.0]);
    for (rate, fault) in [("u[j]", "an index is"), ("sum(sum(u[i]))", "within another"), ("u[i", "not closed")] {
        assert!(file(rate).unwrap_err().0.contains(fault), "{rate}");
    }
}
