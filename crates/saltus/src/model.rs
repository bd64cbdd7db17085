//! A system that is ready to be solved, whether it was learned or written.

use std::io::Read;
use std::path::Path;

use saltus_data::{Column, Expected, Origin, ReadOptions, Runs};
use saltus_engine::cuda::Card;
use saltus_learn::{Design, Scaling, Smoother, Solving};
use saltus_solve::{DeviceSolver, Method, Occurrence, Projection, Settings, Stepping, System};
use serde::{Deserialize, Serialize};

use crate::completion::Completion;
use crate::constraints::Constraint;
use crate::inputs::Between;
use crate::model_file::{self, Written};
use crate::shelf::Shelf;
use crate::{Error, Result, saved};

const MOST_BYTES: u64 = 1 << 29;
pub const DEFAULT_RTOL: f64 = 1e-9;
pub const DEFAULT_MAX_STEPS: usize = 10_000_000;

/// A learned model or a model file.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) columns: Vec<Column>,
    /// Of the state as `scaling` standardises it.
    pub(crate) system: System,
    /// The same with every invariant, and not only those that are kept.
    pub(crate) gauged: System,
    pub(crate) scaling: Scaling,
    pub(crate) weights: Vec<f64>,
    /// The name of each invariant, and its formula if it has one.
    pub(crate) invariants: Vec<(String, Option<String>)>,
    pub(crate) kind: Kind,
    /// What solves its runs, if not the CPU.
    pub(crate) card: Option<Card>,
    /// Solvers, each with its settings and weights.
    pub(crate) compiled: Shelf<(Settings, Vec<f64>, DeviceSolver<f64>)>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Learned(Box<Learned>),
    Written(Box<Written>),
}

/// Everything about a learned model but its weights. This is what a saved model describes itself with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Learned {
    /// The data's columns: the states, and then the inputs.
    pub measured: Vec<Column>,
    pub origin: Origin,
    pub completion: Completion,
    /// The standard deviation of each measured state in training.
    pub deviation: Vec<f64>,
    /// What a miss in each standardised state counts for when a start is estimated.
    pub emphasis: Vec<f64>,
    pub design: Design,
    pub solving: Solving,
    /// For each invariant that is kept, the level that an estimated start is moved to. Empty if starts are measured.
    pub constraints: Vec<Option<Constraint>>,
}

impl Model {
    /// The model's file within a fit's folder.
    pub const FILE_NAME: &str = "model.safetensors";

