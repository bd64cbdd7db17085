//! Finds the flow: formulas, networks or both, whichever predicts held-out runs best.

mod causes;
mod choice;
mod draft;
mod forcing;
mod formulas;
mod networks;
mod rivals;
mod switching;
mod trial;

use saltus_solve::Projection;

use crate::{Base, Candidate, Evidence, Form, Judge, Kind, Law, Laws, Pace, Random};
pub use causes::Cause;
pub use choice::find_formulas;
pub use draft::Draft;
pub use networks::GOOD_ENOUGH;
use networks::School;
pub use rivals::Rivals;
pub use trial::Reach;

/// Formulas that leave more than this share of the rates are no help to a network.
const MOST_LEFT: f64 = 0.5;
/// With fewer measured cells than the smallest network has weights in one layer, it would only learn them by heart.
pub const FEWEST_CELLS: usize = 128;

/// Held-out predictions that miss by more than this many deviations have a cause, even if it cannot be seen.
const POOR: f64 = 0.1;

/// What the user has decided.
pub struct Wishes {
    pub base: Option<Base>,
    pub has_library: bool,
    pub is_paper: bool,
    pub is_double: Option<bool>,
    pub steps: Option<usize>,
    pub width: Option<usize>,
    pub depth: Option<usize>,
}

#[derive(Clone)]
pub struct Outcome {
    pub model: Candidate,
    /// If the flow is all formulas, those.
    pub draft: Option<Draft>,
    /// As the [`Judge`] has it.
    pub error: f64,
    pub reach: Reach,
    /// Whether some row is missed by far more than noise would.
    pub has_outliers: bool,
    pub rivals: Rivals,
    /// Whether they were fitted to every row, so that no part of the data could tell their numbers better.
    pub is_final: bool,
    pub steps: usize,
    pub is_double: bool,
    pub broke_down: bool,
}

impl Outcome {
    /// Whether it is formulas that leave nothing of windows of the data but noise.
    pub fn explains_all(&self) -> bool {
        self.reach > Reach::Nowhere
    }

    /// Why the data does not confirm it, if that can be told.
    pub fn cause(&self, evidence: &Evidence<'_>) -> Option<Cause> {
        // Chaos may be why a flow that follows windows goes astray.
        let misses = self.error > POOR.max(2.0 * evidence.noise_level()) && !self.explains_all();
        (self.reach < Reach::Loosely).then(|| evidence.cause().or(misses.then_some(Cause::Unseen)))?
    }
}

/// Two errors whose ratio is below this are as good. Noise is in both, and brings them closer.
fn margin(evidence: &Evidence<'_>) -> f64 {
    if evidence.is_noisy() { 1.05 } else { 1.3 }
}

/// The flow, with no laws yet: the formulas if they leave a network nothing to find, or else whichever predicts better.
pub fn find_flow(
    judge: &Judge<'_>,
    formulas: Option<Outcome>,
    laws: &Laws,
    wishes: &Wishes,
    random: &mut Random,
    pace: Pace<'_>,
) -> Outcome {
    let evidence = judge.evidence;
    let is_smooth = |own: &Outcome| own.model.design.equations.switches.is_empty();
    if let Some(formulas) = formulas
        .as_ref()
        .filter(|own| own.explains_all() || is_smooth(own) && own.error < GOOD_ENOUGH || evidence.has_few_cells())
    {
        return formulas.clone();
    }
    // A network is trained with no clock, and with fixed steps that would straddle a switch.
    let is_helpful =
        |draft: &Draft| draft.most_left() < MOST_LEFT && draft.switch.is_none() && !draft.is_timed(evidence);
    let helpful = formulas.as_ref().and_then(|formulas| formulas.draft.clone()).filter(is_helpful);
    let is_conservative = laws.decaying.is_empty() && laws.found.iter().any(|law| law.kind != Kind::Constraint);
    let school = School::new(judge, wishes);
    let networks = school.compete(school.entries(helpful, is_conservative && !evidence.is_cut), random, pace);
    // An error's logarithm is uncertain by one over the root of the deviations that it was measured along.
    let path = evidence.split.judged().iter().map(|span| span.rows.len()).sum::<usize>() as f64 / evidence.stride;
    let margin = margin(evidence).max(path.max(1.0).powf(-0.5).exp());
    // Patches can imitate a smooth flow, so they have to be good, and clearly better than a network.
    let wins = |formulas: &Outcome| match is_smooth(formulas) {
        true => formulas.error < 0.5 && formulas.error <= margin * networks.error,
        false => formulas.error < (3.0 * evidence.noise_level()).min(0.5 * networks.error),
    };
    formulas.filter(wins).unwrap_or(networks)
}

