//! Chooses among flows of formulas. Proposers suggest, the quickest first, and the evidence decides.

use super::trial::{Reach, Trial, Verdict};
use super::{Draft, Outcome, Rivals, formulas, switching};
use crate::estimate::STRONG;
use crate::search::{Finalist, Findings, MOST_SEARCHED, Skeleton, search};
use crate::{Evidence, Judge, Laws, Pace, Random};

/// A regression that leaves less than this share of the rates, beyond the noise, needs no other kind of regression.
const SHARP: f64 = 1e-3;
/// In deviations. Along less, a few smooth terms can imitate any other to many digits.
const LONG_PATH: f64 = 10.0;
const MOST_PATCHED: usize = 32;
const MOST_RIVALS: usize = 3;

/// The drafts that have been weighed, each with any further price.
struct Choice<'a> {
    trial: Trial<'a>,
    verdicts: Vec<(Verdict, f64)>,
    pace: Pace<'a>,
}

impl Choice<'_> {
    /// Weighs drafts in turn, until one explains the rows or the time is up.
    fn consider(&mut self, drafts: impl IntoIterator<Item = (Draft, f64)>) {
        for (draft, penalty) in drafts {
            if !self.verdicts.is_empty() && !self.pace.carry_on(1.0) {
                return;
            }
            if self.is_too_dear(&draft) {
                continue;
            }
            let verdict = self.trial.weigh(draft, self.pace);
            let (is_enough, switches) = (verdict.is_enough(), verdict.draft.switch.is_some());
            self.verdicts.push((verdict, penalty));
            self.rank();
            // A few long modes may explain the rows where more and shorter ones have the evidence.
            if is_enough && (!switches || self.verdicts[0].0.draft.switch.is_some()) {
                return;
            }
        }
    }

    /// Whether the best leaves only noise, at less than half a draft's price. Fitting drops some terms, but not so many.
    fn is_too_dear(&self, draft: &Draft) -> bool {
        self.verdicts.first().filter(|best| best.0.is_enough()).is_some_and(|(best, _)| {
            let tariff = self.trial.tariff(best.redundancy, best.deviance);
            let price = |draft: &Draft| draft.price(&tariff) + tariff.numbers(draft.count());
            price(draft) > 2.0 * price(&best.draft)
        })
    }

    fn rank(&mut self) {
        let richest = self.verdicts.iter().map(|own| &own.0).min_by(|a, b| a.deviance.total_cmp(&b.deviance));
        let redundancy = richest.map_or(1.0, |own| own.redundancy);
        let score = |(own, penalty): &(Verdict, f64)| {
            let tariff = self.trial.tariff(redundancy, own.deviance);
            // Patches can imitate any smooth flow, so those that leave more than noise must halve its misses.
            let halving = tariff.cells * 4_f64.ln() * f64::from(own.draft.switch.is_some() && !own.is_enough());
            (own.deviance + halving) / redundancy + tariff.numbers(own.numbers) + own.draft.price(&tariff) + penalty
        };
        self.verdicts.sort_by(|a, b| score(a).total_cmp(&score(b)));
    }

    /// Whether the best explains the rows with so few terms that it cannot be imitating something else.
    fn is_settled(&self) -> bool {
        self.verdicts.first().is_some_and(|(best, _)| best.draft.is_short() && best.is_enough())
    }

    fn is_explained(&self) -> bool {
        self.verdicts.first().is_some_and(|best| best.0.reach > Reach::Nowhere)
    }
}

/// The search's finalists as drafts, begun from a regression's.
fn searched(evidence: &Evidence<'_>, seed: &Draft, pace: Pace<'_>) -> (Vec<Draft>, Findings) {
    let (plain, moving) = (formulas::kinematics(evidence), evidence.design.moving());
    let open: Vec<usize> = moving.iter().copied().filter(|&state| plain.rates[state].is_none()).collect();
    let rates = Skeleton::rates(|row, holes, _| {
        let velocity =
            |state: usize| evidence.pairs.iter().find(|pair| pair.position == state).map(|pair| row[pair.velocity]);
        moving
            .iter()
            .filter_map(|state| open.binary_search(state).map_or_else(|_| velocity(*state), |hole| Some(holes[hole])))
            .collect()
    });
    let read: Vec<usize> =
        moving.iter().copied().chain((plain.rates.len()..evidence.runs.width()).step_by(2)).collect();
    let skeleton = Skeleton { rates: &rates, holes: vec![read; open.len()], constants: Vec::new() };
    let findings = search(
        evidence,
        &skeleton,
        &open.iter().map(|&state| seed.rates[state].clone().unwrap_or_default()).collect::<Vec<_>>(),
        pace,
    );
    let draft = |sums: &[crate::symbolic::Sum]| {
        let mut draft = seed.clone();
        open.iter().zip(sums).for_each(|(&state, sum)| draft.rates[state] = Some(sum.clone()));
        draft
    };
    (findings.finalists.iter().map(|own| draft(&own.sums)).collect(), findings)
}

