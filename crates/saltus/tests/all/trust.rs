//! What must hold when a fit is killed, a disk is full, or the input is huge, damaged or made to mislead.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::common::{Bench, example};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use saltus::{Model, SimulateOptions};
use saltus_learn::Random;

/// Runs the command after some lines of shell, and gives its status and messages.
fn under(bench: &Bench, limits: &str, line: &str) -> (Option<i32>, String) {
    let mut shell = Command::new("bash");
    shell.args(["-c", &format!("{limits}; exec \"$0\" {line}"), env!("CARGO_BIN_EXE_saltus")]);
    let ran = shell.current_dir(bench.path("")).output().unwrap();
    (ran.status.code(), String::from_utf8_lossy(&ran.stderr).into_owned())
}

#[test]
fn a_killed_fit_resumes_to_the_same_model() {
    let bench = Bench::new();
    bench.run("simulate pendulum.toml --until 3 --every 0.05 --runs 12 --out swings.csv").ok();
    let line = "fit swings.csv --library off --steps 400 --width 32 --invariants 1";
    bench.run(&format!("{line} --out whole")).ok();
    let bookmarks = || {
        let fits = bench.path("cut/.progress").read_dir().into_iter().flatten().flatten();
        let files = fits.flat_map(|fit| fit.path().read_dir().into_iter().flatten().flatten());
        files.filter(|file| !file.file_name().to_string_lossy().starts_with('.')).count()
    };
    for enough in [0, 1] {
        let mut fit = bench.command(&format!("{line} --out cut --resume")).stdout(Stdio::null()).spawn().unwrap();
        while bookmarks() < enough && fit.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        fit.kill().and_then(|()| fit.wait()).unwrap();
    }
    assert!(bookmarks() > 0);
    bench.run(&format!("{line} --out cut --resume")).ok();
    assert!(bench.read("whole/model.safetensors") == bench.read("cut/model.safetensors") && bookmarks() == 0);
    bench.refuses(&format!("{line} --out cut --resume --seed 1"), "not those of the fit here");
}

#[test]
fn a_resumed_fit_does_not_take_its_steps_again() {
    const STEPS: usize = 300;
    let (data, folder) = (crate::common::swings(6, 2.0, 0), tempfile::tempdir().unwrap());
    let (steps, width, journal) = (Some(STEPS), Some(8), Some(folder.path().to_owned()));
    let options = saltus::FitOptions { paper: true, steps, width, journal, ..Default::default() };
    let [first, second] = [(); 2].map(|()| {
        let reports = AtomicUsize::new(0);
        // A training that is over at once leaves no bookmark.
        let slowly = |_| {
            std::thread::sleep(Duration::from_millis(1));
            reports.fetch_add(1, Ordering::Relaxed);
            true
        };
        (saltus::fit(data.clone(), &options, &slowly).unwrap().model.to_bytes(), reports.into_inner())
    });
    assert!(first.0 == second.0 && first.1 >= second.1 + STEPS, "{} reports, and then {}", first.1, second.1);
}

#[test]
fn a_full_disk_leaves_the_earlier_result() {
    let bench = Bench::new();
    bench.run("simulate spring.toml --until 9 --every 0.05 --runs 5 --out a.csv").ok();
    bench.run("simulate pendulum.toml --until 3 --every 0.05 --runs 12 --out b.csv").ok();
    bench.run("fit a.csv").ok();
    let files =
        || ["a.csv", "a.fit/model.safetensors", "a.fit/summary.json", "a.fit/report.html"].map(|name| bench.read(name));
    let before = files();
    for (kilobytes, line) in
        [(1, "fit b.csv --out a.fit"), (20, "fit b.csv --out a.fit"), (1, "predict a.fit a.csv --out b.csv")]
    {
        let table = bench.read("b.csv");
        let (code, message) =
            under(&bench, &format!("trap '' XFSZ; ulimit -f {kilobytes}"), &format!("{line} --force"));
        assert!(code == Some(2) && message.contains("too large"), "{message}");
        assert!(files() == before && bench.read("b.csv") == table);
    }
}

#[test]
fn what_is_past_the_limits_is_refused_within_a_gigabyte_and_ten_seconds() {
    let bench = Bench::new();
    let flow = |formula: String| format!("state.x = 1\nflow.x = '{formula}'\n");
    let row = |cells: usize| vec!["1"; cells].join(",") + "\n";
    let doubling: String = (1..50).map(|k| format!("d{k} = 'd{0} * d{0}'\n", k - 1)).collect();
    let files = [
        ("deep.toml", flow("(".repeat(100_000) + "x" + &")".repeat(100_000)), "deep"),
        ("signs.toml", flow("-".repeat(100_000) + "x"), "deep"),
        ("powers.toml", flow("x^".repeat(100_000) + "x"), "deep"),
        ("long.toml", flow("x+".repeat(3_000_000) + "x"), "4 MB"),
        ("nested.toml", format!("state.x = {}", "[".repeat(100_000)), "recurs"),
        (
            "wide.toml",
            flow("f(x)".into()) + "networks.f = { inputs = 1, hidden = [4000, 4000, 4000], outputs = 1 }",
            "weights",
        ),
        ("circle.toml", flow("d49".into()) + "[definitions]\nd0 = 'd49'\n" + &doubling, "d0"),
        ("huge.safetensors", "\u{7f}".repeat(64), "huge.safetensors"),
        ("columns.csv", row(200_000).repeat(3), "10000"),
        ("states.csv", row(5000).repeat(20), "1000"),
    ];
    let lines = files.map(|(name, text, hint)| {
        bench.write(name, text);
        (if name.ends_with("csv") { format!("fit {name} --dt 1") } else { format!("simulate {name} --until 1") }, hint)
    });
    bench.run("simulate spring.toml --until 9 --every 0.05 --out a.csv").ok();
    let options =
        [("simulate spring.toml --until 1e9 --every 1e-3", "1.0e12 rows"), ("fit a.csv --width 1000000", "--width")];
    for (line, hint) in lines.into_iter().chain(options.map(|(line, hint)| (line.to_owned(), hint))) {
        let (code, message) = under(&bench, "ulimit -d 1000000 -t 10", &line);
        assert!(code == Some(2) && message.contains(hint) && message.len() < 1200, "{line}: {code:?} {message:.400}");
    }
}

