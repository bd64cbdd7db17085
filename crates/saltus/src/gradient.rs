//! Derivatives of a model file's solutions.

use saltus_data::Runs;
use saltus_solve::{Gradient, Solution, Variation};

use crate::simulate::Plan;
use crate::{Model, Prediction, Result, SimulateOptions};

/// The derivatives of one run. Those of a run that an event stopped include its moving end.
#[derive(Clone, Debug)]
pub struct Derivatives {
    /// In each parameter, by name, through the start values too.
    pub parameters: Vec<(String, Variation)>,
    /// In the start's time, named `t`, and in each start value.
    pub start: Vec<(String, Variation)>,
}

/// The gradient of an objective that is a sum over runs.
#[derive(Clone, Debug)]
pub struct WeightGradient {
    /// The runs.
    pub solutions: Vec<Solution>,
    /// In [`Model::weights`].
    pub weights: Vec<f64>,
    /// For each run, in its start's time and then in each start value.
    pub starts: Vec<Vec<f64>>,
}

impl Model {
    fn require_own_units(&self) -> Result<()> {
        let is_plain = self.description.state.iter().all(|state| (state.mean, state.scale) == (0.0, 1.0));
        crate::require(
            is_plain,
            "gradients are taken of model files whose states have no `mean` and `scale`; remove those from its model.toml",
        )
    }

    /// Simulates a model file, and gives the gradient of an objective whose `slopes` in each run's solution are given.
    /// Forward mode is used for few weights and reverse mode for many.
    pub fn gradient(
        &self,
        options: &SimulateOptions,
        slopes: impl Fn(usize, &Solution) -> Variation + Sync,
    ) -> Result<WeightGradient> {
        self.require_own_units()?;
        let plan = self.plan(options, true)?;
        let requests = plan.requests();
        let (solutions, mut gradient) = plan.model.solver(&requests, plan.settings)?.gradient(&requests, slopes)?;
        add_through_starts(&plan.starts, &mut gradient);
        Ok(WeightGradient { solutions, weights: gradient.weights, starts: gradient.starts })
    }
}

/// Adds to the weights' gradient what comes through the parameters in the start values.
pub(crate) fn add_through_starts(starts: &[Vec<Vec<f64>>], gradient: &mut Gradient) {
    for (rows, own) in starts.iter().zip(&gradient.starts) {
        for (weight, row) in gradient.weights.iter_mut().zip(&rows[1..]) {
            *weight += row.iter().zip(&own[1..]).filter(|(slope, _)| **slope != 0.0).map(|(a, b)| a * b).sum::<f64>();
        }
    }
}

impl Plan<'_> {
    pub fn differentiate(&self) -> Result<Prediction> {
        let (model, requests) = (&self.model, self.requests());
        model.require_own_units()?;
        let parameters: Vec<String> = model.description.parameters.iter().map(|p| p.name.clone()).collect();
        let states = model.system.state_shape().cols;
        let mut solver = model.solver(&requests, self.settings)?;
        let axes: Vec<Vec<f64>> = (0..1 + states + parameters.len()).map(|axis| solver.axis(axis)).collect();
        let directions = |run: usize| {
            let through_start = self.starts[run][1..].iter().enumerate().map(|(parameter, slopes)| {
                let mut direction = axes[1 + states + parameter].clone();
                direction[1..=states].copy_from_slice(slopes);
                direction
            });
            through_start.chain(axes[..=model.columns().len()].iter().cloned()).collect()
        };
        let mut prediction = Prediction { runs: Runs::of(model.columns().to_vec()), outcomes: Vec::new() };
        for (run, (solution, changes)) in solver.forward(&requests, directions)?.into_iter().enumerate() {
            let (mut changes, own) = (changes.into_iter(), model.columns.iter().map(|column| column.name.clone()));
            let parameters = parameters.iter().cloned().zip(&mut changes).collect();
            let start = ["t".to_owned()].into_iter().chain(own).zip(changes).collect();
            prediction.push(model, &run.to_string(), &self.times, solution, Some(Derivatives { parameters, start }));
        }
        Ok(prediction)
    }
}
