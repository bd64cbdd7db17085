//! A model that is ready to be solved, whether it was found or written.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use saltus_data::{Column, Expected, ReadOptions, Runs};
use saltus_engine::cuda::Card;
use saltus_learn::{Angle, Scaling, Smoother};
use saltus_model::{Between, DEFAULT_RTOL, Description, Lowered, Marks, Shelf};
use saltus_solve::{DeviceSolver, Method, Occurrence, Projection, Settings, Stepping, System};

use crate::completion::Completion;
use crate::knowledge::Knowledge;
use crate::{Error, Result, saved};

const MOST_BYTES: u64 = 1 << 29;
pub const DEFAULT_MAX_STEPS: usize = 10_000_000;

/// A model that a fit has found, or a model file.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) description: Arc<Description>,
    /// The file that it was read from, if any.
    pub(crate) text: Option<Arc<str>>,
    pub(crate) file: Arc<Lowered>,
    pub(crate) weights: Vec<f64>,
    pub(crate) knowledge: Knowledge,
    /// The states, under the data's names where it has them.
    pub(crate) columns: Vec<Column>,
    /// For each observed column, which it is of those that the file can observe.
    pub(crate) seen: Vec<usize>,
    /// Of the state as `scaling` standardises it.
    pub(crate) system: System,
    pub(crate) scaling: Scaling,
    /// The states that are shown within one turn.
    pub(crate) angles: Vec<Angle>,
    /// Whether its flow has parts that a fit is still to find.
    pub(crate) has_unknowns: bool,
    /// What solves its runs, if not the CPU.
    pub(crate) card: Option<Card>,
    /// Solvers, each with its settings and weights.
    pub(crate) compiled: Shelf<(Settings, Vec<f64>, DeviceSolver<f64>)>,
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
            _ => Self::parse(&String::from_utf8_lossy(&bytes)).map_err(|fault| fault.0),
        }
        .map_err(at)
    }

    /// Reads the text of a model file.
    pub fn parse(text: &str) -> Result<Self> {
        let description = Description::parse(text)?;
        description.check_reserved_names()?;
        Ok(Model { text: Some(text.into()), ..Self::new(description, None, Knowledge::default())? })
    }

    /// Without `weights` it has the description's. Unless the knowledge says otherwise, all that can be is measured.
    pub(crate) fn new(
        description: Description,
        weights: Option<Vec<f64>>,
        knowledge: Knowledge,
    ) -> std::result::Result<Self, String> {
        let file = description.lower(knowledge.policy.as_ref())?;
        let (spelt, [mean, scale]) = (&file.spelt, file.spelt.standards());
        let named = |name: &String| Column { name: name.clone(), symbol: name.clone() };
        let angle = |(state, own): (usize, &saltus_model::State)| {
            own.wrap.map(|[low, high]| Angle { state, period: high - low, wraps_at: Some(low) })
        };
        let names: Vec<&String> =
            file.observed.iter().map(|own| &own.name).chain(spelt.inputs.iter().map(|own| &own.name)).collect();
        let (all, measured) = (Column::all(&names), knowledge.measured.clone());
        let mut model = Model {
            text: None,
            weights: weights.unwrap_or_else(|| spelt.weights()),
            knowledge: Knowledge { measured: all, ..knowledge },
            columns: spelt.state.iter().map(|state| named(&state.start.name)).collect(),
            seen: (0..file.observed.len()).collect(),
            system: file.system.clone(),
            scaling: Scaling { rate: vec![1.0; mean.len()], mean, scale },
            angles: spelt.state.iter().enumerate().filter_map(angle).collect(),
            has_unknowns: !description.unknowns().is_empty(),
            card: None,
            compiled: Shelf::default(),
            description: description.into(),
            file: file.into(),
        };
        if !measured.is_empty() {
            model.measure(|own| measured.iter().find(|column| column.symbol == own.symbol).cloned())?;
        }
        Ok(model)
    }

    /// Has it measured through the columns that `find` gives for its own. It can do without any state, unless it has `[observe]`.
    fn measure(&mut self, find: impl Fn(&Column) -> Option<Column>) -> std::result::Result<(), String> {
        let (mut measured, mut seen) =
            (std::mem::take(&mut self.knowledge.measured), std::mem::take(&mut self.seen).into_iter());
        for own in measured.drain(..) {
            let (found, index) = (find(&own), seen.next());
            if found.is_some() || index.is_none() || !self.description.observe.is_empty() {
                self.seen.extend(index);
                self.knowledge.measured.push(found.unwrap_or(own));
            }
        }
        for state in &mut self.columns {
            *state = self.knowledge.measured.iter().find(|own| own.symbol == state.symbol).unwrap_or(state).clone();
        }
        match self.seen.is_empty() && !self.file.observed.is_empty() {
            true => {
                Err("no column of the data is named as a state; say what the columns measure under [observe]"
                    .to_owned())
            }
            false => Ok(()),
        }
    }

    /// This model as it sees `data`, with nothing left of what an earlier fit knew of other data.
    pub(crate) fn observing(mut self, data: &Runs) -> Result<Model> {
        let named = |own: &Column| own.find_in(data.columns()).ok().map(|at| &data.columns()[at]);
        self.measure(|own| named(own).map(|found| if found.symbol == own.symbol { found } else { own }.clone()))?;
        let Knowledge { measured, span, step, policy, .. } = self.knowledge;
        let knowledge =
            Knowledge { measured, span, step, policy, origin: Some(data.origin().clone()), ..Default::default() };
        Ok(Model { knowledge, ..self })
    }

    /// The text of a model file that simulates this model: its description, with its weights written in.
    pub fn to_toml(&self) -> String {
        self.described().to_string()
    }

    pub(crate) fn described(&self) -> Description {
        let mut description = Description::clone(&self.description);
        description.set_weights(&self.weights);
        description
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

    pub(crate) fn require_known(&self) -> Result<()> {
        crate::require(
            !self.has_unknowns,
            "the flow has an `unknown(…)`; fit the model to data first, and use the fit's folder",
        )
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
        &self.columns[..self.columns.len() - self.file.spelt.hidden]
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
        self.knowledge.span.or_else(|| {
            Some([
                0.0,
                self.knowledge.policy.as_ref().map(|own| own.until).or(self.description.reward.as_ref()?.until)?,
            ])
        })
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
        let parameters = self.description.parameters.iter();
        let expected = Expected {
            columns: if is_to_fit { self.columns_to_fit() } else { self.measured().to_vec() },
            optional: if is_to_fit && self.description.observe.is_empty() { self.seen.len() } else { 0 },
            origin: self.knowledge.origin.clone().unwrap_or_default(),
            is_partial: is_to_fit || self.knowledge.starting.is_none(),
            groups: parameters.filter_map(|own| own.per.clone()).filter(|per| per != "run").collect(),
        };
        ReadOptions { expected: Some(expected), ..options.clone() }
    }

    /// The observed columns, those that the noise's formulas use, and the inputs.
    pub(crate) fn columns_to_fit(&self) -> Vec<Column> {
        let (observed, inputs) = self.measured().split_at(self.seen.len());
        [observed, &Column::all(&self.file.noise_columns), inputs].concat()
    }

    /// The name of each invariant, and its formula unless a network has a part in that.
    pub(crate) fn laws(&self) -> Vec<(String, Option<String>)> {
        let file = &self.description;
        let is_network = |name: &str| file.networks.iter().any(|own| own.name == name);
        let calls = |name: &str| {
            file.definitions.iter().any(|own| own.name == name && own.value.names().into_iter().any(is_network))
        };
        let law = |own: &saltus_model::Formula| {
            (own.name.clone(), (!own.value.names().into_iter().any(calls)).then(|| own.value.to_string()))
        };
        file.invariants.iter().map(|own| law(&own.formula)).collect()
    }

    /// The names of the model's events.
    pub fn event_names(&self) -> Vec<&str> {
        self.system.events.iter().map(|event| event.name.as_str()).collect()
    }

    /// An event's name, with `=` and its mark if it has one.
    pub fn event_label(&self, event: &Occurrence) -> String {
        let name = &self.system.events[event.event].name;
        let mark = self.file.marks[event.event].as_ref().and_then(|marks| marks.names.get(event.mark));
        mark.map_or(name.clone(), |mark| format!("{name}={mark}"))
    }

    /// Whether an event is the user's, and not a policy's own affair.
    pub(crate) fn is_listed(&self, event: &Occurrence) -> bool {
        let has = |marks: &Marks| event.mark < marks.names.len().max(1);
        self.file.marks[event.event].as_ref().is_some_and(has)
    }

    /// Starts a model file's networks small, so that its known part leads. One that has been fitted goes on as it is.
    pub(crate) fn quieten_networks(&mut self) {
        const START: f64 = 0.1;
        let is_fresh = self.knowledge.origin.is_none();
        for (network, weights) in
            self.file.spelt.learned_networks().filter(|(own, _)| is_fresh && own.weights.is_empty())
        {
            let last: usize = network.layers.weight_shapes().iter().rev().take(2).map(|shape| shape.size()).sum();
            self.weights[weights.end - last..weights.end].iter_mut().for_each(|weight| *weight *= START);
        }
    }

    pub(crate) fn is_random(&self) -> bool {
        self.system.events.iter().any(|event| !event.chance.draws.is_empty())
    }

    pub(crate) fn smoother(&self) -> Option<&Smoother> {
        self.knowledge.starting.as_ref()?.smoother.as_ref()
    }

    pub(crate) fn inputs(&self) -> Vec<Between> {
        self.description.inputs.iter().map(|input| input.between).collect()
    }

    /// How many of the last [`measured`](Self::measured) columns are inputs.
    pub fn input_count(&self) -> usize {
        self.inputs().len()
    }

    /// The time between the rows that the model was learned from.
    pub fn step(&self) -> Option<f64> {
        self.knowledge.step.or(self.knowledge.origin.as_ref().and_then(|origin| origin.dt))
    }

    /// The columns that data must have.
    pub fn measured(&self) -> &[Column] {
        &self.knowledge.measured
    }

    /// Whether each row of the data gives a whole state.
    pub(crate) fn shows_states(&self) -> bool {
        let states = self.seen.iter().map(|&own| self.file.observed[own].state);
        self.knowledge.starting.is_some()
            || self.measured() == self.columns && states.eq((0..self.columns.len()).map(Some))
    }

    /// The data with this model's columns alone, in its order.
    pub(crate) fn align<'a>(&self, data: &'a Runs) -> Result<Cow<'a, Runs>> {
        self.aligned(data, self.measured())
    }

    pub(crate) fn aligned<'a>(&self, data: &'a Runs, columns: &[Column]) -> Result<Cow<'a, Runs>> {
        crate::require(!data.is_empty(), "the data has no runs")?;
        let indices = columns.iter().map(|column| column.find_in(data.columns()));
        let indices = indices.collect::<std::result::Result<Vec<_>, _>>()?;
        Ok(if indices.iter().copied().eq(0..data.width()) {
            Cow::Borrowed(data)
        } else {
            Cow::Owned(data.select(&indices))
        })
    }

    /// Whole states from aligned data that shows them.
    pub(crate) fn states<'a>(&self, data: &'a Runs) -> Result<Cow<'a, Runs>> {
        let completion = Completion { smoother: self.smoother().cloned(), inputs: self.inputs() };
        if self.angles.is_empty() && !completion.is_needed() {
            return Ok(Cow::Borrowed(data));
        }
        if let Some((smoother, run)) = self.smoother().zip(data.iter().find(|run| run.times.len() < 2)) {
            let advice = format!("give it {} rows or at least 2, and leave out any --given 1", smoother.window);
            return Err(Error(format!("run {}: a velocity cannot be estimated from one row; {advice}", run.label)));
        }
        let mut states = data.clone();
        self.angles.iter().filter(|angle| angle.state < self.seen.len()).for_each(|angle| angle.unwrap(&mut states));
        completion.apply(&mut states);
        Ok(Cow::Owned(states))
    }

    /// How the model is solved unless the user says otherwise.
    pub(crate) fn settings(&self) -> Settings {
        let adaptive = Stepping::Adaptive { method: Method::Dop853, rtol: DEFAULT_RTOL, atol: None, first_step: None };
        let Description { stepping, projection, .. } = *self.description;
        let (stepping, projection) = (stepping.unwrap_or(adaptive), projection.unwrap_or(Projection::Discrete));
        Settings { stepping, projection, max_steps: DEFAULT_MAX_STEPS }
    }
}