    /// Opens a fit's folder, a `.safetensors` file or a model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let path = if path.is_dir() { path.join(Self::FILE_NAME) } else { path.to_owned() };
        let at = |fault: String| Error(format!("{}: {fault}", path.display()));
        let mut bytes = Vec::new();
        std::fs::File::open(&path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes)).map_err(
            |error| {
                at(format!("cannot be read: {error}; a model is a fit's folder, a .safetensors file or a .toml file"))
            },
        )?;
        match path.extension().and_then(|extension| extension.to_str()) {
            _ if bytes.len() as u64 > MOST_BYTES => {
                Err(format!("is larger than {} MB, which no model is", MOST_BYTES >> 20))
            }
            Some("csv" | "tsv") => Err("is data, not a model; the model comes before the data".to_owned()),
            Some("safetensors") => saved::decode(&bytes),
            _ if saved::is_saved_model(&bytes) => saved::decode(&bytes),
            _ if bytes.contains(&0) => Err("is not text in UTF-8; save it in that encoding".to_owned()),
            _ => model_file::parse(&String::from_utf8_lossy(&bytes), None),
        }
        .map_err(at)
    }

    /// Reads the text of a model file.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(model_file::parse(text, None)?)
    }

    /// Writes the model as one safetensors file, whole or not at all. It replaces any file of that name.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let bytes = self.to_bytes();
        saltus_data::write_atomically(path, |out| out.write_all(&bytes))
            .map_err(|error| Error(format!("{}: cannot be written: {error}", path.display())))
    }

    /// The model with its predictions and simulations solved on the first CUDA card.
    pub fn on_cuda(self) -> Result<Self> {
        Ok(self.on(Some(crate::cuda()?)))
    }

    /// The same on a given card, or with none on the CPU.
    pub fn on(self, card: Option<Card>) -> Self {
        Model { card, compiled: Shelf::default(), ..self }
    }

    pub(crate) fn require_cpu(&self, work: &str) -> Result<()> {
        crate::require(self.card.is_none(), &format!("{work} does not run on a card; pass --device cpu"))
    }

    /// The bytes that [`save`](Self::save) writes.
    pub fn to_bytes(&self) -> Vec<u8> {
        saved::encode(self)
    }

    /// Opens such bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(saved::decode(bytes)?)
    }

    /// The states: the data's columns, and then any that the model infers.
    pub fn columns(&self) -> &[Column] {
        &self.columns[..self.columns.len() - self.written().map_or(0, |file| file.hidden)]
    }

    /// A model file's parameters in their order, and then each layer's matrix (inputs by outputs) and bias.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The weights, for changing.
    pub fn weights_mut(&mut self) -> &mut [f64] {
        &mut self.weights
    }

    /// The system, for driving the solver directly. This is no public interface.
    #[doc(hidden)]
    pub fn system(&self) -> &saltus_solve::System {
        &self.system
    }

    /// The times that the model was made for: the window of a process's fit, or the horizon of a reward.
    pub fn span(&self) -> Option<[f64; 2]> {
        self.written()?.span
    }

    /// Reads this model's columns from files, timed as its training data was unless `options` say otherwise.
    pub fn read<P: AsRef<Path>>(&self, paths: &[P], options: &ReadOptions) -> Result<Runs> {
        crate::read(paths, &self.reading(options, false))
    }

    /// Reads data for [`fit_model`](crate::fit_model), which may lack some of a model file's states.
    pub fn read_to_fit<P: AsRef<Path>>(&self, paths: &[P], options: &ReadOptions) -> Result<Runs> {
        crate::read(paths, &self.reading(options, true))
    }

    /// The options, with what this model expects of a table.
    #[doc(hidden)]
    pub fn reading(&self, options: &ReadOptions, is_to_fit: bool) -> ReadOptions {
        let states = self.measured().iter().take_while(|column| self.columns.contains(column)).count();
        let optional = if is_to_fit && states == self.columns().len() { states } else { 0 };
        let origin = match &self.kind {
            Kind::Learned(learned) => learned.origin.clone(),
            Kind::Written(file) => file.origin.clone().unwrap_or_default(),
        };
        ReadOptions {
            expected: Some(Expected { columns: self.measured().to_vec(), optional, origin }),
            ..options.clone()
        }
    }

    pub(crate) fn of(learned: Learned, weights: Vec<f64>) -> std::result::Result<Self, String> {
        let design = &learned.design;
        let formulas = design.laws.iter().flat_map(|law| vec![law.form.formula().map(String::from); law.form.count()]);
        let mut columns = learned.completion.columns(&learned.measured);
        columns.truncate(columns.len() - 2 * design.inputs);
        Ok(Model {
            columns,
            system: design.system().map_err(|fault| fault.to_string())?,
            gauged: design.system_with(0, |_| true).map_err(|fault| fault.to_string())?,
            scaling: design.scaling.clone(),
            weights,
            invariants: formulas
                .enumerate()
                .map(|(index, formula)| (format!("invariant{}", index + 1), formula))
                .collect(),
            kind: Kind::Learned(Box::new(learned)),
            card: None,
            compiled: Shelf::default(),
        })
    }

    pub(crate) fn learned(&self) -> Option<&Learned> {
        match &self.kind {
            Kind::Learned(learned) => Some(learned),
            Kind::Written(_) => None,
        }
    }

    pub(crate) fn written(&self) -> Option<&Written> {
        match &self.kind {
            Kind::Learned(_) => None,
            Kind::Written(written) => Some(written),
        }
    }

    /// The names of the model's events.
    pub fn event_names(&self) -> Vec<&str> {
        self.system.events.iter().map(|event| event.name.as_str()).collect()
    }

    /// An event's name, with `=` and its mark if it has one.
    pub fn event_label(&self, event: &Occurrence) -> String {
        let name = &self.system.events[event.event].name;
        let mark = self.written().and_then(|file| file.marks[event.event].as_ref()?.names.get(event.mark));
        mark.map_or(name.clone(), |mark| format!("{name}={mark}"))
    }

    /// Whether an event is the user's, and not a policy's own affair.
    pub(crate) fn is_listed(&self, event: &Occurrence) -> bool {
        let has = |marks: &model_file::Marks| event.mark < marks.names.len().max(1);
        self.written().is_none_or(|file| file.marks[event.event].as_ref().is_some_and(has))
    }

    /// Starts a model file's networks small, so that its known part leads. One that has been fitted goes on as it is.
    pub(crate) fn quieten_networks(&mut self) {
        const START: f64 = 0.1;
        let fresh = self.written().filter(|file| file.origin.is_none());
        for layer in fresh.map(|file| file.last_layers.clone()).unwrap_or_default() {
            self.weights[layer].iter_mut().for_each(|weight| *weight *= START);
        }
    }

    pub(crate) fn is_random(&self) -> bool {
        self.system.events.iter().any(|event| !event.chance.draws.is_empty())
    }

    pub(crate) fn smoother(&self) -> Option<&Smoother> {
        self.learned()?.completion.smoother.as_ref()
    }

    pub(crate) fn inputs(&self) -> Vec<Between> {
        match &self.kind {
            Kind::Learned(learned) => learned.completion.inputs.clone(),
            Kind::Written(file) => file.inputs.iter().map(|input| input.between).collect(),
        }
    }

    pub(crate) fn angles(&self) -> &[saltus_learn::Angle] {
        self.learned().map_or(&[], |learned| &learned.design.angles)
    }

    /// How many of the last [`measured`](Self::measured) columns are inputs.
    pub fn input_count(&self) -> usize {
        self.inputs().len()
    }

    /// The time between the rows that the model was learned from.
    pub fn step(&self) -> Option<f64> {
        self.learned()
            .map(|learned| learned.solving.step)
            .or_else(|| self.written()?.step.or(self.written()?.origin.as_ref()?.dt))
    }

    pub(crate) fn with_step(mut self, step: f64) -> Self {
        if let Kind::Written(file) = &mut self.kind {
            file.step = Some(step);
        }
        self
    }

    /// The columns that data must have.
    pub fn measured(&self) -> &[Column] {
        match &self.kind {
            Kind::Learned(learned) => &learned.measured,
            Kind::Written(file) => &file.measured,
        }
    }

    /// Gives a model file's states the names and units of the columns that have their symbols.
    pub(crate) fn name_as(&mut self, columns: &[Column]) {
        let Kind::Written(file) = &mut self.kind else { return };
        for own in self.columns.iter_mut().chain(&mut file.measured) {
            if let Some(column) = columns.iter().find(|column| column.symbol == own.symbol) {
                own.clone_from(column);
            }
        }
    }

    /// The data with this model's columns alone, in its order.
    pub(crate) fn align<'a>(&self, data: &'a Runs) -> Result<std::borrow::Cow<'a, Runs>> {
        crate::require(!data.is_empty(), "the data has no runs")?;
        let indices = self.measured().iter().map(|column| column.find_in(data.columns()));
        let indices = indices.collect::<std::result::Result<Vec<_>, _>>()?;
        Ok(match indices.iter().copied().eq(0..data.width()) {
            true => std::borrow::Cow::Borrowed(data),
            false => std::borrow::Cow::Owned(data.select(&indices)),
        })
    }

    /// Whole states from aligned data.
    pub(crate) fn states<'a>(&self, data: &'a Runs) -> Result<std::borrow::Cow<'a, Runs>> {
        let wraps = self.angles().iter().any(|angle| angle.wraps_at.is_some());
        let Some(learned) = self.learned().filter(|learned| wraps || learned.completion.is_needed()) else {
            return Ok(std::borrow::Cow::Borrowed(data));
        };
        if let Some((smoother, run)) = self.smoother().zip(data.iter().find(|run| run.times.len() < 2)) {
            let advice = format!("give it {} rows or at least 2, and leave out any --given 1", smoother.window);
            return Err(Error(format!("run {}: a velocity cannot be estimated from one row; {advice}", run.label)));
        }
        let mut states = data.clone();
        self.angles().iter().for_each(|angle| angle.unwrap(&mut states));
        learned.completion.apply(&mut states);
        Ok(std::borrow::Cow::Owned(states))
    }

    /// How the model is solved unless the user says otherwise.
    pub(crate) fn settings(&self) -> Settings {
        let adaptive = Stepping::Adaptive { method: Method::Dop853, rtol: DEFAULT_RTOL, atol: None, first_step: None };
        let (stepping, projection) = match self.learned() {
            None => (adaptive, Projection::Discrete),
            Some(learned) => (learned.solving.stepping(), learned.solving.projection),
        };
        Settings { stepping, projection, max_steps: DEFAULT_MAX_STEPS }
    }
}
