//! Finds what the runs conserve: formulas from a library first, and networks for the rest.

mod coefficients;
mod columns;
mod decay;
mod implied;
mod inspection;
mod network;
mod quadratic;
mod search;
mod start;
mod tuning;
mod verdict;

use saltus_graph::{Graph, Shape, formula, forward};

pub use coefficients::Formula;
pub use decay::Decay;
pub use quadratic::Quadratic;
pub use verdict::Kind;

use crate::symbolic::{Sum, Term};
use crate::{Break, Evidence, Form, Pace, Random, Split};
use inspection::{Inspection, Inspector};
use verdict::{Claim, Verdict};

/// Noise above this share of the motion within runs hides whatever is conserved.
const MOST_NOISE: f64 = 0.4;

#[derive(Clone, Debug)]
pub struct Finding {
    pub form: Form,
    pub weights: Vec<f64>,
    /// The terms of a formula that was found.
    pub formula: Option<Formula>,
    pub kind: Kind,
    /// Whether held-out data bears it out. One that it does not is here because it was given or asked for.
    pub is_confirmed: bool,
    pub is_given: bool,
    /// Whether it is a column that never changes.
    pub is_still: bool,
    drift: f64,
}

/// What the data cannot tell.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// Successive rows are about as far apart as any two.
    NoCourse,
    /// It takes this many rows like these.
    TooShort(usize),
    /// A formula that holds on the one closed curve that the data shows.
    OneCurve(String),
    /// A network drifts this little, but far more than the formulas do.
    Nearly(f64),
}

#[derive(Clone, Default)]
pub struct Laws {
    pub found: Vec<Finding>,
    pub decaying: Vec<Decay>,
    pub doubts: Vec<Doubt>,
    /// The least drift of a candidate that was independent of the laws, and was turned down.
    pub next_drift: Option<f64>,
}

pub struct Quest<'a> {
    /// Formulas that have been checked.
    pub given: &'a [String],
    /// How many more to find. By default, as many as there are.
    pub count: Option<usize>,
    pub has_library: bool,
    /// If the runs are pieces, the split of the whole ones. Laws that hold over those come first.
    pub whole: Option<&'a Split>,
}

struct Finder<'a> {
    inspector: Inspector<'a>,
    laws: Laws,
    /// The most laws that there may be.
    most: usize,
    has_library: bool,
}

/// The laws that are given, and those of the library. [`Laws::complete`] comes after it.
pub fn find_laws(evidence: &Evidence<'_>, quest: &Quest<'_>, pace: Pace<'_>) -> Laws {
    let mut finder = Finder::new(evidence, quest.has_library);
    for form in quest.given.iter().cloned().map(Form::Formula) {
        let inspection = finder.inspector.inspect(&form, &[]);
        finder.add(form, Vec::new(), None, &inspection, true).is_given = true;
    }
    finder.most = quest.count.map_or(finder.most, |count| quest.given.len() + count);
    let has_course = finder.has_course();
    if let Some(split) = quest.whole.filter(|_| has_course && quest.has_library) {
        let whole = Evidence { split, ..evidence.clone() };
        let mut lasting = Finder::new(&whole, true);
        lasting.search_library(pace.part(0.0, 0.1));
        // One run is one curve, which a long enough formula fits through any event.
        let is_short = |formula: &Formula| formula.sum.terms.len() <= evidence.design.moving().len();
        lasting.laws.found.retain(|law| law.kind != Kind::Unknown || law.formula.as_ref().is_some_and(is_short));
        for Finding { form, formula, .. } in lasting.laws.found {
            let inspection = finder.inspector.inspect(&form, &[]);
            if finder.wants_more() && inspection.novelty > finder.inspector.least_novelty() {
                finder.add(form, Vec::new(), formula, &inspection, true);
            }
        }
    }
    if has_course && quest.has_library {
        finder.search_library(pace);
    }
    let is_energy = |law: &Finding| law.formula.iter().any(|formula| evidence.is_kinetic(&formula.sum.terms[0]));
    let has_exact_energy = finder.laws.found.iter().any(|law| is_energy(law) && !evidence.is_noisy());
    if has_course
        && quest.has_library
        && !has_exact_energy
        && pace.carry_on(1.0)
        && let Some(decay) = decay::drained_energy(evidence, finder.laws.has_rods(evidence))
    {
        // Noise can hide a slight friction from the test of a law, but not from a fit of that friction.
        finder.laws.found.retain(|law| !is_energy(law));
        finder.laws.decaying = vec![decay];
    }
    finder.laws
}

