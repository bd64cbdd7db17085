//! Solves a model from its own start values.

use rand::SeedableRng;
use saltus_graph::formula::suggestion;
use saltus_learn::Random;
use saltus_solve::{Method, Projection, Request, Scheme, Settings, Stepping};

use crate::grid::{Grid, check_size};
use crate::model::{DEFAULT_RTOL, Kind};
use crate::{Error, Model, Prediction, Progress, Result, require, require_positive};

/// Below this, rounding is larger than the tolerance, and steps shrink without end.
const LEAST_RTOL: f64 = 1e-15;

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
    /// Seeds the random starts.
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
    /// The most steps that a run may try where it chooses them. By default, ten million.
    pub max_steps: Option<usize>,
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

impl Model {
    /// Solves from the model file's start values. A learned model has none, and needs each in `options.set`.
    pub fn simulate(&self, options: &SimulateOptions, progress: Progress<'_>) -> Result<Prediction> {
        options.check()?;
        let grid = Grid::new(options.t0, options.until, options.every.unwrap_or(options.until - options.t0))?;
        check_size(grid.rows() * options.runs as f64, self.columns.len())?;
        let (model, given) = self.with_values(&options.set)?;
        let starts = match &model.kind {
            Kind::Written(written) => {
                let mut random = Random::seed_from_u64(options.seed);
                written.starts.draw(options.t0, &given, &model.weights, options.runs, &mut random)?
            }
            Kind::Learned(_) => {
                let advice = "a learned model has no start values; use `predict`, or give every state with --set";
                given.into_iter().collect::<Option<Vec<f64>>>().ok_or(Error(advice.to_owned()))?.repeat(options.runs)
            }
        };
        let times = grid.times();
        let requests: Vec<_> =
            starts.chunks(self.columns.len()).map(|start| Request { start, times: &times }).collect();
        model.solve(&requests, |index| index.to_string(), options.settings(self.settings())?, progress)
    }

    /// The model with new parameters, and the start values that are given.
    fn with_values(&self, values: &[(String, f64)]) -> Result<(Model, Vec<Option<f64>>)> {
        let (mut model, mut given) = (self.clone(), vec![None; self.columns.len()]);
        let parameters = if let Kind::Written(written) = &self.kind { &written.parameters[..] } else { &[] };
        let states = self.columns.iter().map(|column| &column.symbol);
        for (name, value) in values {
            match (parameters.iter().position(|known| known == name), states.clone().position(|known| known == name)) {
                (Some(parameter), _) => model.weights[parameter] = *value,
                (_, Some(state)) => given[state] = Some(*value),
                _ => {
                    let advice = suggestion(name, parameters.iter().chain(states));
                    return Err(Error(format!("--set: there is no parameter or state `{name}`; {advice}")));
                }
            }
        }
        Ok((model, given))
    }
}
