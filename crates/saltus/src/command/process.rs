//! The `process` commands.

use saltus_data::Source;
use serde_json::json;

use super::arguments::{Common, EventFiles, Process, ProcessSample, sources_of};
use super::progress::showing;
use super::{Ending, folder, output, report};
use crate::{Events, Model, Result, Study, findings};

pub fn run(command: &Process, common: &Common, line: &str) -> Result<Ending> {
    match command {
        Process::Fit(arguments) => {
            let folder = folder::choose(arguments.out.as_deref(), &arguments.events.paths[0], "fit", common)?;
            let options = arguments.options(arguments.model.as_ref().map(Model::load).transpose()?);
            let data = read(&arguments.events, options.model.as_ref())?;
            folder::fill(&folder, common, |progress| {
                Study::of_process(crate::fit_process(&data, &options, progress)?, &data, line)
            })
        }
        Process::Score(arguments) => {
            let model = Model::load(&arguments.model)?;
            let score = model.score_process(&read(&arguments.events, Some(&model))?, arguments.gradient)?;
            if common.json || arguments.gradient {
                output::print_json(&score)?;
            } else {
                let lines = [
                    ("events", findings::events(score.events, score.ties)),
                    ("likelihood", format!("{:.6}, as a logarithm", score.log_likelihood)),
                    ("rescaling", findings::rescaling(&score.rescaling)),
                ];
                output::print(findings::as_text(&lines.map(|(label, text)| (label.to_owned(), text)).to_vec()))?;
            }
            Ok(Ending::Done)
        }
        Process::Sample(arguments) => sample(arguments, common),
    }
}

fn read(files: &EventFiles, model: Option<&Model>) -> Result<Events> {
    files.read(Source::files(&files.paths), model).inspect(|events| events.notes.iter().for_each(output::tell))
}

fn sample(arguments: &ProcessSample, common: &Common) -> Result<Ending> {
    let (target, sources) = (arguments.out.as_deref(), sources_of(&arguments.model));
    output::check_targets(&[target], &sources, common)?;
    let model = Model::load(&arguments.model)?;
    let options = arguments.options(&model)?;
    if let Some(estimator) = arguments.gradient {
        let expected = model.expected_reward(&options, estimator)?;
        output::print_json(&expected)?;
        return Ok(if expected.reward.is_nan() { Ending::NumericalFailure } else { Ending::Done });
    }
    let samples = showing("sampling", |progress| model.simulate(&options, progress))?;
    if target.is_some() || !common.json {
        report::write_events(&model, &samples, target)?;
    }
    if common.json {
        let run = |(run, outcome): (usize, &crate::Outcome)| {
            let events =
                outcome.events.iter().map(|event| json!({ "name": model.event_label(event), "t": event.time }));
            json!({ "run": run.to_string(), "status": outcome.status, "t": outcome.time, "events": events.collect::<Vec<_>>() })
        };
        output::print_json(&json!({ "runs": samples.outcomes.iter().enumerate().map(run).collect::<Vec<_>>() }))?;
    }
    Ok(report::ending(&model, &samples))
}
