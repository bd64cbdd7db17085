//! What the tests share.

use std::path::{Path, PathBuf};
use std::process::Command;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use saltus::{Model, Runs, SimulateOptions, quiet};

pub fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../examples/{name}.toml"))
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// A table's numbers, less its header.
pub fn rows(table: &str) -> Vec<Vec<f64>> {
    table.lines().skip(1).map(|line| line.split(',').map(|cell| cell.parse().unwrap()).collect()).collect()
}

pub fn simulated(model: &Model, runs: usize, until: f64, every: f64, seed: u64) -> Runs {
    let options = SimulateOptions { runs, seed, every: Some(every), ..SimulateOptions::until(until) };
    model.simulate(&options, &quiet).unwrap().runs
}

pub fn swings(runs: usize, until: f64, seed: u64) -> Runs {
    simulated(&Model::load(example("pendulum")).unwrap(), runs, until, 0.05, seed)
}

/// Runs of one of the systems whose laws the benchmarks count.
pub fn system(name: &str, runs: usize, until: f64, every: f64) -> Runs {
    simulated(&Model::load(example(&format!("../benchmarks/systems/{name}"))).unwrap(), runs, until, every, 0)
}

/// The runs with each value changed, given its column.
pub fn changed(runs: &Runs, mut change: impl FnMut(usize, f64) -> f64) -> Runs {
    let values = runs.values().iter().enumerate().map(|(at, &value)| change(at % runs.width(), value));
    runs.with_values(runs.columns().to_vec(), values.collect())
}

/// The runs with normal noise, a share of each column's standard deviation.
pub fn noisy(runs: &Runs, share: f64, seed: u64) -> Runs {
    let (deviation, mut random) = (saltus_learn::Scaling::moments(runs).1, saltus_learn::Random::seed_from_u64(seed));
    changed(runs, |column, value| value + share * deviation[column] * random.sample::<f64, _>(StandardNormal))
}

/// A folder to run the command in.
pub struct Bench(tempfile::TempDir);

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{}", self.err);
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap()
    }

    pub fn rows(&self) -> Vec<Vec<f64>> {
        rows(&self.out)
    }
}

impl Bench {
    pub fn new() -> Self {
        let bench = Bench(tempfile::tempdir().unwrap());
        for name in ["pendulum", "spring"] {
            std::fs::copy(example(name), bench.path(&format!("{name}.toml"))).unwrap();
        }
        bench
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Arguments are split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_saltus"));
        command.args(line.split(' ')).current_dir(self.0.path());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, hint: &str) {
        let ran = self.run(line);
        assert!(
            ran.code == 2 && ran.err.contains(hint) && ran.out.is_empty(),
            "{line}: exit {}: {}",
            ran.code,
            ran.err
        );
    }
}

pub fn is_close(got: &[f64], want: &[f64]) -> bool {
    got.len() == want.len() && got.iter().zip(want).all(|(a, b)| (a - b).abs() <= 1e-6 * (1.0 + b.abs()))
}