impl Laws {
    /// Adds the laws that networks find, and says what the data cannot tell.
    pub fn complete(self, evidence: &Evidence<'_>, quest: &Quest<'_>, random: &mut Random, pace: Pace<'_>) -> Laws {
        let mut finder = Finder::new(evidence, quest.has_library);
        for law in &self.found {
            finder.inspector.inspect(&law.form, &law.weights).add_to(&mut finder.inspector.points);
        }
        (finder.laws, finder.most) = (self, quest.count.map_or(finder.most, |count| quest.given.len() + count));
        // With as many laws as can be, nothing is left to decay.
        if finder.laws.found.len() + 1 >= evidence.design.moving().len() && !finder.laws.found.is_empty() {
            finder.laws.decaying.clear();
        }
        // Under friction, what a network could find is a phase that winds ever faster.
        let may_have_more = finder.has_course() && finder.laws.decaying.is_empty() && evidence.design.inputs == 0;
        let (is_owed, mut from) = (quest.count.is_some(), 0.0);
        while finder.wants_more() && (is_owed || may_have_more && pace.carry_on(from)) {
            let to = 0.5 * (from + 1.0);
            if !finder.search_networks(is_owed, random, pace.part(from, to)) {
                break;
            }
            from = to;
        }
        if !finder.has_course() {
            finder.laws.doubts = vec![Doubt::NoCourse];
        } else if finder.wants_more() && finder.inspector.shortfall(2, false) > 1.0 {
            finder.doubt_length(finder.inspector.shortfall(4, true));
        }
        if !is_owed {
            finder.add_constant_columns();
        }
        finder.laws
    }

    /// Whether any is a curved formula of positions alone.
    pub fn has_rods(&self, evidence: &Evidence<'_>) -> bool {
        let is_position = |state: usize| evidence.couplings.iter().any(|pair| pair.position == state);
        let is_rod =
            |Formula { sum, .. }: &Formula| sum.states().all(is_position) && !sum.terms.iter().all(Term::is_linear);
        self.found.iter().flat_map(|law| &law.formula).any(is_rod)
    }
}

impl Finding {
    /// Whether it has the same value on both sides of nearly all of some breaks.
    pub fn survives(&self, evidence: &Evidence<'_>, breaks: &[Break]) -> bool {
        let (mut gauge, size) =
            (inspection::Gauge::new(evidence, &self.form, &self.weights), evidence.runs.width() + 1);
        let [before, after] =
            [gauge.read(breaks.iter().map(|at| at.before)), gauge.read(breaks.iter().map(|at| at.after))];
        let stays = |(a, b): &(&[f64], &[f64])| {
            (b[0] - a[0]).abs()
                <= (4.0 * self.drift + 1e-7) * a[1..].iter().map(|slope| slope * slope).sum::<f64>().sqrt()
        };
        10 * before.chunks(size).zip(after.chunks(size)).filter(stays).count() >= 9 * breaks.len()
    }
}

impl<'a> Finder<'a> {
    fn new(evidence: &'a Evidence<'a>, has_library: bool) -> Self {
        Finder {
            inspector: Inspector::new(evidence),
            laws: Laws::default(),
            most: evidence.design.moving().len() - 1,
            has_library,
        }
    }

    fn has_course(&self) -> bool {
        self.inspector.evidence.noise_level() < MOST_NOISE * self.inspector.motion
    }

    fn wants_more(&self) -> bool {
        self.laws.found.len() < self.most
    }

    /// One law that holds to many digits shows that the data is precise, and that a rough one is only nearly true.
    fn is_precise(&self) -> bool {
        // Any solver keeps a linear law.
        let is_curved = |formula: &Formula| !formula.sum.terms.iter().all(Term::is_linear);
        self.laws.found.iter().any(|law| law.drift < 1e-7 && law.formula.as_ref().is_some_and(is_curved))
    }

