//! Chooses among flows of formulas.

use super::polish::Reach;
use super::{Draft, Outcome, Wishes, formulas, switching};
use crate::{Evidence, Judge, Laws, Pace, Random};

/// A regression that leaves less than this is tried before Lagrange's equations, as it reads better.
const SHARP: f64 = 1e-3;
const FEW_ROWS: usize = 5000;
/// Polishing reaches every row for so many terms, in twice as many pieces.
const FEW: usize = 20;

/// Whether the data is a few hundred rows of positions. A network then learns the rows rather than the flow, and the
/// few that are held out cannot show it.
pub fn is_short_track(evidence: &Evidence<'_>) -> bool {
    evidence.is_noisy() && !evidence.estimated.is_empty() && evidence.split.intervals() < 500
}

fn is_few(evidence: &Evidence<'_>) -> bool {
    evidence.is_noisy() && evidence.split.intervals() < FEW_ROWS
}

/// The likeliest drafts, in the order in which they are tried.
fn first_drafts(evidence: &Evidence<'_>, laws: &Laws, pace: Pace<'_>) -> Vec<Draft> {
    let (noise, stencil) = (evidence.noise_level(), formulas::by_stencil(evidence, pace));
    // A stencil that fits leaves nothing for a formula of each point's own to find.
    let is_open = stencil.as_ref().is_none_or(|draft| draft.most_left() > SHARP.max(5.0 * noise));
    let mut drafts: Vec<Draft> =
        stencil.into_iter().chain(is_open.then(|| formulas::by_regression(evidence, pace))).collect();
    let is_sharp = |draft: &Draft| draft.most_left() < SHARP || draft.is_short() && draft.most_left() < 5.0 * noise;
    // On a constraint, regression has many formulas to choose from, and those fail off it.
    let at = if drafts.iter().any(is_sharp) && !laws.has_rods(evidence) { drafts.len() } else { 0 };
    drafts.splice(at..at, formulas::by_mechanics(evidence, laws, pace));
    drafts
}

/// The best of the drafts so far.
struct Choice<'a> {
    judge: &'a Judge<'a>,
    has_rods: bool,
    best: Option<Outcome>,
    /// Whether it explains the rows throughout.
    is_whole: bool,
    /// Whether mechanics speaks for it, so that another has to halve its error, and again for a term or two more.
    is_favoured: bool,
    terms: usize,
}

impl Choice<'_> {
    fn explains_all(&self) -> bool {
        self.best.as_ref().is_some_and(|best| best.explains_all)
    }

    /// Whether a draft with fewer terms might still be found.
    fn may_shorten(&self) -> bool {
        !self.is_whole || self.terms > 2
    }

    fn consider(&mut self, mut draft: Draft, is_flight: bool) {
        let (evidence, noise) = (self.judge.evidence, self.judge.evidence.noise_level());
        let is_near = is_flight
            || draft.machine.is_some()
            || draft.most_left() < if draft.is_short() { 0.3 } else { 0.02_f64.max(3.0 * noise) };
        let reach = if is_near { draft.polish(evidence) } else { Reach::Nowhere };
        let (model, is_rigid) = (draft.candidate(evidence), self.has_rods && draft.machine.is_some());
        let (error, terms) = (self.judge.error(&model), draft.coefficients().len());
        let lead =
            if self.is_favoured { 0.5_f64.powi(terms.saturating_sub(self.terms).clamp(1, 3) as i32) } else { 1.0 };
        let is_best = self.best.as_ref().is_none_or(|best| error < lead * best.error);
        // The judge's starts are noisy, and may have a rod stretching. Those of polishing were fitted.
        let predicts = error < 0.3 || is_rigid && reach == Reach::Throughout;
        let is_as_good = error < 3.0 * noise && !self.has_rods && !self.is_favoured;
        let explains_all = reach >= Reach::Briefly && (is_best || is_as_good) && predicts;
        let is_whole = explains_all && reach == Reach::Throughout;
        let wins = match self.is_whole {
            true => is_whole && terms < self.terms,
            false => is_whole || (is_best || explains_all) && !self.explains_all(),
        };
        if wins {
            (self.is_whole, self.terms) = (is_whole, terms);
            self.is_favoured = is_rigid || is_flight && reach >= Reach::Nearly;
            self.best = Some(Outcome {
                model,
                draft: Some(draft),
                error,
                explains_all,
                is_final: is_whole && is_few(evidence) && terms <= FEW && evidence.split.training.len() <= 2 * FEW,
                steps: 0,
                is_double: true,
                broke_down: false,
            });
        }
    }
}

/// The first flow of formulas that explains all, or else the one that predicts best. Little noisy data is explained by
/// several, and there the shortest is sought.
pub fn best_formulas(
    judge: &Judge<'_>,
    laws: &Laws,
    wishes: &Wishes,
    random: &mut Random,
    pace: Pace<'_>,
) -> Option<Outcome> {
    let (evidence, has_rods) = (judge.evidence, laws.has_rods(judge.evidence));
    let mut choice = Choice { judge, has_rods, best: None, is_whole: false, is_favoured: false, terms: 0 };
    let is_small = is_few(evidence) && evidence.design.inputs == 0 && evidence.estimated.len() <= 1;
    let is_open = |choice: &Choice<'_>| !choice.is_whole && (is_small || !choice.explains_all()) && pace.report(1.0);
    if is_short_track(evidence) {
        choice.consider(formulas::by_flight(evidence, pace), true);
    }
    if !choice.is_whole {
        for draft in first_drafts(evidence, laws, pace) {
            if is_open(&choice) {
                choice.consider(draft, false);
            }
        }
    }
    if is_small && choice.may_shorten() {
        for draft in formulas::by_every_term(evidence) {
            if choice.may_shorten() && pace.report(1.0) {
                choice.consider(draft, false);
            }
        }
    }
    if wishes.may_switch && is_open(&choice) {
        for draft in switching::by_switching(evidence, random, pace) {
            if is_open(&choice) {
                choice.consider(draft, false);
            }
        }
    }
    choice.best
}
