//! The saved form of a model: its weights as f64 tensors, and in the metadata its model file and what a fit added.

mod format2;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use saltus_model::{Description, Network};
use serde::{Deserialize, Serialize};

use crate::Model;
use crate::knowledge::Knowledge;

const FORMAT_VERSION: u64 = 3;
/// The one key of the metadata. Several would be written in no fixed order.
const KEY: &str = "saltus";
const CONTRADICTION: &str = "its description contradicts itself";

/// A tensor's name and shape.
type Tensor = (String, Vec<usize>);

#[derive(Deserialize)]
struct Seal {
    format_version: u64,
    checksum: Option<u32>,
}

/// What the metadata has after its seal.
#[derive(Serialize, Deserialize)]
struct Filed {
    model_file: String,
    #[serde(flatten)]
    knowledge: Knowledge,
}

impl Filed {
    fn model(self) -> Result<Model, String> {
        let description = Description::parse(&self.model_file).map_err(damaged)?;
        Ok(Model {
            text: Some(self.model_file.into()),
            ..Model::new(description, None, self.knowledge).map_err(damaged)?
        })
    }
}

fn layers(name: &str, network: &Network) -> Vec<Tensor> {
    let layer = |(layer, shapes): (usize, &[saltus_graph::Shape])| {
        [
            (format!("{name}.{layer}.weight"), vec![shapes[0].rows, shapes[0].cols]),
            (format!("{name}.{layer}.bias"), vec![shapes[1].cols]),
        ]
    };
    network.weight_shapes().chunks(2).enumerate().flat_map(layer).collect()
}

/// In the order of the weights.
fn tensors(file: &Description) -> Vec<Tensor> {
    let networks = file.learned_networks().flat_map(|(network, _)| layers(&network.name, &network.layers));
    [("parameters".to_owned(), vec![file.parameters.len()])].into_iter().chain(networks).collect()
}

fn bytes_of(weights: &[f64]) -> Vec<u8> {
    weights.iter().flat_map(|weight| weight.to_le_bytes()).collect()
}

/// The metadata, from the JSON of its other fields without the opening brace.
fn sealed(fields: &str, weights: &[u8]) -> String {
    let mut checksum = crc32fast::Hasher::new();
    [fields.as_bytes(), weights].into_iter().for_each(|bytes| checksum.update(bytes));
    format!(r#"{{"format_version":{FORMAT_VERSION},"checksum":{},{fields}"#, checksum.finalize())
}

pub fn encode(model: &Model) -> Vec<u8> {
    let model_file = model.text.as_deref().map_or_else(|| model.description.to_string(), String::from);
    let filed =
        serde_json::to_string(&Filed { model_file, knowledge: model.knowledge.clone() }).expect("it is plain data");
    let bytes = bytes_of(&model.weights);
    let mut rest = &bytes[..];
    let view = |(name, shape): Tensor| {
        let data = rest.split_off(..8 * shape.iter().product::<usize>()).expect("the weights fit the description");
        (name, TensorView::new(Dtype::F64, shape, data).expect("the data fits its shape"))
    };
    let metadata = [(KEY.to_owned(), sealed(&filed[1..], &bytes))].into();
    safetensors::serialize(tensors(&model.file.spelt).into_iter().map(view), Some(metadata))
        .expect("the tensors are consistent")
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
    let metadata = header.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
    let metadata = metadata.ok_or("holds tensors, but no Saltus model; pass what `saltus fit` wrote")?;
    let model = match serde_json::from_str(metadata).map_err(damaged)? {
        Seal { format_version: 2, checksum: None } => format2::decode(bytes, metadata)?,
        Seal { format_version: FORMAT_VERSION, .. } | Seal { format_version: 0..FORMAT_VERSION, checksum: Some(_) } => {
            let mut model = serde_json::from_str::<Filed>(metadata).map_err(damaged)?.model()?;
            model.weights = read_weights(bytes, tensors(&model.file.spelt))?;
            let fields = metadata.splitn(3, ',').last().unwrap_or_default();
            if sealed(fields, &bytes_of(&model.weights)) != *metadata {
                return Err(damaged("its checksum is wrong"));
            }
            model
        }
        Seal { format_version: version, .. } => {
            let advice = if version > FORMAT_VERSION { "upgrade Saltus" } else { "fit it again" };
            return Err(format!(
                "has format version {version}, and this Saltus reads 2 and {FORMAT_VERSION}; {advice}"
            ));
        }
    };
    if model.is_consistent() { Ok(model) } else { Err(damaged(CONTRADICTION)) }
}

fn read_weights(bytes: &[u8], tensors: Vec<Tensor>) -> Result<Vec<f64>, String> {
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
