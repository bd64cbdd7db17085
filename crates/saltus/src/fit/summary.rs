//! What a fit found, as `summary.json` has it.

use std::collections::BTreeMap;

use saltus_learn::symbolic::{Sum, Term, simplest};
use saltus_learn::{Base, Cause, Design, Doubt, Evidence, Finding, Kind, Laws, Outcome, Reach};
use saltus_solve::Projection;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::found::Found;
use crate::{Drift, Dtype, FitOptions, Score, Validation};

/// What a fit found.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// The known invariants, and then the learned ones.
    pub invariants: Vec<Invariant>,
    /// The drift in the data of the best further candidate, which was turned down.
    pub next_drift: Option<f64>,
    /// Quantities that would be conserved, but that they decay.
    pub decaying: Vec<Decaying>,
    /// What the data cannot tell, in words.
    pub undecided: Vec<String>,
    /// Each kind of event, with its `name`, its guard `when` and its `count` in the data. One that was learned also has
    /// its `direction`, what it `set`s, and the invariants that it `keeps`.
    pub events: Vec<Value>,
    /// Sudden changes in the data that the model does not have.
    pub unexplained: Vec<super::Unexplained>,
    /// Each state's rate as a formula, or null where a network gives it.
    pub flow: Map<String, Value>,
    /// The fitted numbers of a found flow, under each state or part of Lagrange's equations. A constant within a term
    /// follows that term's coefficient.
    pub coefficients: BTreeMap<String, Vec<Coefficient>>,
    /// Other flows that fit about as well, and that a new run could tell from it.
    pub rivals: Vec<Map<String, Value>>,
    /// The start of such a run.
    pub telling_start: Map<String, Value>,
    /// A model file's learned parameters, each with its `value` and `stderr`. One may also have a 95% `interval` from the
    /// profile of the likelihood, the `bound` that it is on, or the `per` over whose groups it is a mean.
    pub parameters: Map<String, Value>,
    /// Of those that all runs share, by their two names.
    pub covariance: Map<String, Value>,
    /// A model file's derived values that are the same in all runs, each with its `value` and `stderr`.
    pub derived: Map<String, Value>,
    /// Groups of parameters and starts that the data sees only in combination or, for a group of one, not at all.
    pub unidentifiable: Vec<Vec<String>>,
    /// The states whose written starts the data refutes, and that were estimated.
    pub refuted_starts: Vec<String>,
    /// For a model file, at its estimates and under its noise.
    pub log_likelihood: Option<f64>,
    /// For a model file, each column's noise: its `family`, `constant`, `proportional`, `correlation` and `tails`.
    pub noise: Map<String, Value>,
    /// For a model file, whether the fit came to an optimum. If not, its numbers are no estimates.
    pub converged: Option<bool>,
    /// For a model file, the standard deviation of each observed column about the fit.
    pub residuals: Map<String, Value>,
    /// For a model file, how many times the data's noise those residuals are.
    pub misfit: Option<f64>,
    /// For a model file, each run's `start` and `start_stderr`, its own `parameters` and `derived` values, its `events`, its `status`,
    /// and the number of `pieces` that it was solved in.
    pub runs: Vec<Value>,
    /// How well the model predicts.
    pub validation: Validation,
    /// How the model was made, unless it is a model file.
    pub training: Option<TrainingSummary>,
    /// Whether the fit was stopped early.
    pub interrupted: bool,
    /// Whether the gradients ceased to be finite, or a model file cannot be solved over some run.
    pub broke_down: bool,
    /// How long the fit took.
    pub seconds: f64,
}

/// An invariant of a fit.
#[derive(Clone, Debug, Serialize)]
pub struct Invariant {
    /// Its name, its formula, and how well it holds on held-out data.
    #[serde(flatten)]
    pub measured: Drift,
    /// Whether it differs between runs, if that was looked at.
    pub kind: Option<Kind>,
    /// False if it was asked for, and the data does not bear it out.
    pub confirmed: bool,
    /// Whether the user gave it.
    pub known: bool,
    /// Whether predictions are projected on it.
    pub kept: bool,
    /// If it is a sum over a grid, its part at the first point.
    pub stencil: Option<String>,
    /// Those of a formula that was found.
    pub coefficients: Vec<Coefficient>,
}

/// The factor of one term in a formula.
#[derive(Clone, Debug, Serialize)]
pub struct Coefficient {
    /// The term or, in a sum over a grid, its part at the first point.
    pub term: String,
    /// As the formula has it.
    pub value: f64,
    /// Before it was rounded.
    pub estimate: f64,
    /// The estimate's standard error. It is zero for the term that sets the formula's scale.
    pub stderr: f64,
}

/// A quantity that decays.
#[derive(Clone, Debug, Serialize)]
pub struct Decaying {
    /// The quantity.
    pub formula: String,
    /// Its rate, if that was found.
    pub rate: Option<String>,
}

