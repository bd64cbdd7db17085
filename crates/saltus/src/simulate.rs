//! Solves a model from its own start values.

use std::borrow::Cow;

use rand::{RngExt, SeedableRng};
use saltus_graph::formula::suggestion;
use saltus_learn::Random;
use saltus_model::{DEFAULT_RTOL, Input, LEAST_RTOL};
use saltus_solve::{Method, Projection, Request, Scheme, Settings, Stepping};

use crate::grid::{Grid, check_size};
use crate::{Error, Model, Prediction, Progress, Result, require, require_positive};

/// What to simulate, and how.
#[derive(Clone, Debug)]
pub struct SimulateOptions {
    /// The first time.
    pub t0: f64,
    /// The last time.
    pub until: f64,
    /// The time between rows. Without it there are rows at the two ends alone.
    pub every: Option<f64>,
    /// How many runs to make, each with its own random start.
    pub runs: usize,
    /// Seeds the random starts and events.
    pub seed: u64,
    /// New values for parameters and start values.
    pub set: Vec<(String, f64)>,
    /// By default, [`Method::Dop853`].
    pub method: Option<Method>,
    /// A fixed step. Methods that cannot choose their own take `every` by default.
    pub step: Option<f64>,
    /// The relative tolerance of each step. By default, 1e-9.
    pub rtol: Option<f64>,
    /// The absolute tolerance. By default, each state's follows its scale.
    pub atol: Option<f64>,
    /// How the invariants are kept. By default, by [`Projection::Discrete`].
    pub projection: Option<Projection>,
    /// The most steps that a run may try. By default, ten million more than a fixed step needs.
    pub max_steps: Option<usize>,
    /// Whether to give each run its [`Derivatives`](crate::Derivatives).
    pub gradient: bool,
}

impl SimulateOptions {
    /// One run from time zero, with default settings.
    pub fn until(until: f64) -> Self {
        SimulateOptions {
            t0: 0.0,
            until,
            every: None,
            runs: 1,
            seed: 0,
            set: Vec::new(),
            method: None,
            step: None,
            rtol: None,
            atol: None,
            projection: None,
            max_steps: None,
            gradient: false,
        }
    }

    fn check(&self) -> Result<()> {
        for (option, value) in [("--every", self.every), ("--step", self.step), ("--rtol", self.rtol)] {
            require_positive(option, value)?;
        }
        require(
            self.rtol.is_none_or(|rtol| (LEAST_RTOL..1.0).contains(&rtol)),
            "--rtol must be from 1e-15 to below 1",
        )?;
        require(self.atol.is_none_or(|atol| atol >= 0.0 && atol.is_finite()), "--atol must be zero or positive")?;
        require(self.set.iter().all(|(_, value)| value.is_finite()), "--set takes finite numbers")?;
        require(self.runs > 0, "--runs must be at least 1")
    }

    fn settings(&self, defaults: Settings) -> Result<Settings> {
        let method = self.method.unwrap_or(Method::Dop853);
        let has_tolerance = self.rtol.is_some() || self.atol.is_some();
        let stepping = match self.step.or(self.every.filter(|_| !method.is_adaptive())) {
            Some(_) if has_tolerance => {
                return Err(Error("a fixed step has no tolerance; drop --rtol and --atol".to_owned()));
            }
            Some(step) => Stepping::Fixed { scheme: Scheme::new(method, 1), step },
            None if !method.is_adaptive() => {
                return Err(Error("this method cannot choose its steps; give --step".to_owned()));
            }
            None if self.method.is_none() && !has_tolerance => defaults.stepping,
            None => Stepping::Adaptive {
                method,
                rtol: self.rtol.unwrap_or(DEFAULT_RTOL),
                atol: self.atol,
                first_step: None,
            },
        };
        let (projection, max_steps) =
            (self.projection.unwrap_or(defaults.projection), self.max_steps.unwrap_or(defaults.max_steps));
        Ok(Settings { stepping, projection, max_steps })
    }
}

pub(crate) fn seed_of_run(seed: u64, run: usize) -> u64 {
    Random::seed_from_u64(Random::seed_from_u64(seed).random::<u64>() ^ run as u64).random()
}

/// What a simulation starts from.
pub(crate) struct Plan<'m> {
    pub model: Cow<'m, Model>,
    pub settings: Settings,
    pub times: Vec<f64>,
    pub seed: u64,
    /// For each run, its start, and then that start's derivative in each parameter if those were asked for.
    pub starts: Vec<Vec<Vec<f64>>>,
}

