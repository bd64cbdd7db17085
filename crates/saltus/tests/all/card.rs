//! A card against the processor. Each check runs on the emulator, and with `--ignored` on a real card.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::common::{Bench, example, is_close};
use rayon::prelude::*;
use saltus::{Card, FitOptions, Model, Prediction, SimulateOptions, Solution, Status, Variation, quiet};
use saltus_engine::Real;
use saltus_engine::cuda::{Address, Capacity, Compiler, Driver, Fault, Module};
use saltus_solve::{DeviceSolver, Method, Projection, Request, Settings, Stepping};

/// A ball under a force that is a network, with a network in its bounce too.
const NEURAL_BALL: &str = "
state = { y = 'uniform(1, 2)', v = 'uniform(-1, 1)' }
parameters = { g = 9.8 }
networks = { drag = { inputs = 2, hidden = [20, 20], outputs = 1 }, kick = { inputs = 1, hidden = [8], outputs = 1 } }
flow = { y = 'v', v = 'drag(y, v) - g' }
events = [{ when = 'y', direction = 'falling', set = { v = '-(0.8 + 0.05 * tanh(kick(v))) * v' }, stop = 2 }]";

macro_rules! on_both {
    ($($check:ident),*) => {
        mod emulated {
            $(#[test]
            fn $check() {
                super::$check(&saltus_emulator::card());
            })*
        }

        mod on_a_card {
            $(#[test]
            #[ignore = "needs a CUDA card"]
            fn $check() {
                super::$check(&saltus::cuda().unwrap());
            })*
        }
    };
}

on_both!(
    solutions_and_tangents_agree,
    gradients_agree,
    networks_agree_in_both_types,
    many_starts_find_what_few_miss,
    training_agrees
);

fn runs(count: usize, until: f64) -> SimulateOptions {
    SimulateOptions { runs: count, every: Some(until / 10.0), ..SimulateOptions::until(until) }
}

fn examples() -> Vec<(String, Model, SimulateOptions)> {
    let examples = [("ball", 20.0), ("friction", 20.0), ("neuron", 300.0), ("pendulum", 10.0), ("thermostat", 300.0)];
    examples.map(|(name, until)| (name.to_owned(), Model::load(example(name)).unwrap(), runs(40, until))).to_vec()
}

fn solver_cases() -> Vec<(String, Model, SimulateOptions)> {
    let cases: toml::Table = include_str!("solver_cases.toml").parse().unwrap();
    let problem = |(name, case): (String, toml::Value)| {
        let number = |key| case.get(key).map_or(0.0, |value: &toml::Value| value.clone().try_into().unwrap());
        let (t0, until) = (number("start"), number("start") + number("span"));
        // The others have derivatives that are one-sided or unbounded, and so a matter of rounding.
        let gradient = ["d_end", "d_time"].iter().any(|key| case.get(key).is_some());
        let model = Model::parse(&case["model"].as_table().unwrap().to_string()).unwrap();
        (name, model, SimulateOptions { t0, gradient, ..SimulateOptions::until(until) })
    };
    cases.into_iter().map(problem).collect()
}

/// To a share of the largest, where those that do not exist are the same ones.
fn are_alike(got: &[f64], want: &[f64], share: f64) -> bool {
    let size = want.iter().filter(|x| x.is_finite()).fold(1e-3_f64, |most, x| most.max(x.abs()));
    got.len() == want.len()
        && got.iter().zip(want).all(|(a, b)| (a - b).abs() <= share * size || !a.is_finite() && !b.is_finite())
}