/// How a model was trained.
#[derive(Clone, Debug, Serialize)]
pub struct TrainingSummary {
    /// Rows of data.
    pub rows: usize,
    /// Runs of data.
    pub runs: usize,
    /// Intervals that were too long to train on.
    pub gaps: usize,
    /// Outliers, and dropped or repeated frames, that were not trained on.
    pub glitches: usize,
    /// The flow's kind of network, if it has one.
    pub base: Option<Base>,
    /// Whether the flow has formulas, beyond a position's rate being its velocity.
    pub formulas: bool,
    /// Whether the data determines them, and a free simulation of them leaves nothing of it but noise.
    pub explained: bool,
    /// Whether they leave nothing but noise in windows of the data, at least.
    #[serde(skip)]
    pub(crate) follows: bool,
    /// Whether those are Lagrange's equations of the energy and the constraints.
    pub mechanical: bool,
    /// Each state's rate for reading. `pull1` and so on are the forces of constraints.
    #[serde(skip)]
    pub equations: Vec<Option<String>>,
    /// The standard deviation of each column's noise. It is zero where none can be seen.
    pub noise: Map<String, Value>,
    /// Whether that is more than rounding.
    pub noisy: bool,
    /// Its size, in standard deviations of the columns.
    pub noise_share: f64,
    /// The rows that a sample of training steps over.
    pub lag: usize,
    /// The states that are angles.
    pub angles: Vec<String>,
    /// The columns that drive the flow.
    pub inputs: Vec<String>,
    /// The number of points, if the states are fields on a ring.
    pub grid: Option<usize>,
    /// Each position with its velocity or momentum.
    pub pairs: Vec<[String; 2]>,
    /// The states that were estimated from the data's columns.
    pub estimated: Vec<String>,
    /// The columns that stand still.
    pub still: Vec<String>,
    /// The leading rows that a prediction starts from.
    pub given: usize,
    /// How the invariants are kept.
    pub projection: Projection,
    /// The width of each hidden layer.
    pub hidden: Vec<usize>,
    /// The precision of training.
    pub dtype: Dtype,
    /// The seed.
    pub seed: u64,
    /// Steps of the optimiser that were taken.
    pub steps: usize,
}

impl TrainingSummary {
    pub(super) fn new(learned: &Found, evidence: &Evidence<'_>, outcome: &Outcome, options: &FitOptions) -> Self {
        let (design, measured) = (&learned.design, learned.deviation.len());
        let symbol = |state: usize| design.symbols[state].clone();
        let network = design.network.as_ref();
        let pairs =
            network.filter(|network| network.base == Base::Hnn).map_or(&evidence.pairs, |network| &network.pairs);
        let beside = |(state, rate): (usize, Option<String>)| match rate {
            _ if network.is_none_or(|network| network.sizes[state] == 0.0) => rate,
            Some(rate) if rate != "0" => Some(format!("{rate} + a network")),
            _ => Some("a network".to_owned()),
        };
        TrainingSummary {
            rows: evidence.runs.times().len(),
            runs: evidence.runs.len(),
            gaps: evidence.split.gaps,
            glitches: 0,
            base: network.map(|network| network.base),
            formulas: network.is_none() || design.has_formulas(),
            explained: outcome.reach == Reach::Throughout,
            follows: outcome.explains_all(),
            equations: Design { network: None, ..design.clone() }
                .printed_rates(true)
                .into_iter()
                .enumerate()
                .map(beside)
                .collect(),
            mechanical: design.equations.mechanics.is_some(),
            noise: (0..measured).map(|state| (symbol(state), evidence.noise.raw[state].into())).collect(),
            noisy: evidence.is_noisy(),
            noise_share: evidence.as_measured().noise_level(),
            lag: if options.paper || design.inputs > 0 { 1 } else { evidence.lag() },
            angles: design.angles.iter().map(|angle| symbol(angle.state)).collect(),
            inputs: learned.measured[measured..].iter().map(|column| column.symbol.clone()).collect(),
            grid: design
                .grid
                .filter(|_| outcome.draft.as_ref().is_none_or(|draft| draft.on_grid))
                .map(|grid| grid.points),
            pairs: pairs.iter().map(|pair| [pair.position, pair.velocity].map(symbol)).collect(),
            estimated: evidence.estimated.iter().copied().map(symbol).collect(),
            still: design.still.iter().copied().map(symbol).collect(),
            given: learned.completion.smoother.as_ref().map_or(1, |smoother| smoother.window),
            projection: learned.solving.projection,
            hidden: network.map_or(Vec::new(), |network| network.layers.hidden.clone()),
            dtype: if outcome.is_double { Dtype::F64 } else { Dtype::F32 },
            seed: options.seed,
            steps: outcome.steps,
        }
    }
}

impl From<Drift> for Invariant {
    fn from(measured: Drift) -> Self {
        Invariant {
            measured,
            kind: None,
            confirmed: true,
            known: true,
            kept: true,
            stencil: None,
            coefficients: Vec::new(),
        }
    }
}

