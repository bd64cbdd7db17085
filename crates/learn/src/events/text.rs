//! A flow with its events, written as a model file. That is the form in which it is trained as a whole, and saved.

use std::f64::consts::TAU;
use std::fmt::Write;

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

fn standardised(design: &Design, state: usize) -> String {
    format!(
        "({} - {}) / {}",
        design.symbols[state],
        number(design.scaling.mean[state]),
        number(design.scaling.scale[state])
    )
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
        let seen = design.moving().into_iter().map(|state| standardised(design, state)).collect::<Vec<_>>().join(", ");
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

    /// The file. `laws` are projected on, and each kind's update keeps those of them that `keeps` lists for it.
    pub fn text(
        &self,
        evidence: &Evidence<'_>,
        parameters: usize,
        laws: &[(String, String)],
        keeps: &[Vec<String>],
    ) -> String {
        let (design, mut text) = (self.design(evidence), String::new());
        let mut line = |line: String| _ = writeln!(text, "{line}");
        let (symbols, scaling) = (&design.symbols, &design.scaling);
        line("[state]".to_owned());
        symbols.iter().zip(&scaling.mean).for_each(|(symbol, &mean)| line(format!("{symbol:?} = {mean:?}")));
        line("\n[parameters]".to_owned());
        (0..parameters).for_each(|index| line(format!("{} = {{ start = 1, learn = true }}", Design::parameter(index))));

        line("\n[networks]".to_owned());
        let mut declare = |name: &str, inputs: usize, hidden: &[usize], outputs: usize| {
            line(format!("{name} = {{ inputs = {inputs}, hidden = {hidden:?}, outputs = {outputs} }}"))
        };
        let features = |state: usize| match design.angles.iter().find(|angle| angle.state == state) {
            Some(angle) => ["sin", "cos"]
                .map(|f| {
                    format!(
                        "{f}({} * {})",
                        standardised(&design, state),
                        number(scaling.scale[state] * TAU / angle.period)
                    )
                })
                .to_vec(),
            None => vec![standardised(&design, state)],
        };
        let seen: Vec<String> = design.moving().into_iter().flat_map(features).collect();
        let sizes = design.network.as_ref().map_or(&[][..], |network| &network.sizes);
        let learned: Vec<usize> = (0..sizes.len()).filter(|&state| sizes[state] != 0.0).collect();
        design
            .network
            .iter()
            .for_each(|network| declare("flow_network", seen.len(), &network.layers.hidden, learned.len()));
        self.networks()
            .iter()
            .for_each(|(name, network)| declare(name, design.moving().len(), &HIDDEN, network.outputs));

        line("\n[flow]".to_owned());
        let rates = Design { network: None, ..design.clone() }.printed_rates(false, parameters);
        for (state, rate) in rates.into_iter().enumerate().filter(|(state, _)| !design.still.contains(state)) {
            let added = learned.binary_search(&state).map_or(String::new(), |output| {
                format!(
                    " + {} * flow_network({})[{output}]",
                    number(sizes[state] * scaling.scale[state]),
                    seen.join(", ")
                )
            });
            line(format!("{:?} = \"{}{added}\"", symbols[state], rate.unwrap_or_default()));
        }
        line("\n[invariants]".to_owned());
        laws.iter().for_each(|(name, formula)| line(format!("{name} = \"{formula}\"")));
        for (index, Described { when, is_rising, set, .. }) in
            self.describe(evidence, parameters).into_iter().enumerate()
        {
            let set: Vec<String> =
                set.iter().map(|(state, value, _)| format!("{:?} = \"{value}\"", symbols[*state])).collect();
            line(format!(
                "\n[[events]]\nwhen = \"{when}\"\ndirection = \"{}\"",
                if is_rising { "rising" } else { "falling" }
            ));
            line(format!("set = {{ {} }}\nkeep = {:?}", set.join(", "), keeps.get(index).cloned().unwrap_or_default()));
        }
        text
    }
}