fn difference(got: &Prediction, want: &Prediction) -> Option<String> {
    let told = |prediction: &Prediction| -> Vec<(Status, Vec<usize>)> {
        let outcomes = prediction.outcomes.iter();
        outcomes.map(|outcome| (outcome.status, outcome.events.iter().map(|event| event.event).collect())).collect()
    };
    let times = |prediction: &Prediction| -> Vec<f64> {
        prediction.outcomes.iter().flat_map(|outcome| &outcome.events).map(|event| event.time).collect()
    };
    let slopes = |prediction: &Prediction| -> Vec<f64> {
        let all = prediction.outcomes.iter().flat_map(|outcome| &outcome.derivatives);
        let changes = all.flat_map(|own| &own.parameters);
        changes.flat_map(|(_, own)| [&own.samples[..], &own.event_times, &[own.time], &own.state].concat()).collect()
    };
    // Whether a graze crosses is a matter of rounding, which is what its status says.
    if [got, want].iter().all(|own| own.outcomes.iter().all(|outcome| outcome.status == Status::Graze)) {
        return (!is_close(got.runs.values(), want.runs.values())).then(|| "differs after a graze".to_owned());
    }
    let pairs = [(got.runs.values(), want.runs.values()), (&times(got), &times(want))];
    let is_same = told(got) == told(want) && pairs.iter().all(|(got, want)| is_close(got, want));
    (!is_same || !are_alike(&slopes(got), &slopes(want), 1e-5))
        .then(|| format!("{:.900}, not {:.900}", format!("{:?}", got.outcomes), format!("{:?}", want.outcomes)))
}