impl Plan<'_> {
    pub fn requests(&self) -> Vec<Request<'_>> {
        let request = |run: usize| Request {
            seed: seed_of_run(self.seed, run),
            ..Request::new(&self.starts[run][0], &self.times)
        };
        (0..self.starts.len()).map(request).collect()
    }
}

impl Model {
    /// Solves from the model file's start values. A learned model has none, and needs each in `options.set`.
    pub fn simulate(&self, options: &SimulateOptions, progress: Progress<'_>) -> Result<Prediction> {
        let plan = self.plan(options, options.gradient)?;
        if options.gradient {
            return plan.differentiate();
        }
        plan.model.solve(&plan.requests(), |index| index.to_string(), plan.settings, progress)
    }

    pub(crate) fn plan(&self, options: &SimulateOptions, differentiates: bool) -> Result<Plan<'_>> {
        options.check()?;
        let grid = Grid::new(options.t0, options.until, options.every.unwrap_or(options.until - options.t0))?;
        check_size(grid.rows() * options.runs as f64, self.columns.len())?;
        let (model, given) = self.with_values(&options.set)?;
        let advice =
            "a learned model has no start values; use `predict` or its model.toml, or give every state with --set";
        require(self.knowledge.starting.is_none() || given[..self.columns.len()].iter().all(Option::is_some), advice)?;
        let starts = model.written_starts(vec![options.t0; options.runs], &given, options.seed, differentiates)?;
        Ok(Plan {
            model,
            settings: options.settings(self.settings())?,
            times: grid.times(),
            seed: options.seed,
            starts,
        })
    }

    /// As [`Plan::starts`], for runs of a model file that begin at some `times`. `given` may be empty.
    pub(crate) fn written_starts(
        &self,
        times: Vec<f64>,
        given: &[Option<f64>],
        seed: u64,
        differentiates: bool,
    ) -> Result<Vec<Vec<Vec<f64>>>> {
        let (written, mut given) = (&self.description, given.to_vec());
        given.resize(self.columns.len() + written.inputs.len(), None);
        let (states, inputs) = (self.columns.len(), &given[self.columns.len()..]);
        let held = |(value, input): (&Option<f64>, &Input)| {
            value.map(|value| [value, 0.0]).ok_or_else(|| {
                format!("the input `{0}` needs data; use `predict`, or hold it with --set {0}=VALUE", input.name)
            })
        };
        let inputs = inputs.iter().zip(&written.inputs).map(held).collect::<std::result::Result<Vec<_>, _>>()?.concat();
        let (parameters, known) =
            (if differentiates { written.parameters.len() } else { 0 }, times.into_iter().map(|time| (time, &given)));
        let rows = self.file.starts.draw(known, (&self.weights, parameters), &mut Random::seed_from_u64(seed))?;
        let row = |(index, row): (usize, &[f64])| {
            row.iter().copied().chain(inputs.iter().map(|&x| if index == 0 { x } else { 0.0 })).collect()
        };
        Ok(rows
            .chunks(states * (1 + parameters))
            .map(|run| run.chunks(states).enumerate().map(row).collect())
            .collect())
    }

    /// The model with new parameters, and the values that are given for its states and then its inputs.
    pub(crate) fn with_values(&self, values: &[(String, f64)]) -> Result<(Cow<'_, Model>, Vec<Option<f64>>)> {
        let parameters = self.description.parameters.iter().map(|p| &p.name).collect::<Vec<_>>();
        let inputs = self.description.inputs.iter().map(|input| &input.name);
        let states: Vec<&String> = self.columns.iter().map(|column| &column.symbol).chain(inputs).collect();
        let (mut model, mut given) = (Cow::Borrowed(self), vec![None; states.len()]);
        for (name, value) in values {
            match [&parameters, &states].map(|names| names.iter().position(|&known| known == name)) {
                [Some(parameter), _] => model.to_mut().weights[parameter] = *value,
                [_, Some(state)] => given[state] = Some(*value),
                _ => {
                    let advice = suggestion(name, parameters.iter().chain(&states[..self.columns().len()]));
                    return Err(Error(format!("--set: there is no parameter or state `{name}`; {advice}")));
                }
            }
        }
        Ok((model, given))
    }
}
