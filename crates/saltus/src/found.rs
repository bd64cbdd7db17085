//! A model from a design that a fit has found.

use saltus_data::{Column, Origin};
use saltus_learn::{Design, Solving};
use serde::Deserialize;

use crate::Model;
use crate::completion::Completion;
use crate::constraints::Constraint;
use crate::knowledge::{Knowledge, Starting};

/// Saved models of format 2 describe themselves with these fields.
#[derive(Clone, Deserialize)]
pub struct Found {
    /// The data's columns: the states, and then the inputs.
    pub measured: Vec<Column>,
    pub origin: Origin,
    pub completion: Completion,
    /// As [`Starting`] has them.
    pub deviation: Vec<f64>,
    pub emphasis: Vec<f64>,
    pub constraints: Vec<Option<Constraint>>,
    pub design: Design,
    pub solving: Solving,
}

impl Found {
    pub fn model(self, weights: Vec<f64>) -> Result<Model, String> {
        let Found { measured, origin, completion, deviation, emphasis, constraints, design, solving } = self;
        let mut description = design.describe(0)?;
        description.inputs.iter_mut().zip(completion.inputs).for_each(|(input, between)| input.between = between);
        (description.stepping, description.projection) = (Some(solving.stepping()), Some(solving.projection));
        let starting =
            Some(Starting { smoother: completion.smoother, deviation, emphasis, still: design.still, constraints });
        let knowledge =
            Knowledge { measured, origin: Some(origin), step: Some(solving.step), starting, ..Default::default() };
        Model::new(description, Some(weights), knowledge)
    }
}