/// The flow of formulas that has the most evidence.
pub fn find_formulas(judge: &Judge<'_>, laws: &Laws, may_switch: bool, random: &mut Random, pace: Pace<'_>) -> Outcome {
    let evidence = judge.evidence;
    let is_sharp = |draft: &Draft| draft.most_left() < SHARP.max(5.0 * evidence.noise_level());
    let stencil = formulas::by_stencil(evidence, pace);
    let seed = stencil.as_ref().is_none_or(|draft| !is_sharp(draft)).then(|| formulas::by_regression(evidence, pace));
    let mut regressions: Vec<Draft> = stencil.into_iter().chain(seed.clone()).collect();
    let numbers = regressions.iter().map(Draft::count).min().unwrap_or(0);
    let (mut mechanics, plain) = (formulas::by_mechanics(evidence, laws, pace), |draft| (draft, 0.0));
    let mut switches = may_switch.then_some(|| switching::by_switching(evidence, random, pace));
    // Modes that need long formulas are patches of something smooth. Under noise they begin with terms to spare.
    let is_mode = |draft: &Draft| draft.is_short() || evidence.is_noisy() && draft.count() <= MOST_PATCHED;
    let mut patches =
        move || switches.take().map_or(Vec::new(), |mut drafts| drafts()).into_iter().filter(is_mode).map(plain);
    let (nothing, mut finalists, mut findings) = (Findings::default(), Vec::new(), Findings::default());
    let choose = |findings| Choice { trial: Trial::new(evidence, numbers, findings), verdicts: Vec::new(), pace };
    let mut choice = choose(&nothing);

    // Many formulas agree on a constraint and fail off it, and no data can tell them apart. Lagrange's equations hold.
    let is_bound = laws.has_rods(evidence) && !mechanics.is_empty();
    if is_bound || !evidence.is_noisy() && !regressions.iter().any(is_sharp) {
        choice.consider(mechanics.drain(..).map(plain));
    }
    // Clean rows over a long way leave no doubt of a short draft that fits them, and these drafts come quickly.
    let is_telling = !evidence.is_noisy() && evidence.path() > LONG_PATH;
    if is_telling && !choice.is_explained() {
        choice.consider(regressions.drain(..).chain(mechanics.drain(..)).map(plain));
    }
    if is_telling && !choice.is_explained() {
        choice.consider(patches());
    }
    if let Some(seed) =
        seed.filter(|_| !is_bound && !choice.is_settled() && evidence.design.moving().len() <= MOST_SEARCHED)
    {
        (finalists, findings) = searched(evidence, &seed, pace);
        choice = if choice.verdicts.is_empty() { choose(&findings) } else { choice };
        choice.consider(finalists.iter().cloned().zip(findings.finalists.iter().map(|own| own.penalty)));
    }
    if !choice.is_explained() {
        let flight = (!evidence.estimated.is_empty()).then(|| formulas::by_flight(evidence, pace));
        choice.consider(flight.into_iter().chain(regressions).map(plain));
    }
    if !choice.is_settled() {
        choice.consider(mechanics.into_iter().map(plain));
    }
    if !choice.is_settled() {
        choice.consider(patches());
    }
    let Verdict { draft, reach, has_outliers, saw_all, .. } = choice.verdicts.swap_remove(0).0;
    let reach = if reach > Reach::Briefly && evidence.random_walk().is_some() { Reach::Briefly } else { reach };
    let model = draft.candidate(evidence);
    let is_near = |(_, own): &(Draft, &Finalist)| {
        own.behind < STRONG && evidence.is_noisy() && reach > Reach::Nowhere && pace.carry_on(1.0)
    };
    let others = finalists.into_iter().zip(&findings.finalists).filter(is_near);
    let others = others
        .filter(|(other, _)| !other.has_terms_of(&draft))
        .take(MOST_RIVALS)
        .map(|(other, _)| choice.trial.weigh(other, pace).draft.candidate(evidence));
    Outcome {
        error: judge.error(&model),
        rivals: Rivals::among(evidence, &model, others.collect(), random),
        model,
        draft: Some(draft),
        reach,
        has_outliers,
        is_final: reach >= Reach::Loosely && saw_all && evidence.is_noisy(),
        steps: 0,
        is_double: true,
        broke_down: false,
    }
}