fn solutions_and_tangents_agree(card: &Card) {
    let faults = [solver_cases(), examples()].concat().into_par_iter().filter_map(|(name, model, options)| {
        let want = model.simulate(&options, &quiet).unwrap();
        let got = model.on(Some(card.clone())).simulate(&options, &quiet);
        got.map_or_else(|fault| Some(fault.0), |got| difference(&got, &want)).map(|fault| format!("{name}: {fault}"))
    });
    let faults: Vec<String> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Slopes in every number of a solution.
fn all_slopes(run: usize, solution: &Solution) -> Variation {
    let waves = |count: usize| (0..count).map(|k| ((run + 3 * k) as f64).cos()).collect();
    let (samples, event_times) = (waves(solution.samples.len()), waves(solution.events.len()));
    Variation { samples, event_times, time: 0.5, state: waves(solution.state.len()) }
}

fn gradients_agree(card: &Card) {
    let stiff = solver_cases()
        .into_iter()
        .filter(|case| case.0 == "robertson")
        .map(|(name, model, options)| (name, model, runs(2, options.until)));
    let problems: Vec<_> = examples().into_iter().take(2).chain(stiff).collect();
    assert_eq!(problems.len(), 3);
    problems.into_par_iter().for_each(|(name, model, options)| {
        let [want, got] =
            [None, Some(card.clone())].map(|card| model.clone().on(card).gradient(&options, all_slopes).unwrap());
        assert!(are_alike(&got.weights, &want.weights, 1e-5), "{name}: {:?}, not {:?}", got.weights, want.weights);
        assert!(are_alike(&got.starts.concat(), &want.starts.concat(), 1e-5), "{name}");
    });
}

fn networks_agree_in_both_types(card: &Card) {
    fn results<T: Real>(card: Option<&Card>, text: &str, lanes: usize, rtol: f64) -> [Vec<f64>; 3] {
        let stepping = Stepping::Adaptive { method: Method::Dopri5, rtol, atol: Some(rtol), first_step: None };
        let (model, settings) =
            (Model::parse(text).unwrap(), Settings { stepping, projection: Projection::None, max_steps: 1000 });
        let starts: Vec<[f64; 2]> = (0..lanes).map(|k| [1.5 + (k as f64).sin() / 2.0, (k as f64).cos()]).collect();
        let requests: Vec<_> = starts.iter().map(|start| Request::new(start, &[0.0, 0.2, 0.25, 3.0])).collect();
        let (solutions, gradient) =
            match DeviceSolver::<T>::new(card, model.system(), model.weights(), settings).unwrap() {
                DeviceSolver::Card(mut solver) => solver.reverse(&requests, all_slopes).unwrap(),
                // This way, samples are differentiated as on a card.
                DeviceSolver::Cpu(solver) => {
                    let (solutions, recording) = solver.record(&requests, &|_| true);
                    let slopes: Vec<_> = solutions.iter().enumerate().map(|(run, own)| all_slopes(run, own)).collect();
                    (solutions, solver.backward(&recording, &slopes))
                }
            };
        assert!(solutions.iter().all(|solution| solution.status == Status::Stopped));
        let ends = solutions.iter().flat_map(|own| [&own.samples[..], &own.state, &[own.time]].concat());
        [ends.collect(), gradient.weights, gradient.starts.concat()]
    }
    // More lanes than the card takes at once.
    let lanes = 70 * card.capacity().processors;
    let narrow = NEURAL_BALL.replace("[20, 20]", "[4]");
    [(NEURAL_BALL, lanes, false), (NEURAL_BALL, 3, true), (&narrow, 40, true)].into_par_iter().for_each(
        |(text, lanes, is_single)| {
            let (rtol, share) = if is_single { (1e-5, 2e-3) } else { (1e-6, 1e-7) };
            let got = if is_single {
                results::<f32>(Some(card), text, lanes, rtol)
            } else {
                results::<f64>(Some(card), text, lanes, rtol)
            };
            for (part, (got, want)) in got.iter().zip(results::<f64>(None, text, lanes, rtol)).enumerate() {
                assert!(
                    are_alike(got, &want, share),
                    "part {part} of {lanes} lanes: {:.8?}, not {:.8?}",
                    &got[..4],
                    &want[..4]
                );
            }
        },
    );
}

/// The cost has a trough for each frequency that these few rows can be mistaken for, and the guess is far from the true one.
fn many_starts_find_what_few_miss(card: &Card) {
    let file = |w: &str| format!("state.x = 0\nparameters.w = {w}\nflow.x = 'w * cos(w * t)'");
    let times = [0.0, 0.9, 1.3, 2.4, 2.9, 3.1, 4.3, 5.0];
    let mut data = saltus::Runs::of(Model::parse(&file("1")).unwrap().columns().to_vec());
    data.push("0", &times, &times.map(|t: f64| (17.0 * t).sin())).unwrap();
    let model = Model::parse(&file("{ start = 2.5, learn = true, min = 2, max = 20 }")).unwrap();
    let found = |starts, card| {
        saltus::fit_model(&model, &data, &FitOptions { starts, card, ..Default::default() }, &quiet)
            .unwrap()
            .model
            .weights()[0]
    };
    assert!((found(None, None) - 17.0).abs() > 1.0);
    for card in [None, Some(card.clone())] {
        let w = found(Some(400), card);
        assert!((w - 17.0).abs() < 1e-5, "{w}");
    }
}

fn swings() -> (saltus::Runs, FitOptions) {
    let data = Model::load(example("pendulum")).unwrap().simulate(&runs(6, 1.0), &quiet).unwrap().runs;
    let (steps, width, dtype) = (Some(3), Some(9), Some(saltus::Dtype::F64));
    (data, FitOptions { paper: true, invariants: Some(1), steps, width, dtype, ..Default::default() })
}

fn training_agrees(card: &Card) {
    let (data, options) = swings();
    let [want, got] = [None, Some(card.clone())]
        .map(|card| saltus::fit(data.clone(), &FitOptions { card, ..options.clone() }, &quiet).unwrap().model);
    assert!(are_alike(got.weights(), want.weights(), 1e-7));
    let predicted = |model: Model| model.predict(&data, &Default::default(), &quiet).unwrap();
    assert_eq!(difference(&predicted(got.on(Some(card.clone()))), &predicted(want)), None);
}

#[test]
fn work_that_does_not_fit_is_split_or_refused() {
    let (model, small) = (Model::load(example("ball")).unwrap(), Some(saltus_emulator::card_with(100_000)));
    let options = SimulateOptions { runs: 60, every: Some(0.01), ..SimulateOptions::until(3.0) };
    let (want, model) = (model.simulate(&options, &quiet).unwrap(), model.on(small));
    assert!(want.runs.values().len() * 8 > 200_000);
    assert_eq!(difference(&model.simulate(&options, &quiet).unwrap(), &want), None);
    let fault = model.simulate(&SimulateOptions { every: Some(1e-4), ..options }, &quiet).err().unwrap();
    assert!(fault.0.contains("does not fit the card's memory"), "{fault}");
}

#[test]
fn a_fit_on_a_card_that_fails_gives_no_model() {
    let (data, options) = swings();
    let fault = saltus::fit(data, &FitOptions { card: Some(saltus_emulator::card_with(1000)), ..options }, &quiet);
    assert!(fault.err().unwrap().0.contains("does not fit the card's memory"));
}

#[test]
#[ignore = "needs a CUDA card"]
fn on_a_card_a_launch_can_be_interrupted() {
    let model = Model::load(example("pendulum")).unwrap().on_cuda().unwrap();
    let endless = SimulateOptions { runs: 100_000, max_steps: Some(usize::MAX), ..SimulateOptions::until(1e12) };
    let outcomes = model.simulate(&endless, &|_| false).unwrap().outcomes;
    assert!(outcomes.iter().all(|outcome| outcome.status == Status::Interrupted));
}

/// A card whose memory is nowhere, and which only compiles.
struct Compiling(Capacity, Arc<AtomicUsize>);

impl Driver for Compiling {
    fn capacity(&self) -> &Capacity {
        &self.0
    }
    fn allocate(&self, _: usize) -> Result<Address, Fault> {
        Ok(0)
    }
    fn free(&self, _: Address) {}
    fn clear(&self, _: Address, _: usize) -> Result<(), Fault> {
        Ok(())
    }
    fn upload(&self, _: Address, _: &[u8]) -> Result<(), Fault> {
        Ok(())
    }
    fn download(&self, _: &mut [u8], _: Address) -> Result<(), Fault> {
        Ok(())
    }
    fn copy(&self, _: Address, _: Address, _: usize) -> Result<(), Fault> {
        Ok(())
    }
    fn load(&self, source: &str) -> Result<Arc<dyn Module>, Fault> {
        assert!(Compiler::find(90, 90, [99, 0])?.compile(source)?.starts_with(b"\x7fELF"));
        self.1.fetch_add(1, Ordering::Relaxed);
        Ok(Arc::new(Compiling(self.0.clone(), self.1.clone())))
    }
    fn is_idle(&self) -> Result<bool, Fault> {
        Ok(true)
    }
    fn raise(&self, _: Address) -> Result<(), Fault> {
        Ok(())
    }
}

impl Module for Compiling {
    fn launch(&self, _: &str, _: saltus_engine::cuda::Grid, _: &[u64]) -> Result<(), Fault> {
        Ok(())
    }
}

#[test]
#[ignore = "needs NVRTC, which scripts/test installs"]
fn nvrtc_compiles_each_kind_of_kernel_once() {
    let (capacity, compiled) =
        (Capacity { warps: 16, ..saltus_emulator::card().capacity().clone() }, Arc::new(AtomicUsize::new(0)));
    let card = Card::new(Compiling(capacity, compiled.clone()));
    [Model::load(example("ball")).unwrap(), Model::parse(NEURAL_BALL).unwrap()].into_par_iter().for_each(|model| {
        let (model, options) =
            (model.on(Some(card.clone())), SimulateOptions { method: Some(Method::Bosh3), ..runs(1, 1.0) });
        for _ in 0..2 {
            model.gradient(&options, |_, _| Variation { samples: vec![1.0], ..Default::default() }).unwrap();
        }
        model.simulate(&SimulateOptions { gradient: true, ..options }, &quiet).unwrap();
    });
    assert_eq!(compiled.load(Ordering::Relaxed), 6);
    let (data, options) = swings();
    saltus::fit(data, &FitOptions { card: Some(card), dtype: None, ..options }, &quiet).unwrap();
}

#[test]
fn without_a_card_the_device_is_refused() {
    let ran =
        Bench::new().command("simulate pendulum.toml --until 1 --device cuda").env("CUDA_VISIBLE_DEVICES", "").output();
    let ran = ran.unwrap();
    assert!(ran.status.code() == Some(2) && String::from_utf8_lossy(&ran.stderr).contains("no CUDA"));
}
