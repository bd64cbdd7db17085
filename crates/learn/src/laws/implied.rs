//! The laws of a flow of formulas that explains noisy data. Its own runs are clean, and show what the noise hides.

use saltus_data::Runs;

use super::coefficients::estimate;
use super::columns::Probe;
use super::decay::drained_energy;
use super::verdict::{Claim, EXACT, Verdict};
use super::{Finder, Formula, Laws};
use crate::symbolic::Term;
use crate::{Candidate, Evidence, Form, Noise, Pace, Split};

const RUNS: usize = 100;

impl Laws {
    /// Takes the flow's laws in place of these, unless they are fewer or longer.
    pub fn improve(&mut self, evidence: &Evidence<'_>, flow: &Candidate, pace: Pace<'_>) {
        let mut implied = laws_of_flow(evidence, flow, self.decaying.iter().any(|own| own.rate.is_some()), pace);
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

/// Those that the data bears out too, with standard errors from the data, and the flow's energy if that `is_drained`.
fn laws_of_flow(evidence: &Evidence<'_>, flow: &Candidate, is_drained: bool, pace: Pace<'_>) -> Laws {
    let windows = evidence.shots(&evidence.split.training, 30.0, [50, 500], RUNS);
    let (mut runs, width) = (Runs::of(evidence.runs.columns().to_vec()), evidence.runs.width());
    for (window, mut rows) in windows.iter().zip(flow.shooting(evidence, 0, windows.clone()).solutions()) {
        evidence.design.scaling.restore(&mut rows);
        runs.push_computed("", &window.record.times[..rows.len() / width], &rows);
    }
    let split = Split::new(&runs, 0.1, &mut rand::SeedableRng::seed_from_u64(0));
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
    for Formula { sum, .. } in model.laws.found.into_iter().filter(|law| law.drift < 1e-9).filter_map(|law| law.formula)
    {
        let form = Form::Formula(sum.text(&evidence.design.symbols));
        let inspection = data.inspector.inspect(&form, &[]);
        let claim = Claim { tolerance: EXACT, terms: sum.terms.len(), is_plain: true };
        let is_borne_out = match data.inspector.verdict(&inspection, claim) {
            Verdict::Holds => true,
            Verdict::OneCurve | Verdict::TooShort(_) if !sum.terms.iter().all(Term::is_linear) => false,
            _ => inspection.training.is_noise() && inspection.held_out.is_noise(),
        };
        // Among pieces, those in which impacts pile up unseen keep no law, and the flow has explained the others.
        if evidence.is_cut || is_borne_out {
            let estimates = estimate(&data.inspector, &probe, sum.terms.clone(), (0, sum.coefficients[0])).estimates;
            data.add(form, Vec::new(), Some(Formula { sum, estimates }), &inspection, true).drift =
                inspection.training.noise;
        }
    }
    data.add_constant_columns();
    data.laws
}
