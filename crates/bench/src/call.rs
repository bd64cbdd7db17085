//! Times the call of the Rust interface that a command line stands for, with its inputs already read.

use std::time::Instant;

use clap::Parser;
use saltus::command::arguments::{Arguments, Command, ModelAndData, Process};
use saltus::{Model, Result, Runs, quiet};
use saltus_data::Source;

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let began = Instant::now();
    work().map(|_| began.elapsed().as_secs_f64())
}

fn opened(input: &ModelAndData) -> Result<(Model, Runs)> {
    let model = Model::load(&input.model)?;
    model.read(&input.data.paths, &input.data.options()).map(|data| (model, data))
}

pub fn seconds(words: &[String]) -> Result<f64> {
    match Arguments::parse_from(["saltus"].into_iter().chain(words.iter().map(String::as_str))).command {
        Command::Fit(fit) => {
            let (data, options) = (saltus::read(&fit.data.paths, &fit.data.options())?, fit.options());
            match fit.model.map(Model::load).transpose()? {
                Some(model) => timed(|| saltus::fit_model(&model, &data, &options, &quiet)),
                None => timed(|| saltus::fit(data, &options, &quiet)),
            }
        }
        Command::Predict(predict) => {
            let (model, data) = opened(&predict.input)?;
            timed(|| model.predict(&data, &predict.options(), &quiet))
        }
        Command::Score(score) => {
            let (model, data) = opened(&score.input)?;
            timed(|| model.score(&data, score.slack, &quiet))
        }
        Command::Invariants(invariants) => {
            let (model, data) = opened(&invariants.input)?;
            timed(|| model.invariants(&data))
        }
        Command::Simulate(simulate) => {
            let model = Model::load(&simulate.model)?;
            timed(|| model.simulate(&simulate.options(&model)?, &quiet))
        }
        Command::Export(export) => match (Model::load(&export.model)?, export.format.as_deref()) {
            (model, Some("onnx")) => timed(|| model.to_onnx()),
            (model, _) => timed(|| model.to_c()),
        },
        Command::Control(control) => {
            let model = Model::load(&control.model)?;
            timed(|| saltus::control(&model, &control.options(), &quiet))
        }
        Command::Process(Process::Fit(fit)) => {
            let data = fit.events.read(Source::files(&fit.events.paths), None)?;
            timed(|| saltus::fit_process(&data, &fit.options(None), &quiet))
        }
        Command::Process(Process::Score(score)) => {
            let model = Model::load(&score.model)?;
            let data = score.events.read(Source::files(&score.events.paths), Some(&model))?;
            timed(|| model.score_process(&data, score.gradient))
        }
        Command::Process(Process::Sample(sample)) => {
            let model = Model::load(&sample.model)?;
            timed(|| model.simulate(&sample.options(&model)?, &quiet))
        }
        _ => Err("the Rust interface has no such call".to_owned().into()),
    }
}
