//! The Hawkes process (Hawkes, 1971) with one exponential decay. Its likelihood takes one pass over the events.

use saltus_data::Events;

use super::{Estimate, Rates, climb, standard_errors};

/// The decay is first searched for on this many events.
const SEARCHED: usize = 20_000;
const DECAYS: [f64; 6] = [0.01, 0.1, 1.0, 10.0, 100.0, 1000.0];

/// Mark k has the intensity μₖ + Σ αⱼₖ exp(−β (t − tᵢ)), over earlier events at tᵢ with marks j.
pub struct Hawkes {
    pub beta: Estimate,
    pub mu: Vec<Estimate>,
    /// A row for each mark that excites.
    pub alpha: Vec<Estimate>,
    pub log_likelihood: f64,
}

/// The log-likelihood and its gradient in the logarithms of β, the μ and the α, with `unit` as the unit of time.
fn likelihood(data: &Events, unit: f64, logarithms: &[f64]) -> (f64, Vec<f64>) {
    let marks = data.marks.len().max(1);
    let values: Vec<f64> = logarithms.iter().map(|x| x.exp()).collect();
    let (beta, (mu, alpha)) = (values[0], values[1..].split_at(marks));
    let (mut total, mut slopes) = (0.0, vec![0.0; values.len()]);
    for run in &data.runs {
        // For each mark, the sum of its decayed events, that sum's slope in β, and its count.
        let (mut traces, mut now) = (vec![[0.0; 3]; marks], run.window[0]);
        let mut decay_until = |time: f64, traces: &mut [[f64; 3]]| {
            let gap = (time - std::mem::replace(&mut now, time)) / unit;
            let left = (-beta * gap).exp();
            traces.iter_mut().for_each(|[sum, slope, _]| (*sum, *slope) = (*sum * left, (*slope - gap * *sum) * left));
        };
        for (index, &(time, k)) in run.events.iter().enumerate() {
            decay_until(time, &mut traces);
            if index >= run.unscored {
                let intensity = mu[k] + (0..marks).map(|j| alpha[j * marks + k] * traces[j][0]).sum::<f64>();
                let share = intensity.recip();
                total += intensity.ln();
                slopes[1 + k] += share;
                for (j, [sum, slope, _]) in traces.iter().enumerate() {
                    slopes[0] += alpha[j * marks + k] * slope * share;
                    slopes[1 + marks + j * marks + k] += sum * share;
                }
            }
            traces[k] = [traces[k][0] + 1.0, traces[k][1], traces[k][2] + 1.0];
        }
        decay_until(run.window[1], &mut traces);
        for k in 0..marks {
            total -= mu[k] * run.duration() / unit;
            slopes[1 + k] -= run.duration() / unit;
            for (j, [sum, slope, count]) in traces.iter().enumerate() {
                let integral = (count - sum) / beta;
                total -= alpha[j * marks + k] * integral;
                slopes[0] += alpha[j * marks + k] * (integral + slope) / beta;
                slopes[1 + marks + j * marks + k] -= integral;
            }
        }
    }
    // Far out, the integral above is all rounding.
    let total = if beta < 1e-9 { f64::NAN } else { total };
    (total, slopes.iter().zip(&values).map(|(slope, value)| slope * value).collect())
}

impl Hawkes {
    pub fn fit(data: &Events) -> Self {
        let (unit, few) = (data.duration() / data.count() as f64, data.leading(SEARCHED));
        let shares: Vec<f64> = Rates::fit(data).rates.iter().map(|rate| rate.0 * unit).collect();
        let ascend = |data: &Events, start: Vec<f64>, mut steps: std::ops::Range<usize>| {
            climb(start, data.count(), |x| likelihood(data, unit, x), || steps.next().is_some())
        };
        let from = |beta: f64| {
            let half = || shares.iter().map(|share| 0.5 * share);
            let alpha = shares.iter().flat_map(|_| half().map(|share| share * beta));
            let found = ascend(&few, [beta].into_iter().chain(half()).chain(alpha).map(f64::ln).collect(), 0..25);
            (likelihood(&few, unit, &found).0, found)
        };
        let best = DECAYS.map(from).into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are decays").1;
        let best = ascend(data, best, 0..300);
        let errors = standard_errors(&best, |x| likelihood(data, unit, x).1);
        let estimate = |(x, error): (&f64, Option<f64>)| (x.exp() / unit, error.map(|error| error * x.exp() / unit));
        let mut mu: Vec<Estimate> = best.iter().zip(errors).map(estimate).collect();
        let log_likelihood = likelihood(data, unit, &best).0 - data.count() as f64 * unit.ln();
        Hawkes { alpha: mu.split_off(1 + shares.len()), beta: mu.remove(0), mu, log_likelihood }
    }

    /// The mean number of events that one event sets off directly, in the long run. From one on, the process explodes.
    pub fn branching(&self) -> f64 {
        let marks = self.mu.len();
        let offspring = faer::Mat::from_fn(marks, marks, |j, k| self.alpha[j * marks + k].0 / self.beta.0);
        offspring.eigenvalues().map_or(f64::NAN, |values| values.iter().map(|value| value.norm()).fold(0.0, f64::max))
    }
}
