//! The command, as a user runs it.

use crate::common::Bench;

const QUICK: &str = "--steps 300 --width 16 --depth 2";

fn with_swings() -> Bench {
    let bench = Bench::new();
    bench.run("simulate pendulum.toml --runs 20 --until 2 --every 0.05 --out swings.csv").ok();
    bench
}

#[test]
fn the_demo_does_the_main_job() {
    let bench = Bench::new();
    assert!(bench.run("demo --json").ok().json()["vpt"].as_f64().unwrap() > 0.8);
    assert!(bench.read("saltus-demo/future.csv").starts_with(b"run,t,angle,rate\n"));
    bench.refuses("demo", "--force");
}

#[test]
fn the_commands_work_on_each_others_files() {
    let bench = with_swings();
    let summary = bench.run(&format!("fit swings.csv --invariants 1 --json {QUICK}")).ok().json();
    assert_eq!(summary, serde_json::from_slice::<serde_json::Value>(&bench.read("swings.fit/summary.json")).unwrap());
    assert!(
        summary["invariants"][0]["formula"] == "0.5 * rate^2 - 9.8 * cos(angle)" && summary["validation"]["vpt"] == 1.0
    );

    bench.write("new.csv", "Time;RATE;angle\n5;0;0,5\n");
    let future = bench.run("predict swings.fit new.csv --until 5.35 --every 0.1").ok();
    let times: Vec<f64> = future.rows().iter().map(|row| row[1]).collect();
    assert!(future.out.starts_with("run,t,angle,rate\n0,5.0,0.5,0.0\n") && times == [5.0, 5.1, 5.2, 5.3, 5.35]);
    bench.write("future.csv", &future.out);
    let values = bench.run("invariants swings.fit/model.safetensors future.csv").ok().rows();
    assert!(values.iter().all(|row| (row[2] - values[0][2]).abs() < 1e-13));
    let again = bench.run("simulate swings.fit --set angle=0.5 --set rate=0 --t0 5 --until 5.35 --every 0.1").ok();
    assert_eq!(again.out, future.out);

    let exact = bench.run("score pendulum.toml swings.csv --json").ok().json();
    assert!(exact["vpt"] == 1.0 && exact["one_step"].as_f64().unwrap() < 1e-15);
    assert_eq!(exact["runs"].as_array().unwrap().len(), 20);
}

#[test]
fn the_same_seed_gives_the_same_model_at_any_thread_count() {
    let bench = with_swings();
    let model = |options: &str| {
        bench.run(&format!("fit swings.csv --library off --steps 150 --force {options}")).ok();
        bench.read("swings.fit/model.safetensors")
    };
    let one = model("--threads 1");
    assert!(one == model("--threads 2") && one == model("--threads 7") && one != model("--seed 1"));
}

#[test]
fn the_spring_of_the_papers_first_figure() {
    let wobble = |projection: &str| {
        let line = format!("simulate spring.toml --until 200 --every 0.2 --method leapfrog --projection {projection}");
        let rows = Bench::new().run(&line).ok().rows();
        assert_eq!(rows.len(), 1001);
        rows.iter().map(|row| ((row[2] * row[2] + row[3] * row[3]) / 2.0 - 0.5).abs()).fold(0.0, f64::max)
    };
    assert!(wobble("none") > 1e-3 && wobble("continuous") > 1e-3 && wobble("discrete") < 1e-13);
}

#[test]
fn a_blow_up_exits_3_and_the_other_runs_are_written() {
    let bench = Bench::new();
    bench.write("square.toml", "[state]\ny = 1\n[flow]\ny = 'y^2'");
    bench.write("starts.csv", "run,y\nup,1\ndown,-1\n");
    let ran = bench.run("predict square.toml starts.csv --until 3 --every 0.4 --out out.csv --json");
    let runs = &ran.json()["runs"];
    assert!(ran.code == 3 && ran.err.contains("run up") && runs[0]["status"] == "blow-up" && runs[1]["status"] == "ok");
    assert!((runs[1]["state"]["y"].as_f64().unwrap() + 0.25).abs() < 1e-8);
    assert_eq!(String::from_utf8(bench.read("out.csv")).unwrap().lines().count(), 1 + 3 + 9);
}

