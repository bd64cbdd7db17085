//! The saved form of a model: its weights as f64 tensors, and its description as JSON in the metadata.

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use saltus_data::{Column, Origin};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::model::{Kind, Learned};
use crate::{Model, model_file};

const FORMAT_VERSION: u64 = 2;
/// The one key of the metadata. Several would be written in no fixed order.
const KEY: &str = "saltus";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format_version: u64,
    #[serde(flatten)]
    description: T,
}

/// A model file, with what a fit added to it. Its weights are one tensor.
#[derive(Serialize, Deserialize)]
struct Filed {
    model_file: String,
    measured: Vec<Column>,
    origin: Option<Origin>,
    span: Option<[f64; 2]>,
    step: Option<f64>,
    policy: Option<model_file::Policy>,
}

#[derive(Deserialize)]
struct Peek {
    model_file: Option<IgnoredAny>,
}

const FILE_TENSOR: &str = "weights";

fn describe(description: impl Serialize) -> String {
    serde_json::to_string(&Versioned { format_version: FORMAT_VERSION, description })
        .expect("a description is plain data")
}

/// The name and shape of each tensor, in the order of the weights.
fn tensors(learned: &Learned) -> Vec<(String, Vec<usize>)> {
    let mut tensors = Vec::new();
    let laws = (1..).map(|number| format!("law{number}"));
    for (name, network) in
        learned.design.network.iter().map(|_| "flow".to_owned()).chain(laws).zip(learned.design.networks())
    {
        for (layer, shapes) in network.weight_shapes().chunks(2).enumerate() {
            tensors.push((format!("{name}.{layer}.weight"), vec![shapes[0].rows, shapes[0].cols]));
            tensors.push((format!("{name}.{layer}.bias"), vec![shapes[1].cols]));
        }
    }
    tensors
}

pub fn encode(model: &Model) -> Vec<u8> {
    let (description, tensors) = match &model.kind {
        Kind::Learned(learned) => (describe(learned), tensors(learned)),
        Kind::Written(file) => {
            let filed = Filed {
                model_file: file.text.clone(),
                measured: file.measured.clone(),
                origin: file.origin.clone(),
                span: file.span,
                step: file.step,
                policy: file.steering.as_ref().map(|steering| steering.policy.clone()),
            };
            (describe(filed), vec![(FILE_TENSOR.to_owned(), vec![model.weights.len()])])
        }
    };
    let bytes: Vec<u8> = model.weights.iter().flat_map(|weight| weight.to_le_bytes()).collect();
    let mut rest = &bytes[..];
    let view = |(name, shape): (String, Vec<usize>)| {
        let data = rest.split_off(..8 * shape.iter().product::<usize>()).expect("the weights fit the design");
        (name, TensorView::new(Dtype::F64, shape, data).expect("the data fits its shape"))
    };
    let metadata = [(KEY.to_owned(), description)].into();
    safetensors::serialize(tensors.into_iter().map(view), Some(metadata)).expect("the tensors are consistent")
}

/// Whether the bytes begin as a safetensors file does: a length that no text could spell, and then JSON.
pub fn is_saved_model(bytes: &[u8]) -> bool {
    bytes.get(4..9) == Some(b"\0\0\0\0{")
}

fn damaged(fault: impl std::fmt::Display) -> String {
    format!("the model is cut short or damaged ({fault}); copy it again, or fit again")
}

pub fn decode(bytes: &[u8]) -> Result<Model, String> {
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
    let description = header.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
    let description = description.ok_or("holds tensors, but no Saltus model; pass what `saltus fit` wrote")?;
    let Versioned::<Peek> { format_version: version, description: peek } =
        serde_json::from_str(description).map_err(damaged)?;
    if version != FORMAT_VERSION {
        let advice = if version > FORMAT_VERSION { "upgrade Saltus" } else { "fit it again" };
        return Err(format!("has format version {version}, and this Saltus reads {FORMAT_VERSION}; {advice}"));
    }
    if peek.model_file.is_some() {
        let filed: Filed = serde_json::from_str(description).map_err(damaged)?;
        let mut model = model_file::parse(&filed.model_file, filed.policy.as_ref()).map_err(damaged)?;
        model.name_as(&filed.measured);
        if let Kind::Written(file) = &mut model.kind {
            if filed.measured != file.measured {
                file.observe_states(&model.columns, &filed.measured).map_err(damaged)?;
            }
            (file.origin, file.span, file.step) = (filed.origin, filed.span, filed.step.filter(|&step| step > 0.0));
        }
        return Ok(Model {
            weights: weights(bytes, vec![(FILE_TENSOR.to_owned(), vec![model.weights.len()])])?,
            ..model
        });
    }
    let learned: Learned = serde_json::from_str(description).map_err(damaged)?;
    check(&learned).map_err(damaged)?;
    let weights = weights(bytes, tensors(&learned))?;
    Model::of(learned, weights).map_err(damaged)
}

fn weights(bytes: &[u8], tensors: Vec<(String, Vec<usize>)>) -> Result<Vec<f64>, String> {
    let (file, mut weights) = (SafeTensors::deserialize(bytes).map_err(damaged)?, Vec::new());
    for (name, shape) in tensors {
        let tensor = file.tensor(&name).ok().filter(|tensor| tensor.dtype() == Dtype::F64 && tensor.shape() == shape);
        let tensor = tensor.ok_or_else(|| damaged(format!("`{name}` is missing or has the wrong shape")))?;
        weights.extend(tensor.data().as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)));
    }
    if !weights.iter().all(|weight| weight.is_finite()) {
        return Err(damaged("a weight is not a finite number"));
    }
    Ok(weights)
}

fn check(learned: &Learned) -> Result<(), String> {
    let Learned { measured, completion, deviation, design, solving, .. } = learned;
    design.check()?;
    let (states, own) = (design.symbols.len(), deviation.len());
    let (inferred, smoother_fits) = completion.smoother.as_ref().map_or((0, true), |smoother| {
        let pairs_fit = smoother.pairs.iter().all(|pair| pair.position < own && pair.velocity < states);
        (smoother.pairs.len(), pairs_fit && (2..10_000).contains(&smoother.window))
    });
    let kept = design.laws.iter().filter(|law| law.is_kept).map(|law| law.form.count()).sum();
    let is_consistent = own > 0
        && design.inputs == completion.inputs.len()
        && own + design.inputs == measured.len()
        && own + inferred + 2 * design.inputs == states
        && learned.emphasis.len() == states
        && design.still.iter().chain(design.angles.iter().map(|angle| &angle.state)).all(|&column| column < own)
        && [0, kept].contains(&learned.constraints.len())
        && smoother_fits;
    let has_steps = solving.step > 0.0
        && learned.origin.dt.is_none_or(|dt| dt > 0.0)
        && solving.scheme.is_none_or(|scheme| (1..1000).contains(&scheme.substeps));
    if is_consistent && has_steps { Ok(()) } else { Err("its description contradicts itself".to_owned()) }
}
