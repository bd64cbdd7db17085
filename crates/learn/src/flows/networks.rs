//! Flows with networks. The kinds race briefly, and the winner trains in longer rounds for as long as that pays.

use std::borrow::Cow;

use saltus_data::Runs;
use saltus_solve::{Projection, Scheme};

use super::draft::Draft;
use super::formulas::kinematics;
use super::{Outcome, Reach, Wishes};
use crate::{
    Base, Candidate, Design, Evidence, FlowNetwork, Judge, Layers, Pace, Random, Recipe, Smoother, Training, train,
};

const RACE_STEPS: usize = 1500;
/// A sample's increment should be this many times the noise.
const CLARITY: f64 = 15.0;
/// Held-out predictions this good need no longer round.
pub const GOOD_ENOUGH: f64 = 5e-4;
/// The last round is for at least this many rows, in which each is seen some hundred times.
const PLENTY: usize = 100_000;

/// What networks are trained on.
pub struct School<'a> {
    pub judge: &'a Judge<'a>,
    pub wishes: &'a Wishes,
    runs: Cow<'a, Runs>,
    lag: usize,
}

/// A flow that a network is to complete.
#[derive(Clone)]
pub struct Entry {
    base: Base,
    draft: Draft,
}

impl Evidence<'_> {
    /// The rows that a sample has to step over to rise above the noise.
    pub fn lag(&self) -> usize {
        ((CLARITY * self.noise_level()).min(0.4) * self.stride).clamp(1.0, 64.0) as usize
    }
}

impl<'a> School<'a> {
    pub fn new(judge: &'a Judge<'a>, wishes: &'a Wishes) -> Self {
        let evidence = judge.evidence;
        let (mut runs, mut lag) = (Cow::Borrowed(evidence.runs), 1);
        if !wishes.is_paper && evidence.lag() > 1 {
            let raw = evidence.raw_states();
            if !raw.is_empty() {
                Smoother::denoise(runs.to_mut(), &raw);
            }
            // Between the rows that a sample steps over, an input is not a line.
            lag = if evidence.design.inputs == 0 { evidence.lag() } else { 1 };
        }
        School { judge, wishes, runs, lag }
    }

    /// The kinds of network worth trying. `draft` is the best flow of formulas, if they explain most of the rates.
    pub fn entries(&self, draft: Option<Draft>, is_conservative: bool) -> Vec<Entry> {
        let evidence = self.judge.evidence;
        let plain = |base| Entry { base, draft: kinematics(evidence) };
        if let Some(base) = self.wishes.base {
            return vec![plain(base)];
        }
        let base = if evidence.design.grid.is_some() { Base::Cnn } else { Base::Node };
        let mut entries = vec![plain(base)];
        if self.wishes.is_paper {
            return entries;
        }
        entries.extend((base == Base::Cnn && evidence.runs.width() <= 32).then(|| plain(Base::Node)));
        let is_paired = 2 * evidence.couplings.len() == evidence.design.moving().len();
        entries.extend((is_conservative && is_paired && evidence.design.inputs == 0).then(|| plain(Base::Hnn)));
        entries.extend(draft.map(|draft| Entry { base: if draft.on_grid { base } else { Base::Node }, draft }));
        entries
    }

    /// The entry's system, with a network of the recipe's size.
    pub fn design(&self, Entry { base, draft }: &Entry, recipe: &Recipe) -> Design {
        let evidence = self.judge.evidence;
        let is_hamiltonian = *base == Base::Hnn;
        let mut design = if is_hamiltonian { evidence.design.clone() } else { draft.candidate(evidence).design };
        let mut sizes = vec![0.0; evidence.runs.width()];
        for state in design.moving() {
            let is_settled = !is_hamiltonian && evidence.pairs.iter().any(|pair| pair.position == state);
            let share = if is_hamiltonian { 1.0 } else { (2.0 * draft.left[state]).clamp(0.02, 1.0) };
            sizes[state] = if is_settled { 0.0 } else { share * design.scaling.rate[state] };
        }
        let kernels = match base {
            Base::Cnn if recipe.is_paper => vec![3; recipe.depth + 1],
            Base::Cnn => vec![5],
            _ => Vec::new(),
        };
        let pairs = if is_hamiltonian { evidence.couplings.clone() } else { Vec::new() };
        let layers = Layers { hidden: vec![recipe.width; recipe.depth], kernels };
        design.network = Some(FlowNetwork { base: *base, layers, pairs, sizes });
        design
    }

