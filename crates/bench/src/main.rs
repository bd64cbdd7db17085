//! Times the workloads of `benchmarks/README.md` through the code that `fit` and `predict` use, and prints JSON lines.

mod workloads;

use std::time::Instant;

use clap::Parser;
use saltus_engine::{InstructionSet, multiply_add_loop};
use saltus_learn::Precision;
use serde_json::json;

use workloads::WORKLOADS;

const FEWEST_CALLS: usize = 4;

#[derive(Parser)]
struct Arguments {
    /// [default: all]
    #[arg(value_parser = WORKLOADS.map(|workload| workload.name))]
    workloads: Vec<String>,
    #[arg(long, default_value = "f64", value_parser = ["f32", "f64"])]
    dtype: String,
    #[arg(long, default_value = "cpu", value_parser = ["cpu"])]
    device: String,
    /// How long to time each workload for
    #[arg(long, default_value_t = 2.0)]
    seconds: f64,
}

fn main() {
    let arguments = Arguments::parse();
    rayon::ThreadPoolBuilder::new().use_current_thread().build_global().expect("the threads start");
    if arguments.dtype == "f32" { measure::<f32>(&arguments) } else { measure::<f64>(&arguments) }
}

/// The most operations a second that all threads reach together, on multiply-adds alone.
fn peak<T: Precision>() -> f64 {
    let trial = |_| {
        let began = Instant::now();
        let operations = rayon::broadcast(|_| multiply_add_loop::<T>(InstructionSet::best(), 10_000_000));
        operations.iter().sum::<usize>() as f64 / began.elapsed().as_secs_f64()
    };
    (0..10).map(trial).fold(0.0, f64::max)
}

fn measure<T: Precision>(arguments: &Arguments) {
    let peak = peak::<T>();
    let is_chosen =
        |name: &str| arguments.workloads.is_empty() || arguments.workloads.iter().any(|chosen| chosen == name);
    for workload in WORKLOADS.iter().filter(|workload| is_chosen(workload.name)) {
        let began = Instant::now();
        let mut unit = workload.compile::<T>();
        let (first_value, first_result) = (unit(), began.elapsed().as_secs_f64());
        let (value, first) = ((1..workload.units()).fold(first_value, |_, _| unit()), began.elapsed().as_secs_f64());
        let mut times = Vec::new();
        while times.len() + 1 < FEWEST_CALLS || times.iter().sum::<f64>() < arguments.seconds {
            let began = Instant::now();
            (0..workload.units()).for_each(|_| _ = unit());
            times.push(began.elapsed().as_secs_f64());
        }
        times.sort_by(f64::total_cmp);
        let seconds = times[times.len() / 2] / workload.units() as f64;
        let line = json!({
            "peer": "saltus", "workload": workload.name, "dtype": arguments.dtype, "value": value,
            "seconds": seconds, "first": first, "first_result": first_result,
            "share_of_peak": workload.operations() / seconds / peak, "peak_gflops": peak / 1e9,
            "instructions": InstructionSet::best().name(), "threads": rayon::current_num_threads(),
        });
        println!("{line}");
    }
}
