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
fn model(events: usize) -> Model {
    let text = format!(
        "state = {{ a = 0, b = 0, target = 0 }}
        networks.drift = {{ inputs = 2, hidden = [16], outputs = 3 }}
        networks.jump = {{ inputs = 2, hidden = [16], outputs = 2, seed = 1 }}
        definitions.own = 'log(1 + exp(drift(a, b)[2]))'
        flow = {{ a = 'drift(a, b)[0] - a', b = 'drift(a, b)[1] - b', target = '-target' }}
        reward.rate = 'own - (0.5 + target)'
        [[events]]
        rate = 'own'
        stop = {events}
        reward = 'log(0.5 + target) - log(own)'
        set = {{ a = 'a + jump(a, b)[0]', b = 'b + jump(a, b)[1]', target = 'target + 0.8' }}"
    );
    Model::parse(&text).expect("the model file is right")
}

fn expectation(model: &Model, runs: usize, estimator: Estimator) -> Expectation {
    let options =
        SimulateOptions { runs, method: Some(saltus::Method::Tsit5), rtol: Some(1e-5), ..SimulateOptions::until(1e4) };
    model.expectation(&options, estimator).expect("the model has a reward")
}

/// The variance of one run's gradient, summed over the weights.
fn variance(expectation: &mut Expectation, weights: &[f64]) -> f64 {
    let gradients: Vec<Vec<f64>> = (0..BATCHES)
        .map(|seed| expectation.sample(weights, seed, true).expect("the starts are fixed").gradient)
        .collect();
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
    let (mut weights, mut optimizer) =
        (model.weights().to_vec(), Optimizer::Adam.start::<f64>(&model.system().weight_shapes()));
    let (mut curve, mut seconds) = (Vec::new(), 0.0);
    for step in 0..=STEPS {
        if step % 10 == 0 {
            curve.push((step, -judge.sample(&weights, u64::MAX, false).expect("the starts are fixed").mean()));
        }
        let began = std::time::Instant::now();
        let downhill: Vec<f64> = own
            .sample(&weights, step as u64, true)
            .expect("the starts are fixed")
            .gradient
            .iter()
            .map(|slope| -slope)
            .collect();
        if downhill.iter().all(|slope| slope.is_finite()) {
            optimizer.update(&mut weights, &downhill, RATE * (1.0 - step as f64 / STEPS as f64));
        }
        seconds += began.elapsed().as_secs_f64();
    }
    let variances = |estimator| {
        [model.weights(), &weights].map(|weights| variance(&mut expectation(&model, RUNS, estimator), weights))
    };
    json!({
        "events": events, "estimator": estimator, "curve": curve, "seconds": seconds,
        "variance": { "pathwise": variances(Estimator::Pathwise), "reinforce": variances(Estimator::Reinforce) },
    })
}
