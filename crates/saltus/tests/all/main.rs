//! The tests of the whole product. They are one program, which links once and keeps all cores busy.

mod card;
mod command;
mod common;
mod control;
mod discovery;
mod events;
mod export;
mod grey_box;
mod hybrid_properties;
mod laws;
mod learning;
mod measurements;
mod model_files;
mod one_record;
mod processes;
mod solver_cases;
mod studies;
mod trust;
