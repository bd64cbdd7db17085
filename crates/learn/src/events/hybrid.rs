//! A flow with its events.

use saltus_model::{Description, EventEntry, Formula, Invariant, NamedNetwork, Network, Trigger};
use saltus_solve::Direction;

use super::networks::{HIDDEN, Learned};
use super::updates::{IMPULSE, impulse};
use super::{EventKind, When};
use crate::symbolic::{Coefficients, Term, number};
use crate::{Design, Evidence, Outcome};

#[derive(Clone)]
pub struct Hybrid {
    pub flow: Outcome,
    pub kinds: Vec<EventKind>,
}

/// A kind of event in formulas. Where it has a network, it calls that.
pub struct Described {
    pub when: String,
    pub is_rising: bool,
    pub guard_is_formula: bool,
    /// Each state that jumps, its new value, and whether that is a formula.
    pub set: Vec<(usize, String, bool)>,
}

impl Hybrid {
    /// The numbers of the formulas that the data has to settle.
    pub fn coefficients(&mut self) -> Coefficients<'_> {
        let mut all =
            self.flow.draft.as_mut().filter(|_| !self.flow.is_final).map_or(Vec::new(), |draft| draft.coefficients());
        for kind in &mut self.kinds {
            if let When::Formula(guard) = &mut kind.when
                && !(guard.is_pinned && guard.sum.terms.len() == 2)
            {
                // A guard's scale does not show, but a clock's does.
                all.extend(
                    guard.sum.coefficients.iter_mut().zip(&mut guard.sum.terms).skip(usize::from(!guard.is_periodic)),
                );
            }
            all.extend(kind.formulas.iter_mut().flat_map(|(_, sum)| sum.coefficients.iter_mut().zip(&mut sum.terms)));
        }
        all.retain(|(coefficient, _)| **coefficient != 0.0);
        all
    }

    /// The same with the levels free that were pinned, if any were.
    pub fn unpinned(&self) -> Option<Hybrid> {
        let (mut free, mut any) = (self.clone(), false);
        for kind in &mut free.kinds {
            if let When::Formula(guard) = &mut kind.when {
                any |= std::mem::take(&mut guard.is_pinned);
            }
        }
        any.then_some(free)
    }

    /// The weights of the networks, in the file's order.
    pub fn weights(&self) -> Vec<f64> {
        let events = self.networks().into_iter().flat_map(|(_, network)| network.weights.clone());
        self.flow.model.weights.iter().copied().chain(events).collect()
    }

    fn networks(&self) -> Vec<(String, &Learned)> {
        let mut networks = Vec::new();
        for (kind, number) in self.kinds.iter().zip(1..) {
            if let When::Network(guard) = &kind.when {
                networks.push((format!("guard_network{number}"), guard));
            }
            networks.extend(kind.network.as_ref().map(|(_, update)| (format!("update_network{number}"), update)));
        }
        networks
    }

    pub fn describe(&self, evidence: &Evidence<'_>, parameters: usize) -> Vec<Described> {
        let (design, symbols) = (&evidence.design, evidence.design.timed_symbols());
        let seen = design
            .moving()
            .into_iter()
            .map(|state| design.standardised(state).to_string())
            .collect::<Vec<_>>()
            .join(", ");
        let describe = |(kind, index): (&EventKind, usize)| {
            let (when, is_rising) = match &kind.when {
                When::Formula(guard) if guard.is_periodic => (format!("sin({})", guard.sum.text(&symbols)), true),
                When::Formula(guard) => (guard.sum.text(&symbols), guard.is_rising),
                When::Network(_) => (format!("guard_network{index}({seen})"), true),
            };
            let formulas = kind.formulas.iter().map(|(state, sum)| {
                let push = || impulse(evidence, &when, *state, &symbols, parameters).unwrap_or("0".to_owned());
                let write = |term: &Term| match term.text(&|k| symbols[k].clone()) {
                    text if text.contains(IMPULSE) => text.replace(IMPULSE, &push()),
                    text => text,
                };
                (*state, sum.written(write), true)
            });
            let learned =
                kind.network.iter().flat_map(|(states, _)| states.iter().enumerate()).map(|(output, &state)| {
                    let scale = number(design.scaling.scale[state]);
                    (state, format!("{} + {scale} * update_network{index}({seen})[{output}]", symbols[state]), false)
                });
            let set = formulas.chain(learned).collect();
            Described { guard_is_formula: matches!(kind.when, When::Formula(_)), when, is_rising, set }
        };
        self.kinds.iter().zip(1..).map(describe).collect()
    }

    /// The flow as it is now, if its coefficients have changed.
    pub fn design(&self, evidence: &Evidence<'_>) -> Design {
        self.flow
            .draft
            .as_ref()
            .map_or_else(|| self.flow.model.design.clone(), |draft| draft.candidate(evidence).design)
    }

    /// The model. `laws` are projected on, and each kind's update keeps those of them that `keeps` lists for it.
    pub fn model(
        &self,
        evidence: &Evidence<'_>,
        parameters: usize,
        laws: &[(String, String)],
        keeps: &[Vec<String>],
    ) -> Result<Description, String> {
        let design = Design { laws: Vec::new(), ..self.design(evidence) };
        let mut model = design.describe(parameters)?;
        // Its guards and updates were found in the data's own units.
        model.state.iter_mut().for_each(|state| (state.mean, state.scale) = (0.0, 1.0));
        let network = |(name, own): (String, &Learned)| {
            NamedNetwork::new(&name, 0, Network::new(design.moving().len(), &HIDDEN, own.outputs))
        };
        model.networks.extend(self.networks().into_iter().map(network));
        let law =
            |(name, text): &(String, String)| Ok(Invariant { formula: Formula::parse(name, 0, text)?, is_kept: true });
        model.invariants = laws.iter().map(law).collect::<Result<_, String>>()?;
        let event = |(index, Described { when, is_rising, set, .. }): (usize, Described)| {
            Ok(EventEntry {
                direction: if is_rising { Direction::Rising } else { Direction::Falling },
                set: set
                    .iter()
                    .map(|(state, value, _)| Formula::parse(&design.symbols[*state], 0, value))
                    .collect::<Result<_, _>>()?,
                keep: keeps.get(index).cloned().unwrap_or_default(),
                ..EventEntry::new(Formula::parse(&format!("event{}", index + 1), 0, &when)?, Trigger::Guard)
            })
        };
        model.events =
            self.describe(evidence, parameters).into_iter().enumerate().map(event).collect::<Result<_, String>>()?;
        Ok(model)
    }
}
