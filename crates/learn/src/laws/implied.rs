//! The laws of a flow of formulas. Its own runs are clean and start where they like, so they show what noise hides, and
//! tell a law from what merely holds along one curve.

use rand::{RngExt, SeedableRng};
use saltus_data::Runs;

use super::coefficients::estimate;
use super::columns::Probe;
use super::decay::drained_energy;
use super::search::RIGID;
use super::verdict::{Claim, EXACT, MANY_RUNS, Verdict};
use super::{Doubt, Finder, Formula, Laws};
use crate::symbolic::Term;
use crate::{Candidate, Evidence, Form, Noise, Pace, Random, Shooting, Split};

const RUNS: usize = 100;
/// How far from the data's states they start, in deviations.
const SCATTER: f64 = 0.2;

impl Laws {
    /// Whether a flow of formulas may show more than the data has. Many clean runs have shown all that its own would.
    pub fn may_improve(&self, evidence: &Evidence<'_>, explains_all: bool) -> bool {
        match evidence.is_cut {
            true => explains_all && self.found.is_empty(),
            false => evidence.is_noisy() || !explains_all || evidence.runs.len() < MANY_RUNS,
        }
    }

    /// Takes the flow's laws in place of these, unless they are fewer or longer. Unless whole runs have confirmed the flow,
    /// the data must bear each out.
    pub fn improve(&mut self, evidence: &Evidence<'_>, flow: &Candidate, is_confirmed: bool, pace: Pace<'_>) {
        if self.doubts.contains(&Doubt::NoCourse) {
            return;
        }
        let mut implied = self.of_flow(evidence, flow, is_confirmed, pace);
        if let ([own], Some(exact)) = (&mut self.decaying[..], implied.decaying.pop())
            && exact.quantity.terms.len() <= own.quantity.terms.len()
        {
            *own = exact;
        }
        let curved = |formula: &Formula| formula.sum.terms.iter().filter(|term| !term.is_linear()).count();
        let linear =
            |laws: &Laws| laws.found.iter().flat_map(|law| &law.formula).filter(|own| curved(own) == 0).count();
        // Where the data's search missed a linear law, a network has only made up for that.
        let networks_count = linear(self) >= linear(&implied);
        let merit = |laws: &Laws| {
            let size: usize = laws.found.iter().map(|law| law.formula.as_ref().map_or(1000, curved)).sum();
            (laws.found.iter().filter(|law| networks_count || law.formula.is_some()).count(), std::cmp::Reverse(size))
        };
        if !implied.found.is_empty() && merit(&implied) >= merit(self) {
            // With as many laws as can be, nothing is left to decay.
            self.decaying.retain(|_| implied.found.len() + 1 < evidence.design.moving().len());
            (self.found, self.doubts) = (implied.found, Vec::new());
        }
    }
}

/// Runs of the flow from near the data's states or, where those `are_bound` by constraints, from the states themselves.
fn own_runs(evidence: &Evidence<'_>, flow: &Candidate, are_bound: bool) -> Runs {
    let (scaling, mut random) = (&evidence.design.scaling, Random::seed_from_u64(0));
    let mut windows = evidence.shots(&evidence.split.training, 30.0, [50, 500], RUNS);
    if !are_bound {
        windows = windows.iter().cycle().take(windows.len().max(2 * MANY_RUNS)).cloned().collect();
    }
    for window in windows.iter_mut().filter(|_| !are_bound) {
        for state in evidence.design.moving() {
            let above_zero = window.start[state] + scaling.mean[state] / scaling.scale[state];
            let reach = if evidence.is_amount(state) { above_zero.abs().min(1.0) } else { 1.0 };
            window.start[state] += reach * random.random_range(-SCATTER..SCATTER);
        }
    }
    let (mut runs, width) = (Runs::of(evidence.runs.columns().to_vec()), evidence.runs.width());
    for (window, mut rows) in windows.iter().zip(flow.shooting(evidence, 0, windows.clone()).solutions()) {
        let reach = Shooting::WORST_MISS + window.record.rows.iter().fold(0.0, |most, x| x.abs().max(most));
        rows.truncate(width * rows.chunks(width).take_while(|row| row.iter().all(|x| x.abs() < reach)).count());
        scaling.restore(&mut rows);
        runs.push_computed("", &window.record.times[..rows.len() / width], &rows);
    }
    runs
}

impl Laws {
    /// Those that the data bears out too, with standard errors from the data, and the flow's energy if that is drained.
    fn of_flow(&self, evidence: &Evidence<'_>, flow: &Candidate, is_confirmed: bool, pace: Pace<'_>) -> Laws {
        let is_drained = self.decaying.iter().any(|own| own.rate.is_some());
        let are_bound =
            flow.design.equations.mechanics.as_ref().is_some_and(|own| !own.constraints.is_empty()) || evidence.is_cut;
        let (runs, width) = (own_runs(evidence, flow, are_bound), evidence.runs.width());
        let split = Split::new(&runs, 0.1, &mut Random::seed_from_u64(0));
        if split.training.is_empty() {
            return Laws::default();
        }
        let noise = Noise { raw: vec![0.0; width], deviation: vec![0.0; width], memory: 1 };
        let clean = Evidence {
            runs: &runs,
            unsmoothed: None,
            split: &split,
            noise,
            ranges: crate::ranges(&runs),
            ..evidence.clone()
        };
        let mut model = Finder::new(&clean, true);
        model.search_library(pace);

        let mut data = Finder::new(evidence, true);
        data.laws.decaying.extend(is_drained.then(|| drained_energy(&clean, model.laws.has_rods(&clean))).flatten());
        let probe = Probe::new(&data.inspector, true);
        for Formula { sum, .. } in
            model.laws.found.into_iter().filter(|law| law.drift < 1e-9).filter_map(|law| law.formula)
        {
            let form = Form::Formula(sum.text(&evidence.design.symbols));
            let inspection = data.inspector.inspect(&form, &[]);
            let claim = Claim { tolerance: EXACT, terms: sum.terms.len(), is_plain: true };
            let is_near = inspection.training.excess.max(inspection.training.drift - 2.0 * inspection.training.noise)
                < RIGID * data.inspector.motion;
            let is_borne_out = match data.inspector.verdict(&inspection, claim) {
                Verdict::Holds => true,
                _ if !are_bound => is_confirmed || is_near,
                Verdict::OneCurve | Verdict::TooShort(_) if !sum.terms.iter().all(Term::is_linear) => false,
                _ => inspection.training.is_noise() && inspection.held_out.is_noise(),
            };
            // Among pieces, those in which impacts pile up unseen keep no law, and the flow has explained the others.
            if evidence.is_cut || is_borne_out {
                let estimates =
                    estimate(&data.inspector, &probe, sum.terms.clone(), (0, sum.coefficients[0])).estimates;
                data.add(form, Vec::new(), Some(Formula { sum, estimates }), &inspection, true).drift =
                    inspection.training.noise;
            }
        }
        data.add_constant_columns();
        data.laws
    }
}
