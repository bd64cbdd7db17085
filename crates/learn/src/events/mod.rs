//! Finds where runs jump, sorts the jumps into kinds by the guard that they lie on, and learns each kind's update.

mod breaks;
mod corners;
mod guards;
mod hybrid;
mod networks;
mod passage;
mod updates;

pub use breaks::{Break, NOTABLE, cut, find_breaks};
pub use hybrid::{Described, Hybrid};

use crate::symbolic::Sum;
use crate::{Candidate, Evidence, Pace, Random};
use guards::{Guard, Search};
use networks::Learned;
use passage::{Nature, Passage};
use updates::Jumps;

/// The fewest events that a formula, and that a network, is learned from.
const FEWEST: usize = 3;
const FEWEST_FOR_NETWORK: usize = 30;
const BEYOND_CHANCE: usize = 10;
/// A formula that leaves more than this share of a jump gives way to a network.
const MOST_LEFT: f64 = 0.02;
const MOST_LEARNED_FROM: usize = 3000;

#[derive(Clone)]
enum When {
    Formula(Guard),
    Network(Learned),
}

#[derive(Clone)]
pub struct EventKind {
    when: When,
    /// The states that formulas set, and those that a network adds to.
    formulas: Vec<(usize, Sum)>,
    network: Option<(Vec<usize>, Learned)>,
    /// Where the data shows it.
    pub breaks: Vec<Break>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// Too few are alike, or they lie on no guard that smooth steps avoid.
    Rare,
    /// The rows are too far apart to show one event by itself.
    Unresolved,
}

#[derive(Default)]
pub struct Events {
    pub kinds: Vec<EventKind>,
    /// Each with its likeliest time.
    pub unexplained: Vec<(Break, f64, Reason)>,
    /// For each state, the miss in one step that the flow and the noise explain.
    pub tolerance: Vec<f64>,
    /// Outliers and faults of timing.
    pub glitches: usize,
    /// Whether the breaks are mostly fast passages of a smooth flow, which should be learned with the rest of it.
    pub are_smooth: bool,
}

fn jumps(passages: &[Passage], crossings: &[(usize, f64)]) -> Jumps {
    let clear = crossings.iter().filter(|&&(index, _)| passages[index].nature == Nature::Event);
    let clear = clear.step_by(crossings.len().div_ceil(MOST_LEARNED_FROM));
    let (arriving, leaving) =
        clear.map(|&(index, share)| (passages[index].arriving(share), passages[index].leaving(share))).unzip();
    Jumps { arriving, leaving }
}

/// Without `learns`, the breaks are only sorted and listed.
pub fn find_events(
    evidence: &Evidence<'_>,
    flow: &Candidate,
    breaks: &[Break],
    (learns, has_library): (bool, bool),
    random: &mut Random,
    pace: Pace<'_>,
) -> Events {
    let (passages, tolerance) = passage::follow(evidence, flow, breaks);
    let having = |nature: Nature| (0..passages.len()).filter(|&k| passages[k].nature == nature).collect::<Vec<usize>>();
    let (mut open, mut unresolved) = (having(Nature::Event), having(Nature::Unresolved));
    let glitches = having(Nature::Glitch).into_iter().filter(|&index| passages[index].at.is_notable).count();
    let mut events = Events { glitches, are_smooth: unresolved.len() > 4 * open.len().max(1), ..Default::default() };
    if learns && !events.are_smooth && open.len() >= FEWEST {
        // Among many events, a few lie on some surface by chance.
        let (fewest, all) = (FEWEST.max(open.len() / 400), open.len() + unresolved.len());
        let found = if has_library {
            Search::new(evidence, &passages, &tolerance).guards(open.clone(), fewest)
        } else {
            Vec::new()
        };
        let mut kinds: Vec<_> = found.into_iter().map(|found| (When::Formula(found.guard), found.crossings)).collect();
        open.retain(|index| kinds.iter().all(|(_, crossings)| crossings.binary_search_by_key(index, |c| c.0).is_err()));
        let is_common = |group: &Vec<usize>| {
            group.len() >= FEWEST_FOR_NETWORK.max(if has_library { 20 * fewest } else { 4 * fewest })
        };
        for group in merged(&passages, guards::alike(&passages, &open)).into_iter().filter(is_common) {
            let own: Vec<&Passage> = group.iter().map(|&index| &passages[index]).collect();
            let guard = networks::learn_guard(evidence, &own, random, pace);
            kinds.push((When::Network(guard), group.iter().map(|&index| (index, passages[index].share())).collect()));
            open.retain(|index| !group.contains(index));
        }
        for (when, crossings) in kinds {
            // Noise makes false breaks where a smooth flow is fast, and a few of those may be alike.
            if evidence.is_noisy() && events.kinds.is_empty() && crossings.len() < BEYOND_CHANCE.min(all / 5) {
                open.extend(crossings.iter().map(|crossing| crossing.0));
                continue;
            }
            let (jumps, breaks) = (jumps(&passages, &crossings), crossings.iter().map(|c| passages[c.0].at).collect());
            let (mut kind, mut rest) = (EventKind { when, formulas: Vec::new(), network: None, breaks }, Vec::new());
            for state in jumps.jumping(evidence, &tolerance) {
                let guard = if let When::Formula(guard) = &kind.when { Some(guard) } else { None };
                let formula =
                    has_library.then(|| updates::fit_update(evidence, guard, &jumps, state, tolerance[state]));
                match formula.filter(|&(_, left)| left < MOST_LEFT || jumps.arriving.len() < 3 * FEWEST_FOR_NETWORK) {
                    Some((sum, _)) => kind.formulas.push((state, sum)),
                    None => rest.push(state),
                }
            }
            kind.network = (!rest.is_empty())
                .then(|| (rest.clone(), networks::learn_update(evidence, &jumps, &rest, random, pace)));
            if kind.formulas.is_empty() && kind.network.is_none() {
                open.extend(crossings.iter().map(|crossing| crossing.0));
            } else {
                events.kinds.push(kind);
            }
        }
    }
    unresolved.retain(|&index| passages[index].at.is_notable);
    for (indices, reason) in [(open, Reason::Rare), (unresolved, Reason::Unresolved)] {
        events
            .unexplained
            .extend(indices.into_iter().map(|index| (passages[index].at, passages[index].time(), reason)));
    }
    events.unexplained.sort_by_key(|(at, ..)| at.before);
    Events { tolerance, ..events }
}

/// Puts each group whose jumping states are some of a larger group's with that one, as a slight jump goes unseen.
fn merged(passages: &[Passage], groups: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    let mut merged: Vec<Vec<usize>> = Vec::new();
    for group in groups {
        let signs = |group: &[usize]| &passages[group[0]].signs;
        let count = |group: &[usize]| signs(group).iter().filter(|&&sign| sign != 0).count();
        let holds = |larger: &&mut Vec<usize>| {
            count(larger) > count(&group)
                && signs(larger).iter().zip(signs(&group)).all(|(&all, &own)| all != 0 || own == 0)
        };
        match merged.iter_mut().find(holds) {
            Some(larger) => larger.extend(group),
            None => merged.push(group),
        }
    }
    merged
}
