//! The generated solver against Saltus's own: as exported C, as a kernel run by the processor, and on a card.

mod common;

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use common::{Bench, example};
use rayon::prelude::*;
use saltus::{Model, Prediction, SimulateOptions, Status, quiet};
use saltus_engine::cuda::{Card, Compiler, Launcher};

fn compile(folder: &Path, source: &str, flags: &[&str]) {
    std::fs::write(folder.join("model.c"), source).unwrap();
    let mut cc = Command::new("cc");
    let built =
        cc.args(["-std=c99", "model.c", "-o", "model", "-lm"]).args(flags).current_dir(folder).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
}

/// Runs a kernel's threads one after another.
#[derive(Debug)]
struct Emulator;

impl Launcher for Emulator {
    fn launch(&self, source: &str, lanes: usize, input: &[f64], output_size: usize) -> Result<Vec<f64>, String> {
        let (folder, input_size) = (tempfile::tempdir().unwrap(), input.len());
        let program = format!(
            "#include <stdio.h>\nstatic struct {{ int x; }} blockIdx, blockDim, threadIdx;\n{source}
            static double input[{input_size}], output[{output_size}];
            int main(void) {{
                if (fread(input, 8, {input_size}, stdin) != {input_size}) return 1;
                for (; threadIdx.x <= {lanes}; threadIdx.x++) lanes({lanes}, input, output);
                return fwrite(output, 8, {output_size}, stdout) != {output_size};
            }}"
        );
        compile(folder.path(), &program, &[]);
        let path = folder.path().join("input");
        std::fs::write(&path, input.iter().flat_map(|number| number.to_ne_bytes()).collect::<Vec<_>>()).unwrap();
        let ran = Command::new(folder.path().join("model")).stdin(std::fs::File::open(path).unwrap()).output().unwrap();
        assert!(ran.status.success());
        Ok(ran.stdout.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes)).collect())
    }
}

/// Every solver case that needs no implicit method, and random runs of the examples.
fn problems() -> Vec<(String, Model, SimulateOptions)> {
    let cases: toml::Table = include_str!("solver_cases.toml").parse().unwrap();
    let cases =
        cases.into_iter().filter(|(name, _)| !name.contains("stiff") && name != "robertson").map(|(name, case)| {
            let number = |key| case.get(key).map_or(0.0, |value: &toml::Value| value.clone().try_into().unwrap());
            let model = Model::parse(&case["model"].as_table().unwrap().to_string()).unwrap();
            (
                name,
                model,
                SimulateOptions { t0: number("start"), ..SimulateOptions::until(number("start") + number("span")) },
            )
        });
    let examples = [("ball", 20.0), ("friction", 20.0), ("neuron", 300.0), ("pendulum", 10.0), ("thermostat", 300.0)];
    let examples = examples.map(|(name, until)| {
        let options = SimulateOptions { runs: 40, every: Some(until / 50.0), ..SimulateOptions::until(until) };
        (name.to_owned(), Model::load(example(name)).unwrap(), options)
    });
    cases.chain(examples).collect()
}

fn is_close(got: &[f64], want: &[f64]) -> bool {
    got.len() == want.len() && got.iter().zip(want).all(|(a, b)| (a - b).abs() <= 1e-6 * (1.0 + b.abs()))
}

fn difference(got: &Prediction, want: &Prediction) -> Option<String> {
    let told = |prediction: &Prediction| -> Vec<(Status, Vec<usize>)> {
        let outcomes = prediction.outcomes.iter();
        outcomes.map(|outcome| (outcome.status, outcome.events.iter().map(|event| event.event).collect())).collect()
    };
    let times = |prediction: &Prediction| -> Vec<f64> {
        prediction.outcomes.iter().flat_map(|outcome| &outcome.events).map(|event| event.time).collect()
    };
    // Whether a graze crosses is a matter of rounding, which is what its status says.
    if [got, want].iter().all(|own| own.outcomes.iter().all(|outcome| outcome.status == Status::Graze)) {
        return (!is_close(got.runs.values(), want.runs.values())).then(|| "differs after a graze".to_owned());
    }
    let pairs = [(got.runs.values(), want.runs.values()), (&times(got), &times(want))];
    (told(got) != told(want) || !pairs.iter().all(|(got, want)| is_close(got, want)))
        .then(|| format!("{:.300}, not {:.300}", format!("{:?}", got.outcomes), format!("{:?}", want.outcomes)))
}