#[test]
fn bad_input_exits_2_with_the_place_and_a_remedy() {
    let bench = with_swings();
    bench.run(&format!("fit swings.csv --out good --invariants 0 --base node {QUICK}")).ok();
    let model = bench.read("good/model.safetensors");
    bench.write("short.safetensors", &model[..model.len() - 9]);
    let version = model.windows(17).position(|text| text == br#"format_version\":"#).unwrap() + 17;
    bench.write("later.safetensors", [&model[..version], b"9", &model[version + 1..]].concat());
    bench.write("cell.csv", "t,x\n0,1\n1,one\n2,3\n");
    bench.write("back.csv", "t,x\n0,1\n2,1\n1,3\n");
    bench.write("few.csv", "t,x\n0,1\n1,2\n");
    bench.write("flat.csv", "x\n".to_owned() + &"1\n".repeat(30));
    for (line, hint) in [
        ("fit absent.csv", "absent.csv: cannot be read"),
        ("fit cell.csv", "cell.csv: line 3: `one` in column `x`"),
        ("fit back.csv", "back.csv: line 4: time goes back"),
        ("fit few.csv", "a fit needs 8"),
        ("fit flat.csv --dt 1", "no column changes"),
        ("fit flat.csv --dt 1 --order 2", "no column changes"),
        ("fit swings.csv --columns angel", "did you mean `angle`?"),
        ("fit swings.csv --known rate^2-cos(angel)", "--known: unknown name `angel`"),
        ("fit swings.csv --known log(angle)", "is not a finite number at time"),
        ("fit swings.csv --invariants 2", "ask for fewer"),
        ("fit swings.csv --columns angle --base hnn", "--positions"),
        ("fit swings.csv --width 0", "--width"),
        ("fit swings.csv --holdout 1", "--holdout"),
        ("fit swings.csv --out swings.csv", "cannot be written"),
        ("fit swings.csv --device cuda", "--device cpu"),
        ("predict good few.csv", "no column `angle`"),
        ("predict swings.csv good", "the model comes before the data"),
        ("predict good swings.csv --until -1", "a time, not a duration"),
        ("predict good swings.csv --until 1e12", "rows"),
        ("predict good swings.csv --until 1e12 --every 1e11", "too many steps"),
        ("predict good swings.csv --every 0", "--every must be"),
        ("predict good swings.csv --out nowhere/x.csv", "does not exist"),
        ("score short.safetensors swings.csv", "cut short or damaged"),
        ("score later.safetensors swings.csv", "upgrade Saltus"),
        ("invariants good swings.csv", "no invariants"),
        ("fit swings.csv --invariants some", "give auto"),
        ("fit swings.csv --base cnn", "points of a ring"),
        ("fit swings.csv --inputs angle,rate", "no column to be a state"),
        ("fit swings.csv --angles angel", "--angles: there is no column"),
        ("simulate good --until 1", "use `predict`"),
        ("simulate pendulum.toml --until 1 --set lenght=2", "did you mean `length`?"),
        ("simulate pendulum.toml --until nan", "--until"),
        ("simulate pendulum.toml --until 1 --method rk4", "--step"),
    ] {
        bench.refuses(line, hint);
    }
    assert!(!bench.path("swings.fit").exists());
}

#[test]
fn nothing_is_overwritten_without_force() {
    let bench = with_swings();
    bench.run(&format!("fit swings.csv {QUICK}")).ok();
    bench.write("out.csv", "");
    bench.refuses("predict swings.fit swings.csv --out swings.csv --force", "already reads");
    let files = || [bench.read("out.csv"), bench.read("swings.fit/model.safetensors")];
    let before = files();
    let lines = [format!("fit swings.csv --seed 1 {QUICK}"), "predict swings.fit swings.csv --out out.csv".to_owned()];
    lines.iter().for_each(|line| bench.refuses(line, "--force"));
    assert_eq!(files(), before);
    lines.iter().for_each(|line| _ = bench.run(&format!("{line} --force")).ok());
    assert!(files().iter().zip(&before).all(|(now, before)| now != before));
}

#[test]
#[cfg(target_os = "linux")]
fn ctrl_c_keeps_the_best_model_so_far() {
    let bench = with_swings();
    let mut fit = bench
        .command("fit swings.csv --base node --steps 1000000000")
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let listens = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", fit.id())).unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        assert!(!status.contains("zombie"));
        u64::from_str_radix(caught.trim(), 16).unwrap() & 2 != 0
    };
    while !listens() {
        std::thread::yield_now();
    }
    assert!(
        std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", fit.id())]).status().unwrap().success()
    );
    assert_eq!(fit.wait().unwrap().code(), Some(130));
    assert_eq!(bench.run("predict swings.fit swings.csv").ok().rows().len(), 20 * 41);
}

/// A model of each kind and released format version, with what it gave when it was saved.
#[test]
fn saved_models_still_open_and_give_the_same() {
    let bench = Bench::new();
    std::fs::copy(crate::common::fixture("start.csv"), bench.path("start.csv")).unwrap();
    let kinds: [(&[&str], &str); 4] = [
        (
            &["second-order", "hamiltonian", "formulas", "model-file"],
            "predict model.safetensors start.csv --until 1 --every 0.25",
        ),
        (&["events", "event-networks"], "simulate model.safetensors --set y=2 --set v=0 --until 2 --every 0.25"),
        (&["hawkes", "periodic", "neural-process"], "process sample model.safetensors --window 0,10"),
        (&["policy"], "simulate model.safetensors --until 3 --every 0.5"),
    ];
    let cells = |table: &str| {
        table.split([',', '\n']).map(|cell| cell.parse::<f64>().map_err(|_| cell.to_owned())).collect::<Vec<_>>()
    };
    for (name, line) in kinds.into_iter().flat_map(|(names, line)| names.iter().map(move |name| (name, line))) {
        std::fs::copy(crate::common::fixture(&format!("v2-{name}.safetensors")), bench.path("model.safetensors"))
            .unwrap();
        let then = cells(&std::fs::read_to_string(crate::common::fixture(&format!("v2-{name}.csv"))).unwrap());
        let now = cells(&bench.run(line).ok().out);
        let is_same = |pair: (&Result<f64, String>, _)| match pair {
            (Ok(now), &Ok(then)) => f64::abs(now - then) < 1e-7,
            (now, then) => now == then,
        };
        assert!(now.len() == then.len() && now.iter().zip(&then).all(is_same), "{name}");
    }
}
