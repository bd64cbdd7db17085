//! A model, and what it computes.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use saltus::command::arguments;
use saltus::{Error, Prediction, Progress, Runs, SimulateOptions};

use crate::attend::Attendant;
use crate::data::{Data, read};
use crate::{json, parse, refusal};

#[pyclass(frozen, module = "saltus._native")]
pub struct Model(pub saltus::Model);

/// The columns' names; each run's label and number of rows; and all the times and values.
type Table<'py> = (Vec<String>, Vec<(String, usize)>, Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<f64>>);

/// A table, each run's status and events, and the runs' derivatives as JSON.
type Computed<'py> = (Table<'py>, Vec<&'static str>, Vec<Vec<(f64, String)>>, Option<String>);

fn table(py: Python<'_>, runs: Runs) -> Table<'_> {
    let names = runs.columns().iter().map(|column| column.name.clone()).collect();
    let (labels, times) = (
        runs.iter().map(|run| (run.label.to_owned(), run.times.len())).collect(),
        PyArray1::from_slice(py, runs.times()),
    );
    (names, labels, times, runs.into_values().into_pyarray(py))
}

impl Model {
    /// Does some work on data that is read as this model's own was.
    fn with_runs<T: Send>(
        &self,
        py: Python<'_>,
        data: Data<'_>,
        input: &arguments::ModelAndData,
        attendant: Attendant,
        work: impl FnOnce(&Runs, Progress<'_>) -> saltus::Result<T> + Send,
    ) -> PyResult<T> {
        let (sources, reading) = (data.sources()?, self.0.reading(&input.data.options(), false));
        attendant.attend(py, false, |progress| work(&read(sources, reading)?, progress))
    }

    fn simulated<'py>(
        &self,
        py: Python<'py>,
        options: saltus::Result<SimulateOptions>,
        attendant: Attendant,
    ) -> PyResult<Computed<'py>> {
        let options = options.map_err(refusal)?;
        Ok(self.computed(py, attendant.attend(py, options.runs == 1, |progress| self.0.simulate(&options, progress))?))
    }

    fn computed<'py>(&self, py: Python<'py>, Prediction { runs, outcomes }: Prediction) -> Computed<'py> {
        let events =
            outcomes.iter().map(|run| run.events.iter().map(|event| (event.time, self.0.event_label(event))).collect());
        let details = || {
            json(&outcomes.iter().map(|outcome| saltus::command::details(outcome, &runs, &self.0)).collect::<Vec<_>>())
        };
        let details = outcomes.iter().any(|outcome| outcome.derivatives.is_some()).then(details);
        (table(py, runs), outcomes.iter().map(|outcome| outcome.status.name()).collect(), events.collect(), details)
    }
}