fn agrees_with_the_processor(launcher: Arc<dyn Launcher>) {
    let faults = problems().into_par_iter().filter_map(|(name, model, options)| {
        let want = model.simulate(&options, &quiet).unwrap();
        let got = model.on(launcher.clone()).simulate(&options, &quiet);
        got.map_or_else(|fault| Some(fault.0), |got| difference(&got, &want)).map(|fault| format!("{name}: {fault}"))
    });
    let faults: Vec<String> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_kernel_compiled_as_c_agrees_with_the_processor() {
    agrees_with_the_processor(Arc::new(Emulator));
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_card_agrees_with_the_processor() {
    agrees_with_the_processor(Arc::new(Card::open().unwrap()));
}

#[test]
#[ignore = "needs NVRTC, which scripts/test installs"]
fn nvrtc_compiles_the_kernels() {
    #[derive(Debug)]
    struct Compiling;
    impl Launcher for Compiling {
        fn launch(&self, source: &str, _: usize, _: &[f64], _: usize) -> Result<Vec<f64>, String> {
            Err(format!("starts with {}", Compiler::find()?.compile(source, 90)?[..4].escape_ascii()))
        }
    }
    let network = common::fixture("v2-hamiltonian.safetensors");
    [example("ball"), example("friction"), example("pendulum"), network].par_iter().for_each(|path| {
        let model = Model::load(path).unwrap().on(Arc::new(Compiling));
        let set = model.columns().iter().map(|column| (column.symbol.clone(), 0.5)).collect();
        let fault = model.simulate(&SimulateOptions { set, ..SimulateOptions::until(1.0) }, &quiet).err().unwrap();
        assert!(fault.0.ends_with("starts with \\x7fELF"), "{fault}");
    });
}

#[test]
fn without_a_card_the_device_is_refused() {
    let ran =
        Bench::new().command("simulate pendulum.toml --until 1 --device cuda").env("CUDA_VISIBLE_DEVICES", "").output();
    let ran = ran.unwrap();
    assert!(ran.status.code() == Some(2) && String::from_utf8_lossy(&ran.stderr).contains("no CUDA"));
}

/// Compares the exported program with `predict` on the first run of a table, which has all the model's columns.
fn exported_agrees(bench: &Bench, model: &str, table: &str, inputs: usize) -> String {
    bench.run(&format!("export {model} --out exported.c --force")).ok();
    let flags = ["-DSALTUS_MAIN", "-pedantic", "-Wall", "-Werror", "-Wno-unused", "-fsanitize=address,undefined"];
    compile(&bench.path(""), &String::from_utf8(bench.read("exported.c")).unwrap(), &flags);
    let first_run = |rows: Vec<Vec<f64>>| rows.into_iter().filter(|row| row[0] == 0.0).map(|row| row[1..].to_vec());
    let want: Vec<_> = first_run(bench.run(&format!("predict {model} {table} --given 1")).ok().rows()).collect();
    let given = first_run(common::rows(&String::from_utf8(bench.read(table)).unwrap()));
    let schedule = given.flat_map(|row| [&row[..1], &row[row.len() - inputs..]].concat());
    bench.write("given", want[0][1..].iter().copied().chain(schedule).map(|x| format!("{x:e} ")).collect::<String>());
    let given = Stdio::from(std::fs::File::open(bench.path("given")).unwrap());
    let ran = Command::new(bench.path("model")).stdin(given).env("ASAN_OPTIONS", "detect_leaks=0").output().unwrap();
    let [out, err] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(
        ran.status.success() && is_close(&common::rows(&format!("\n{out}")).concat(), &want.concat()),
        "{model}: {err}"
    );
    err
}

#[test]
fn exported_c_predicts_as_saltus_does() {
    let bench = Bench::new();
    std::fs::copy(example("ball"), bench.path("ball.toml")).unwrap();
    bench.run("simulate ball.toml --until 6 --every 0.02 --runs 8 --out drops.csv").ok();
    bench.run("fit drops.csv").ok();
    assert!(exported_agrees(&bench, "drops.fit", "drops.csv", 0).contains(",event1"));

    bench.run("simulate pendulum.toml --until 3 --every 0.05 --runs 8 --out swings.csv").ok();
    bench.run("fit swings.csv --library off --steps 20 --width 8 --invariants 1").ok();
    exported_agrees(&bench, "swings.fit", "swings.csv", 0);

    let driven = "state.x = 0\ninputs = { a = 'linear', b = 'hold' }\nflow.x = 'a - b * x'\n\
        [[events]]\nname = '*/ \"??/\\'\nwhen = 'x - 1'\nset.x = 0";
    bench.write("driven.toml", driven);
    bench.write("driven.csv", "run,t,x,a,b\n0,0,0,1,0\n0,1,0,3,1\n0,1.5,0,2,0\n0,3,0,0,0\n");
    assert!(exported_agrees(&bench, "driven.toml", "driven.csv", 2).contains(",*/ \"??/\\\n"));
}
