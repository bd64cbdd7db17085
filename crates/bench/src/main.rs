//! Times the workloads of `benchmarks/README.md` through the code that `fit` and `predict` use, and prints JSON lines.

mod call;
mod estimators;
mod events;
mod workloads;

use std::time::Instant;

use clap::Parser;
use saltus_engine::{InstructionSet, multiply_add_loop};
use saltus_learn::Precision;
use serde_json::{Value, json};

use workloads::{Unit, WORKLOADS};

/// Not timed beside a peer, and run only when they are named.
const LONG: &str = "million-steps";
const ESTIMATORS: &str = "estimators";
const FEWEST_CALLS: usize = 4;

#[derive(Parser)]
struct Arguments {
    /// [default: all]. `ball-N` and `neural-events-N` take any number of trajectories
    #[arg(value_parser = workload)]
    workloads: Vec<String>,
    #[arg(long, default_value = "f64", value_parser = ["f32", "f64"])]
    dtype: String,
    #[arg(long, default_value = "cpu", value_parser = ["cpu", "cuda"])]
    device: String,
    /// How long to time each workload for
    #[arg(long, default_value_t = 2.0)]
    seconds: f64,
    /// In place of workloads, a command line of `saltus`, whose call in Rust is timed once
    #[arg(last = true)]
    call: Vec<String>,
}

fn workload(name: &str) -> Result<String, String> {
    let known = || WORKLOADS.iter().map(|workload| workload.name).chain(events::NAMES).chain([LONG, ESTIMATORS]);
    match events::is_workload(name) || known().any(|known| known == name) {
        true => Ok(name.to_owned()),
        false => Err(format!("the workloads are {}", known().collect::<Vec<_>>().join(", "))),
    }
}

fn main() {
    let arguments = Arguments::parse();
    rayon::ThreadPoolBuilder::new().use_current_thread().build_global().expect("the threads start");
    if !arguments.call.is_empty() {
        return println!("{}", json!({ "seconds": call::seconds(&arguments.call).expect("the call is sound") }));
    }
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
    let card = (arguments.device == "cuda").then(|| saltus::cuda().expect("there is a card"));
    let (card, peak) = (card.as_ref(), card.is_none().then(peak::<T>));
    let is_chosen =
        |name: &str| arguments.workloads.is_empty() || arguments.workloads.iter().any(|chosen| chosen == name);
    for workload in WORKLOADS.iter().filter(|workload| is_chosen(workload.name)) {
        let (mut line, seconds) = time(workload.name, workload.units(), arguments, || workload.compile::<T>(card));
        if let Some(peak) = peak {
            line["share_of_peak"] = json!(workload.operations() / seconds / peak);
            line["peak_gflops"] = json!(peak / 1e9);
        }
        println!("{line}");
    }
    if arguments.workloads.iter().any(|name| name == LONG) {
        println!("{}", time(LONG, 1, arguments, events::long_gradient).0);
    }
    for events in [5, 10].into_iter().filter(|_| arguments.workloads.iter().any(|name| name == ESTIMATORS)) {
        for estimator in [saltus::Estimator::Pathwise, saltus::Estimator::Reinforce] {
            println!("{}", estimators::run(events, estimator));
        }
    }
    // Events are solved in f64 alone.
    let usual = if card.is_some() { &events::ON_CARD[..] } else { &events::NAMES };
    let named = arguments.workloads.iter().map(String::as_str).filter(|name| events::is_workload(name));
    let names = if arguments.workloads.is_empty() { usual.to_vec() } else { named.collect() };
    for name in names.into_iter().filter(|_| arguments.dtype == "f64") {
        println!("{}", time(name, 1, arguments, || events::compile(name, card)).0);
    }
}

/// The line to print, and the median seconds of a unit of work. A call does `units` of them.
fn time<V: Into<Value>>(
    name: &str,
    units: usize,
    arguments: &Arguments,
    compile: impl FnOnce() -> Unit<V>,
) -> (Value, f64) {
    let began = Instant::now();
    let mut unit = compile();
    let (first_value, first_result) = (unit(), began.elapsed().as_secs_f64());
    let (value, first) = ((1..units).fold(first_value, |_, _| unit()), began.elapsed().as_secs_f64());
    let (mut times, timing) = (Vec::new(), Instant::now());
    while times.len() + 1 < FEWEST_CALLS || timing.elapsed().as_secs_f64() < arguments.seconds {
        let began = Instant::now();
        (0..units).for_each(|_| _ = unit());
        times.push(began.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    let (seconds, value): (f64, Value) = (times[times.len() / 2] / units as f64, value.into());
    let line = json!({
        "peer": "saltus", "workload": name, "dtype": arguments.dtype, "value": value,
        "seconds": seconds, "first": first, "first_result": first_result,
        "device": arguments.device, "instructions": InstructionSet::best().name(), "threads": rayon::current_num_threads(),
    });
    (line, seconds)
}