#[pymethods]
impl Model {
    #[new]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        saltus::Model::from_bytes(bytes).map(Model).map_err(refusal)
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (self.0.to_bytes(),)
    }

    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        saltus::Model::load(path).map(Model).map_err(refusal)
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(path).map_err(|error| PyOSError::new_err(error.0))
    }

    /// The names of the measured states, of the inputs, and of all the states.
    fn columns(&self) -> [Vec<String>; 3] {
        let (states, inputs) = self.0.measured().split_at(self.0.measured().len() - self.0.input_count());
        [states, inputs, self.0.columns()].map(|columns| columns.iter().map(|column| column.name.clone()).collect())
    }

    fn on_cuda(&self) -> PyResult<Self> {
        self.0.clone().on_cuda().map(Model).map_err(refusal)
    }

    fn export(&self, is_onnx: bool) -> PyResult<Vec<u8>> {
        if is_onnx { self.0.to_onnx() } else { self.0.to_c().map(String::into_bytes) }.map_err(refusal)
    }

    fn step(&self) -> Option<f64> {
        self.0.step()
    }

    /// `leading` has each run's first rows, and `inputs` its inputs at all its times. Python has checked the shapes.
    fn predict_from<'py>(
        &self,
        py: Python<'py>,
        leading: PyReadonlyArray3<'py, f64>,
        times: PyReadonlyArray2<'py, f64>,
        inputs: Option<PyReadonlyArray3<'py, f64>>,
        bands: Option<f64>,
        attendant: Attendant,
    ) -> PyResult<Computed<'py>> {
        let (leading, inputs, times) =
            (leading.as_array(), inputs.as_ref().map(|inputs| inputs.as_array()), times.as_array());
        let (runs, given, _) = leading.dim();
        let prediction = attendant.attend(py, runs == 1, |progress| {
            let times: Vec<&[f64]> = (0..runs)
                .filter_map(|run| times.index_axis_move(numpy::ndarray::Axis(0), run % times.nrows()).to_slice())
                .collect();
            for (name, is_right) in [
                ("starts must be finite numbers", leading.iter().all(|value| value.is_finite())),
                ("inputs must be finite numbers", inputs.iter().flatten().all(|value| value.is_finite())),
                (
                    "times must be finite, and rise",
                    times.iter().all(|own| own.is_sorted_by(|a, b| a < b) && (own[own.len() - 1] - own[0]).is_finite()),
                ),
            ] {
                is_right.then_some(()).ok_or_else(|| Error(name.to_owned()))?;
            }
            let (mut data, mut values) = (Runs::of(self.0.measured().to_vec()), Vec::new());
            for (run, times) in times.iter().enumerate() {
                let rows = if inputs.is_some() { times.len() } else { given };
                values.clear();
                for row in 0..rows {
                    values.extend(leading.slice(numpy::ndarray::s![run, row.min(given - 1), ..]));
                    inputs.iter().for_each(|inputs| values.extend(inputs.slice(numpy::ndarray::s![run, row, ..])));
                }
                data.push_computed(&run.to_string(), &times[..rows], &values);
            }
            self.0.predict_with_bands(&data, &times, Some(given), bands, progress)
        });
        Ok(self.computed(py, prediction?))
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        words: Vec<String>,
        attendant: Attendant,
    ) -> PyResult<Computed<'py>> {
        let arguments: arguments::Predict = parse(words)?;
        let prediction = self.with_runs(py, data, &arguments.input, attendant, |runs, progress| {
            self.0.predict(runs, &arguments.options(), progress)
        });
        Ok(self.computed(py, prediction?))
    }

    fn score(&self, py: Python<'_>, data: Data<'_>, words: Vec<String>, attendant: Attendant) -> PyResult<String> {
        let arguments::Score { input, slack } = parse(words)?;
        self.with_runs(py, data, &input, attendant, |runs, progress| Ok(json(&self.0.score(runs, slack, progress)?)))
    }

    fn invariants<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        words: Vec<String>,
        attendant: Attendant,
    ) -> PyResult<Table<'py>> {
        let arguments::Invariants { input, .. } = parse(words)?;
        Ok(table(py, self.with_runs(py, data, &input, attendant, |runs, _| self.0.invariants(runs))?))
    }

    fn simulate<'py>(&self, py: Python<'py>, words: Vec<String>, attendant: Attendant) -> PyResult<Computed<'py>> {
        self.simulated(py, parse::<arguments::Simulate>(words)?.options(&self.0), attendant)
    }

    fn score_process(
        &self,
        py: Python<'_>,
        data: Data<'_>,
        words: Vec<String>,
        attendant: Attendant,
    ) -> PyResult<String> {
        let (arguments, sources) = (parse::<arguments::ProcessScore>(words)?, data.sources()?);
        attendant.attend(py, false, |_| {
            Ok(json(&self.0.score_process(&arguments.events.read(sources, Some(&self.0))?, arguments.gradient)?))
        })
    }

    fn sample<'py>(&self, py: Python<'py>, words: Vec<String>, attendant: Attendant) -> PyResult<Computed<'py>> {
        self.simulated(py, parse::<arguments::ProcessSample>(words)?.options(&self.0), attendant)
    }

    fn expected_reward(&self, py: Python<'_>, words: Vec<String>, attendant: Attendant) -> PyResult<String> {
        let arguments = parse::<arguments::ProcessSample>(words)?;
        attendant.attend(py, false, |_| {
            Ok(json(&self.0.expected_reward(&arguments.options(&self.0)?, arguments.gradient.unwrap_or_default())?))
        })
    }
}