/// The text with a few of its tokens dropped, repeated or replaced.
fn mutated(text: &str, random: &mut Random) -> String {
    const ODD: &str = "0 -1 1 2 1e999 1e-320 nan 4294967296 18446744073709551615 ( ) [ ] { } , \" ' ^ - . = t é \\ if null true [] \n";
    let mut tokens: Vec<&str> = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|letter: char| !letter.is_alphanumeric()).unwrap_or(rest.len());
        let token;
        (token, rest) = rest.split_at(word.max(first.len_utf8()));
        tokens.push(token);
    }
    let (odd, words): (Vec<&str>, Vec<usize>) = (
        ODD.split(' ').collect(),
        (0..tokens.len()).filter(|&at| tokens[at].starts_with(char::is_alphanumeric)).collect(),
    );
    for _ in 0..random.random_range(1..3) {
        let (word, any) = (*words.choose(random).unwrap(), random.random_range(0..tokens.len()));
        match random.random_range(0..6) {
            0 => tokens[any] = "",
            1 => tokens[any] = odd.choose(random).unwrap(),
            2 | 3 => tokens[word] = odd.choose(random).unwrap(),
            _ => tokens[word] = tokens[*words.choose(random).unwrap()],
        }
    }
    tokens.concat()
}

/// Whatever opens must also run. `SALTUS_FUZZ` sets the number of mutations of each sample.
fn fuzz(sample: &str, open: impl Fn(&str) -> saltus::Result<Model>) -> usize {
    let rounds = std::env::var("SALTUS_FUZZ").map_or(150, |rounds| rounds.parse().unwrap());
    let opens = |seed: &u64| {
        let text = mutated(sample, &mut Random::seed_from_u64(*seed));
        let attempt = || {
            let model = open(&text).ok()?;
            let set = model.columns().iter().map(|column| (column.symbol.clone(), 0.5)).collect();
            _ = model
                .simulate(&SimulateOptions { set, max_steps: Some(30), ..SimulateOptions::until(1.0) }, &saltus::quiet);
            Some(())
        };
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt))
            .unwrap_or_else(|_| panic!("from {text}"))
            .is_some()
    };
    (0..rounds).filter(opens).count()
}

#[test]
fn damaged_model_files_and_formulas_never_panic() {
    for name in ["ball", "friction", "hawkes", "hive", "neuron", "pendulum", "thermostat", "kdv"] {
        let text = std::fs::read_to_string(example(name)).unwrap().replace("50", "6");
        let lines: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
        assert!(fuzz(&lines.join("\n"), Model::parse) > 0, "{name}");
    }
}

#[test]
fn damaged_descriptions_of_saved_models_never_panic() {
    let saved = crate::common::fixture("").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for path in saved.filter(|path| path.extension().is_some_and(|ending| ending == "safetensors")) {
        let bytes = std::fs::read(&path).unwrap();
        let (size, rest) = bytes.split_first_chunk().unwrap();
        let (header, tensors) = rest.split_at(u64::from_le_bytes(*size) as usize);
        let header: serde_json::Value = serde_json::from_slice(header).unwrap();
        let (key, description) =
            header["__metadata__"].as_object().unwrap().iter().max_by_key(|own| own.1.to_string().len()).unwrap();
        let open = |description: &str| {
            let mut header = header.clone();
            header["__metadata__"][key] = description.into();
            let header = header.to_string();
            Model::from_bytes(&[&(header.len() as u64).to_le_bytes(), header.as_bytes(), tensors].concat())
        };
        assert!(fuzz(description.as_str().unwrap(), open) > 0, "{path:?}");
    }
}

#[test]
fn a_saved_law_that_reads_the_time_is_refused() {
    let mut bytes = std::fs::read(crate::common::fixture("v2-formulas.safetensors")).unwrap();
    let at = bytes.windows(3).position(|text| text == b"w^2").unwrap();
    bytes[at + 2] = b't';
    assert!(Model::from_bytes(&bytes).unwrap_err().0.contains("damaged"));
}

#[test]
fn columns_names_stay_text_everywhere() {
    let bench = Bench::new();
    bench.write(
        "two.toml",
        std::fs::read_to_string(example("ball"))
            .unwrap()
            .replace("[state]", "[state]\na = 'uniform(1, 2)'\nb = 0")
            .replace("[flow]", "[flow]\na = 'b'\nb = '-a'"),
    );
    let table = bench.run("simulate two.toml --until 5 --every 0.02 --runs 12").ok().out;
    bench.write("odd.csv", format!("run,t,<script>,=1+1,*/,</svg><img>\n{}", table.split_once('\n').unwrap().1));
    assert!(bench.run("fit odd.csv").ok().out.contains("event1"));
    let page = String::from_utf8(bench.read("odd.fit/report.html")).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("<img"));
    assert!(bench.run("predict odd.fit odd.csv").ok().out.starts_with("run,t,<script>,'=1+1,*/,"));
    bench.run("export odd.fit --out odd.c").ok();
    assert!(String::from_utf8(bench.read("odd.c")).unwrap().contains(r#"{"\074script\076", "=1\0531", "\052\057", "#));
}
