//! Opens models of format 2. A model file had the fields that it has now, and a found model described its design.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Filed, damaged, read_weights};
use crate::Model;
use crate::found::Found;

#[derive(Deserialize)]
struct Peek {
    model_file: Option<IgnoredAny>,
}

pub fn decode(bytes: &[u8], description: &str) -> Result<Model, String> {
    if serde_json::from_str::<Peek>(description).map_err(damaged)?.model_file.is_some() {
        let mut model = serde_json::from_str::<Filed>(description).map_err(damaged)?.model()?;
        model.weights = read_weights(bytes, vec![("weights".to_owned(), vec![model.weights.len()])])?;
        return Ok(model);
    }
    let found: Found = serde_json::from_str(description).map_err(damaged)?;
    let (design, scheme) = (&found.design, found.solving.scheme);
    design.check().map_err(damaged)?;
    if design.inputs != found.completion.inputs.len() || scheme.is_some_and(|own| !(1..1000).contains(&own.substeps)) {
        return Err(damaged(super::CONTRADICTION));
    }
    let names = design.network.iter().map(|_| "flow".to_owned()).chain((1..).map(|number| format!("law{number}")));
    let tensors = names.zip(design.networks()).flat_map(|(name, network)| super::layers(&name, &network)).collect();
    found.model(read_weights(bytes, tensors)?).map_err(damaged)
}
