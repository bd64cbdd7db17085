//! The part of ONNX's schema that a model needs, under its fields' numbers.

use prost::Message;

pub const DOUBLE: i32 = 11;
pub const INT64: i32 = 7;
/// The kind of an attribute that is one integer.
pub const INTEGER: i32 = 2;
pub const INTEGERS: i32 = 7;

/// Each field is `tag kind name: type`.
macro_rules! messages {
    ($($name:ident { $($tag:literal ($($kind:tt)*) $field:ident: $type:ty,)* })*) => {
        $(#[derive(Clone, PartialEq, Message)]
        pub struct $name {
            $(#[prost($($kind)*, tag = $tag)] pub $field: $type,)*
        })*
    };
}

messages! {
    Model {
        "1" (int64) ir_version: i64,
        "2" (string) producer: String,
        "7" (message, optional) graph: Option<Graph>,
        "8" (message, repeated) operator_sets: Vec<OperatorSet>,
        "14" (message, repeated) metadata: Vec<Entry>,
    }
    OperatorSet { "2" (int64) version: i64, }
    Entry { "1" (string) key: String, "2" (string) value: String, }
    Graph {
        "1" (message, repeated) nodes: Vec<Node>,
        "2" (string) name: String,
        "5" (message, repeated) constants: Vec<Tensor>,
        "11" (message, repeated) inputs: Vec<Value>,
        "12" (message, repeated) outputs: Vec<Value>,
    }
    Node {
        "1" (string, repeated) inputs: Vec<String>,
        "2" (string, repeated) outputs: Vec<String>,
        "4" (string) operator: String,
        "5" (message, repeated) attributes: Vec<Attribute>,
    }
    Attribute {
        "1" (string) name: String,
        "3" (int64, optional) integer: Option<i64>,
        "8" (int64, repeated) integers: Vec<i64>,
        "20" (int32) kind: i32,
    }
    Tensor {
        "1" (int64, repeated) shape: Vec<i64>,
        "2" (int32) element: i32,
        "7" (int64, repeated) integers: Vec<i64>,
        "8" (string) name: String,
        "10" (double, repeated) doubles: Vec<f64>,
    }
    Value { "1" (string) name: String, "2" (message, optional) kind: Option<Type>, }
    Type { "1" (message, optional) tensor: Option<TensorType>, }
    TensorType { "1" (int32) element: i32, "2" (message, optional) shape: Option<Dimensions>, }
    Dimensions { "1" (message, repeated) all: Vec<Dimension>, }
    Dimension { "1" (int64, optional) length: Option<i64>, "2" (string, optional) symbol: Option<String>, }
}
