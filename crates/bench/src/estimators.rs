//! The slides' experiment: a neural point process is fitted to a Hawkes process by reverse KL, from its own samples.

use saltus::{Estimator, Expectation, Model, SimulateOptions};
use saltus_learn::Optimizer;
use serde_json::{Value, json};

const STEPS: usize = 300;
const RUNS: usize = 64;
const RATE: f64 = 0.01;
/// Batches from which a gradient's variance is measured, and runs from which the divergence is.
const BATCHES: u64 = 100;
const JUDGED: usize = 4096;

/// The reward is the log-likelihood of the model's first events under the target, less that under the model.
/// The latter's direct gradient is zero on average and only adds noise, so it is that of a twin, whose weights follow
/// the model's and count as constants (Roeder, Wu and Duvenaud, 2017).
fn model(events: usize) -> Model {
    let text = format!(
        "state = {{ a = 0, b = 0, c = 0, d = 0, target = 0 }}
        networks.drift = {{ inputs = 2, hidden = [16], outputs = 3 }}
        networks.jump = {{ inputs = 2, hidden = [16], outputs = 2, seed = 1 }}
        networks.twin_drift = {{ inputs = 2, hidden = [16], outputs = 3 }}
        networks.twin_jump = {{ inputs = 2, hidden = [16], outputs = 2, seed = 1 }}
        definitions.twin = 'log(1 + exp(twin_drift(c, d)[2]))'
        reward.rate = 'twin - (0.5 + target)'
        [flow]
        a = 'drift(a, b)[0] - a'
        b = 'drift(a, b)[1] - b'
        c = 'twin_drift(c, d)[0] - c'
        d = 'twin_drift(c, d)[1] - d'
        target = '-target'
        [[events]]
        rate = 'log(1 + exp(drift(a, b)[2]))'
        stop = {events}
        reward = 'log(0.5 + target) - log(twin)'
        [events.set]
        a = 'a + jump(a, b)[0]'
        b = 'b + jump(a, b)[1]'
        c = 'c + twin_jump(c, d)[0]'
        d = 'd + twin_jump(c, d)[1]'
        target = 'target + 0.8'"
    );
    Model::parse(&text).expect("the model file is right")
}

fn expectation(model: &Model, runs: usize, estimator: Estimator) -> Expectation {
    let options =
        SimulateOptions { runs, method: Some(saltus::Method::Tsit5), rtol: Some(1e-5), ..SimulateOptions::until(1e4) };
    model.expectation(&options, estimator).expect("the model has a reward")
}

/// The divergence and, if wanted, its gradient.
fn sample(expectation: &mut Expectation, weights: &[f64], seed: u64, gradient: bool) -> (f64, Vec<f64>) {
    let sample = expectation.sample(&weights.repeat(2), seed, gradient).expect("the starts are fixed");
    (-sample.mean(), sample.gradient.iter().take(weights.len()).map(|slope| -slope).collect())
}

/// The variance of one run's gradient, summed over the weights.
fn variance(expectation: &mut Expectation, weights: &[f64]) -> f64 {
    let gradients: Vec<Vec<f64>> = (0..BATCHES).map(|seed| sample(expectation, weights, seed, true).1).collect();
    let of_weight = |k: usize| {
        let mean = gradients.iter().map(|gradient| gradient[k]).sum::<f64>() / BATCHES as f64;
        gradients.iter().map(|gradient| (gradient[k] - mean).powi(2)).sum::<f64>() / (BATCHES - 1) as f64
    };
    RUNS as f64 * (0..weights.len()).map(of_weight).sum::<f64>()
}

/// The learning curve under an estimator, and both estimators' variances at the first weights and the last.
pub fn run(events: usize, estimator: Estimator) -> Value {
    let model = model(events);
    let (mut own, mut judge) = (expectation(&model, RUNS, estimator), expectation(&model, JUDGED, estimator));
    let (first, shapes) = (&model.weights()[..model.weights().len() / 2], model.system().weight_shapes());
    let (mut weights, mut optimizer) = (first.to_vec(), Optimizer::Adam.start::<f64>(&shapes[..shapes.len() / 2]));
    let (mut curve, mut seconds) = (Vec::new(), 0.0);
    for step in 0..=STEPS {
        if step % 10 == 0 {
            curve.push((step, sample(&mut judge, &weights, u64::MAX, false).0));
        }
        let began = std::time::Instant::now();
        let gradient = sample(&mut own, &weights, step as u64, true).1;
        if gradient.iter().all(|slope| slope.is_finite()) {
            optimizer.update(&mut weights, &gradient, RATE * (1.0 - step as f64 / STEPS as f64));
        }
        seconds += began.elapsed().as_secs_f64();
    }
    let variances =
        |estimator| [first, &weights].map(|weights| variance(&mut expectation(&model, RUNS, estimator), weights));
    json!({
        "events": events, "estimator": estimator, "curve": curve, "seconds": seconds,
        "variance": { "pathwise": variances(Estimator::Pathwise), "reinforce": variances(Estimator::Reinforce) },
    })
}