impl Invariant {
    fn describe(&mut self, finding: &Finding, kept: bool, symbols: &[String]) {
        (self.kind, self.confirmed, self.known, self.kept) =
            (Some(finding.kind), finding.is_confirmed, finding.is_given, kept);
        let Some(formula) = &finding.formula else { return };
        let local =
            |term: &Term| Term::new(term.stencil.as_ref().unwrap_or(&term.pattern)).text(&|k| symbols[k].clone());
        let terms = formula.sum.terms.iter().zip(&formula.sum.coefficients).zip(&formula.estimates);
        self.stencil = formula.sum.terms[0].stencil.as_ref().map(|_| formula.sum.written(local));
        self.coefficients = terms
            .map(|((term, &value), &(estimate, stderr))| Coefficient { term: local(term), value, estimate, stderr })
            .collect();
    }
}

fn explain(doubt: &Doubt) -> String {
    match doubt {
        Doubt::NoCourse => {
            "the rows follow no course above their noise, so no law can be told; check their order, or sample faster"
                .to_owned()
        }
        Doubt::TooShort(rows) => {
            format!(
                "the runs are too short to tell a law from a curve that merely fits; that takes longer runs, of about {rows} rows in all"
            )
        }
        Doubt::Nearly(drift) => format!(
            "a network finds another quantity that drifts by only {drift:.0e}; it may be a law with no formula, or only nearly one"
        ),
        Doubt::OneCurve(formula) => format!(
            "{formula} is steady, but on one closed curve alone, as it would be on a limit cycle; runs from other starts would tell"
        ),
    }
}

pub(super) fn blame(cause: Cause, symbols: &[String]) -> String {
    match cause {
        Cause::FewRows => "there is too little data to confirm a flow; give more rows, or write what is known of it for --model".to_owned(),
        Cause::Clipped(state, level) => {
            format!("{} stays at exactly {level}, as a sensor does that saturates; leave those rows out", symbols[state])
        }
        Cause::RandomWalk(state) => {
            format!("{} wanders like a random walk: each change is unrelated to the last, and no flow can foretell it", symbols[state])
        }
        Cause::Drift => "the rates change with time, as they do under a drift; take the trend off, or give its cause with --inputs".to_owned(),
        Cause::Unseen => "the columns do not determine their own rates, so an unnamed input or an unmeasured state may drive them; name any input with --inputs".to_owned(),
    }
}

impl Summary {
    /// Whether the flow is formulas that leave nothing of windows of the rows but noise.
    pub(crate) fn is_explained(&self) -> bool {
        self.training.as_ref().is_some_and(|training| training.follows)
    }

    /// Adds the errors of the flow's numbers, and its rivals.
    pub(super) fn qualify(&mut self, evidence: &Evidence<'_>, outcome: &Outcome) {
        let symbols = &evidence.design.timed_symbols();
        let numbers = |sum: &Sum| {
            let mut all = Vec::new();
            for (term, &value) in sum.terms.iter().zip(&sum.coefficients).filter(|own| *own.1 != 0.0) {
                let text = term.text(&|k| symbols[k].clone());
                let constants =
                    term.constants.iter().zip(1..).map(|(&value, k)| (format!("constant {k} of {text}"), value));
                let own = [(text.clone(), value)].into_iter().chain(constants).zip(&term.estimates);
                all.extend(own.map(|((term, value), &[estimate, stderr])| Coefficient {
                    term,
                    value,
                    estimate,
                    stderr,
                }));
            }
            all
        };
        let sums = outcome.draft.iter().flat_map(|draft| draft.sums(symbols));
        self.coefficients =
            sums.map(|(name, sum)| (name.to_owned(), numbers(sum))).filter(|own| !own.1.is_empty()).collect();
        let rival =
            |rates: &Vec<Option<String>>| symbols.iter().cloned().zip(rates.iter().cloned().map(Value::from)).collect();
        self.rivals = outcome.rivals.flows.iter().map(rival).collect();
        let start = |k: usize| {
            (symbols[k].clone(), simplest(outcome.rivals.start[k], 0.1 * evidence.design.scaling.scale[k]).1.into())
        };
        self.telling_start =
            evidence.design.moving().into_iter().filter(|_| !self.rivals.is_empty()).map(start).collect();
        let loose = "the formulas leave only noise, but quite other numbers would too; a run from another start would settle them";
        self.undecided.extend((outcome.reach == Reach::Loosely).then(|| loose.to_owned()));
    }

    pub(super) fn new(design: &Design, laws: &Laws, score: Score, held_out: bool) -> Self {
        let (symbols, mut invariants) =
            (&design.symbols, score.invariants.into_iter().map(Invariant::from).collect::<Vec<_>>());
        for ((invariant, finding), law) in invariants.iter_mut().zip(&laws.found).zip(&design.laws) {
            invariant.describe(finding, law.is_kept || finding.is_still, symbols);
        }
        let decaying = laws.decaying.iter().map(|decay| Decaying {
            formula: decay.quantity.text(symbols),
            rate: decay.rate.as_ref().map(|rate| rate.text(symbols)),
        });
        Summary {
            invariants,
            next_drift: laws.next_drift,
            decaying: decaying.collect(),
            undecided: laws.doubts.iter().map(explain).collect(),
            flow: symbols.iter().cloned().zip(design.printed_rates(false).into_iter().map(Value::from)).collect(),
            validation: Validation { one_step: score.one_step, vpt: score.vpt, held_out, ..Default::default() },
            ..Default::default()
        }
    }
}
