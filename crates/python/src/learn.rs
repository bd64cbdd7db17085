//! The functions that learn a model.

use std::path::PathBuf;

use pyo3::prelude::*;
use saltus::Study;
use saltus::command::arguments;

use crate::attend::Attendant;
use crate::data::{Data, read};
use crate::model::Model;
use crate::{json, parse, refusal};

/// The files of a result's folder, besides its model and summary. Those of a fit are made only if they are asked for.
#[pyclass(frozen, module = "saltus._native")]
pub struct Pages {
    made: Vec<(String, String)>,
    /// With the call that made it.
    fit: Option<(saltus::Fit, String)>,
}

#[pymethods]
impl Pages {
    fn all(&self, py: Python<'_>) -> Vec<(String, String)> {
        py.detach(|| {
            self.fit
                .as_ref()
                .map_or_else(|| self.made.clone(), |(fit, call)| Study::of_fit(fit.clone(), call).into_texts())
        })
    }
}

/// The model, its summary as JSON, its findings, its doubts and its pages.
type Learned = (Model, String, Vec<(String, String)>, Vec<String>, Pages);

fn parts(Study { model, summary, findings, doubts, pages, .. }: Study) -> Learned {
    (Model(model), json(&summary), findings, doubts, Pages { made: pages, fit: None })
}

#[pyfunction]
pub fn fit(
    py: Python<'_>,
    data: Data<'_>,
    model: Option<&Model>,
    words: Vec<String>,
    is_on_card: bool,
    call: &str,
    attendant: Attendant,
) -> PyResult<Learned> {
    let card = is_on_card.then(saltus::cuda).transpose().map_err(refusal)?;
    let (arguments, sources) = (parse::<arguments::Fit>(words)?, data.sources()?);
    attendant.attend(py, false, |progress| {
        let reading = arguments.data.options();
        let data = read(sources, model.map_or(reading.clone(), |model| model.0.reading(&reading, true)))?;
        let notes = data.notes().to_vec();
        let fit = arguments.run(data, model.map(|model| &model.0), None, card, progress)?;
        let (model, summary, findings, doubts, _) = parts(Study::outline_of(&fit));
        Ok((
            model,
            summary,
            findings,
            [notes, doubts].concat(),
            Pages { made: Vec::new(), fit: Some((fit, call.to_owned())) },
        ))
    })
}

#[pyfunction]
pub fn fit_process(
    py: Python<'_>,
    data: Data<'_>,
    model: Option<&Model>,
    words: Vec<String>,
    call: &str,
    attendant: Attendant,
) -> PyResult<Learned> {
    let (arguments, sources) = (parse::<arguments::ProcessFit>(words)?, data.sources()?);
    let study = attendant.attend(py, false, |progress| {
        let options = arguments.options(model.map(|model| model.0.clone()));
        let data = arguments.events.read(sources, options.model.as_ref())?;
        let study = Study::of_process(saltus::fit_process(&data, &options, progress)?, &data, call)?;
        Ok(Study { doubts: data.notes, ..study })
    });
    study.map(parts)
}

#[pyfunction]
pub fn control(
    py: Python<'_>,
    model: &Model,
    words: Vec<String>,
    call: &str,
    attendant: Attendant,
) -> PyResult<Learned> {
    let options = parse::<arguments::Control>(words)?.options();
    attendant
        .attend(py, false, |progress| Study::of_control(saltus::control(&model.0, &options, progress)?, call))
        .map(parts)
}

#[pyfunction]
pub fn save(model: &Model, summary: &str, pages: Vec<(String, String)>, folder: PathBuf) -> PyResult<()> {
    let summary = serde_json::from_str(summary).map_err(refusal)?;
    let study =
        Study { model: model.0.clone(), summary, findings: Vec::new(), doubts: Vec::new(), pages, fitted: None };
    study.save(folder).map_err(|error| pyo3::exceptions::PyOSError::new_err(error.0))
}
