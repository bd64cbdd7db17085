//! Models that run without Saltus.

mod c;
mod messages;
mod onnx;