    fn add(
        &mut self,
        form: Form,
        weights: Vec<f64>,
        formula: Option<Formula>,
        inspection: &Inspection,
        is_confirmed: bool,
    ) -> &mut Finding {
        inspection.add_to(&mut self.inspector.points);
        self.laws.next_drift = None;
        let (kind, count) = (self.inspector.kind(inspection.training), self.laws.found.len());
        let drift = inspection.training.drift;
        let (is_given, is_still) = (false, false);
        self.laws.found.push(Finding { form, weights, formula, kind, is_confirmed, is_given, is_still, drift });
        &mut self.laws.found[count]
    }

    fn consider(&mut self, formula: Formula, claim: Claim) -> Verdict {
        let text = formula.sum.text(&self.inspector.evidence.design.symbols);
        let form = Form::Formula(text.clone());
        let inspection = self.inspector.inspect(&form, &[]);
        let verdict = self.inspector.formula_verdict(&formula.sum, &inspection, claim);
        match verdict {
            Verdict::Fails => self.turn_down(&inspection),
            Verdict::Holds => _ = self.add(form, Vec::new(), Some(formula), &inspection, true),
            Verdict::Decays if self.laws.decaying.is_empty() && (claim.is_plain || claim.terms <= 4) => {
                self.laws.decaying.push(Decay { quantity: formula.sum, rate: None })
            }
            Verdict::TooShort(factor) => self.doubt_length(factor),
            Verdict::OneCurve if self.laws.doubts.is_empty() => self.laws.doubts.push(Doubt::OneCurve(text)),
            _ => {}
        }
        verdict
    }

    fn turn_down(&mut self, inspection: &Inspection) {
        if inspection.novelty >= self.inspector.least_novelty() {
            let drift = inspection.novel(inspection.held_out.drift);
            self.laws.next_drift = Some(self.laws.next_drift.map_or(drift, |least| least.min(drift)));
        }
    }

    fn doubt_length(&mut self, factor: f64) {
        if !self.laws.doubts.iter().any(|doubt| matches!(doubt, Doubt::TooShort(_))) {
            let rows = factor * self.inspector.evidence.runs.times().len() as f64;
            self.laws.doubts.push(Doubt::TooShort(crate::symbolic::simplest(1.1 * rows, 0.1 * rows).1 as usize));
        }
    }

    /// A function of the positions that keeps its value has a rate of zero, however noisy the velocities are.
    fn add_rate_of(&mut self, sum: &Sum) {
        let (evidence, graph) = (self.inspector.evidence, Graph::new());
        let states = graph.inputs(&vec![Shape::SCALAR; evidence.runs.width()]);
        let names: Vec<_> = evidence.design.symbols.iter().cloned().zip(states.iter().copied()).collect();
        let value = formula::parse(&sum.text(&evidence.design.symbols), &graph, &names).expect("a sum is a formula");
        let motion: Vec<_> = evidence.pairs.iter().map(|pair| (states[pair.position], states[pair.velocity])).collect();
        let Some(form) = formula::print(formula::tidy(forward(&[value], &motion)[0], &[]), &names).map(Form::Formula)
        else {
            return;
        };
        let inspection = self.inspector.inspect(&form, &[]);
        if self.wants_more() && inspection.novelty > 0.2 {
            self.add(form, Vec::new(), None, &inspection, true);
        }
    }

    fn add_constant_columns(&mut self) {
        let evidence = self.inspector.evidence;
        for &state in evidence.design.still.iter().filter(|&&state| evidence.runs.is_constant(state)) {
            let (form, formula) = (Form::Formula(evidence.design.symbols[state].clone()), Sum::of(Term::state(state)));
            let (formula, kind) = (Some(Formula::exact(formula)), Kind::Constraint);
            let (is_confirmed, is_given, is_still) = (true, false, true);
            self.laws.found.push(Finding {
                form,
                weights: Vec::new(),
                formula,
                kind,
                is_confirmed,
                is_given,
                is_still,
                drift: 0.0,
            });
        }
    }
}