    /// The recipe of a round: 0 is the race.
    pub fn recipe(&self, entry: &Entry, round: usize) -> Recipe {
        let (evidence, wishes) = (self.judge.evidence, self.wishes);
        let usual = (evidence.split.intervals() / 2).clamp(4000, 20_000);
        let steps = [RACE_STEPS.max(usual / 5), usual, if wishes.has_library { 40_000 } else { 150_000 }][round];
        let width = (2 * evidence.design.moving().len()).next_multiple_of(16).clamp(64, 512);
        let recipe = match entry.base {
            _ if wishes.is_paper => Recipe::paper(),
            // Each sample holds a row for every point.
            Base::Cnn => Recipe { batch: 32, ..Recipe::standard(32, steps) },
            _ if round == 2 => {
                Recipe::standard(width.max(if wishes.has_library { 96 } else { 128 }), steps * 64 / width)
            }
            _ => Recipe::standard(width, steps),
        };
        let (width, depth) = (wishes.width.unwrap_or(recipe.width), wishes.depth.unwrap_or(recipe.depth));
        let steps = wishes
            .steps
            .map_or(recipe.steps, |steps| if round == 0 { recipe.steps.min(steps.div_ceil(3)) } else { steps });
        Recipe {
            width,
            depth,
            steps,
            stages: if wishes.steps.is_some() { usize::MAX } else { recipe.stages },
            optimizer: if wishes.is_paper { recipe.optimizer } else { Recipe::standard(width, steps).optimizer },
            ..recipe
        }
    }

    pub fn train(
        &self,
        design: Design,
        recipe: &Recipe,
        projection: Projection,
        random: &mut Random,
        pace: Pace<'_>,
    ) -> Outcome {
        let (split, weights) = (self.judge.evidence.split, &design.initial_weights(random));
        let training =
            Training { runs: &self.runs, split, design: &design, lag: self.lag, weights, projection, recipe };
        // Formulas may need the range and the digits of f64.
        let has_formulas = design.has_formulas() || design.laws.iter().any(|law| law.form.formula().is_some());
        let is_double = self.wishes.is_double.unwrap_or(has_formulas);
        let trained =
            if is_double { train::<f64>(&training, random, pace) } else { train::<f32>(&training, random, pace) };
        let scheme = Some(Scheme::new(trained.scheme.method, trained.scheme.substeps.div_ceil(self.lag)));
        let solving = crate::Solving { projection, step: split.step, scheme };
        let model = Candidate { design, weights: trained.weights, solving };
        // The paper's recipe has no rival to be judged against.
        let error = if recipe.is_paper { f64::NAN } else { self.judge.error(&model) };
        Outcome {
            model,
            draft: None,
            error,
            reach: Reach::Nowhere,
            has_outliers: true,
            rivals: Default::default(),
            is_final: false,
            steps: trained.steps,
            is_double,
            broke_down: trained.broke_down,
        }
    }

    pub fn compete(&self, mut entries: Vec<Entry>, random: &mut Random, pace: Pace<'_>) -> Outcome {
        let evidence = self.judge.evidence;
        let mut run = |entry: &Entry, round: usize, pace: Pace<'_>| {
            let recipe = self.recipe(entry, round);
            self.train(self.design(entry, &recipe), &recipe, Projection::None, random, pace)
        };
        let (count, mut raced) = (entries.len() as f64, Vec::new());
        for (index, entry) in entries.iter().enumerate().filter(|_| count > 1.0) {
            if index == 0 || pace.report(0.1 * index as f64 / count) {
                raced.push((
                    index,
                    run(entry, 0, pace.part(0.1 * index as f64 / count, 0.1 * (index + 1) as f64 / count)),
                ));
            }
        }
        // A Hamiltonian's errors do not add up, which shows only over longer times than are held out.
        let rank = |(index, outcome): &(usize, Outcome)| {
            outcome.error / if entries[*index].base == Base::Hnn { 2.0 } else { 1.0 }
        };
        let (winner, raced) = raced.into_iter().min_by(|a, b| rank(a).total_cmp(&rank(b))).unzip();
        let (entry, from) = (entries.swap_remove(winner.unwrap_or(0)), if raced.is_some() { 0.1 } else { 0.0 });
        let may_go_on = self.wishes.steps.is_none() && evidence.split.intervals() >= PLENTY && evidence.lag() == 1;
        let middle = if may_go_on { 0.25 } else { 1.0 };
        let better =
            |a: Outcome, b: Outcome| if b.error <= a.error || b.error.is_nan() && a.error.is_nan() { b } else { a };
        let best = match raced {
            Some(raced) if !pace.report(from) => raced,
            Some(raced) => better(raced, run(&entry, 1, pace.part(from, middle))),
            None => run(&entry, 1, pace.part(from, middle)),
        };
        let pays = best.error > GOOD_ENOUGH.max(2.0 * evidence.noise_level());
        if may_go_on && pays && pace.report(middle) {
            better(best, run(&entry, 2, pace.part(middle, 1.0)))
        } else {
            best
        }
    }
}