/// The paper's way: the flow and `count` invariants are trained together, through the projection.
pub fn follow_paper(
    judge: &Judge<'_>,
    (given, count): (&[String], usize),
    projection: Projection,
    wishes: &Wishes,
    random: &mut Random,
    pace: Pace<'_>,
) -> Outcome {
    let school = School::new(judge, wishes);
    let entry = &school.entries(None, false)[0];
    let recipe = school.recipe(entry, 1);
    let mut design = school.design(entry, &recipe);
    let layers = design.network.as_ref().map(|network| network.layers.clone());
    let learned = (count > 0).then_some(Form::Network { count, quadratic: None, layers });
    let forms = given.iter().cloned().map(Form::Formula).chain(learned);
    design.laws = forms.map(|form| Law { form, is_kept: true }).collect();
    let projection = if design.laws.is_empty() { Projection::None } else { projection };
    school.train(design, &recipe, projection, random, pace)
}

/// Gives a flow the laws. It keeps those that were given, and those that do not harm held-out predictions.
pub fn keep_laws(judge: &Judge<'_>, outcome: &mut Outcome, laws: &Laws, projection: Projection) {
    let (is_explained, model) = (outcome.explains_all(), &mut outcome.model);
    model.design.laws = laws.found.iter().map(|law| Law { form: law.form.clone(), is_kept: law.is_given }).collect();
    model.weights.extend(laws.found.iter().flat_map(|law| &law.weights));
    let optional: Vec<usize> =
        (0..laws.found.len()).filter(|&k| !laws.found[k].is_given && !laws.found[k].is_still).collect();
    if projection == Projection::None {
        return model.design.laws.iter_mut().for_each(|law| law.is_kept = false);
    }
    // Beside noise, a law that is slightly wrong would seem to do no harm to a flow that is right. Lagrange's
    // equations are made of the laws.
    let follower = (is_explained && judge.evidence.is_noisy() && model.design.equations.mechanics.is_none())
        .then(|| judge.following(model));
    if follower.is_some() {
        outcome.error = 0.01 * judge.evidence.noise_level();
    }
    let judge = follower.as_ref().unwrap_or(judge);
    model.solving.projection = projection;
    // A law's use shows over longer times than are held out, so a confirmed one has only to do little harm.
    let room = |&index: &usize| match &laws.found[index] {
        law if !law.is_confirmed => 1.0,
        law if law.kind != Kind::Varying && !judge.evidence.estimated.is_empty() => 3.0,
        _ => margin(judge.evidence).max(1.15),
    };
    let mut attempt = |indices: &[usize], error: f64| {
        indices.iter().for_each(|&index| model.design.laws[index].is_kept = true);
        let now = judge.error(model);
        let is_fine = now <= error * indices.iter().map(room).fold(f64::INFINITY, f64::min);
        indices.iter().for_each(|&index| model.design.laws[index].is_kept = is_fine);
        is_fine.then_some(if follower.is_some() { error } else { now })
    };
    let (confirmed, mut rest): (Vec<usize>, Vec<usize>) =
        optional.into_iter().partition(|&k| laws.found[k].is_confirmed);
    match (!confirmed.is_empty()).then(|| attempt(&confirmed, outcome.error)).flatten() {
        Some(error) => outcome.error = error,
        None if confirmed.len() > 1 => drop(rest.splice(..0, confirmed.into_iter().take(16))),
        None => {}
    }
    for index in rest {
        outcome.error = attempt(&[index], outcome.error).unwrap_or(outcome.error);
    }
    if !model.design.laws.iter().any(|law| law.is_kept) {
        model.solving.projection = Projection::None;
    }
}
