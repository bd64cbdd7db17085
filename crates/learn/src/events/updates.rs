//! Updates as formulas: each state that jumps, from the state before the event.

use faer::Mat;
use saltus_graph::{Graph, Shape, formula, forward};

use super::guards::Guard;
use crate::statistics::median;
use crate::symbolic::{Basis, Library, Sum, Table, Term, sparsest};
use crate::{Design, Evidence};

/// Stands for an impulse along the guard's normal, until the guard's numbers are settled.
pub const IMPULSE: &str = "$";

/// How well the paths into events are known, as a share of the terms and of the jumps.
const DEPENDENT: f64 = 2e-3;
const FEW_EVENTS: usize = 10;
const EDGE_NOISE: f64 = 40.0;

/// The states before and after some events of one kind, the former with their times.
pub struct Jumps {
    pub arriving: Vec<Vec<f64>>,
    pub leaving: Vec<Vec<f64>>,
}

impl Jumps {
    /// The states that jump in more than a few of them.
    pub fn jumping(&self, evidence: &Evidence<'_>, tolerance: &[f64]) -> Vec<usize> {
        let jumps = |&state: &usize| {
            // An event's time is uncertain, and with it where a position is. It is more so if its velocity is estimated.
            let pair = evidence.pairs.iter().find(|pair| pair.position == state);
            let share = pair.map_or(0.0, |pair| if evidence.estimated.contains(&pair.velocity) { 0.2 } else { 0.05 });
            let least = (1.5 * tolerance[state]).max(share * evidence.design.scaling.scale[state]);
            // A velocity is estimated far worse at the edge of a piece than amid it, and few events do not average that.
            let is_rough = evidence.estimated.contains(&state) && self.arriving.len() < FEW_EVENTS;
            let least = least.max(if is_rough { EDGE_NOISE * evidence.noise.deviation[state] } else { 0.0 });
            let count =
                self.arriving.iter().zip(&self.leaving).filter(|(a, b)| (b[state] - a[state]).abs() > least).count();
            3 * count > self.arriving.len()
        };
        evidence.design.moving().into_iter().filter(jumps).collect()
    }
}

/// A velocity's part of the impulse that would stop the guard, if the guard is of positions. `symbols` are the states'
/// and the time's, and the guard may have `parameters`.
pub fn impulse(
    evidence: &Evidence<'_>,
    guard: &str,
    velocity: usize,
    symbols: &[String],
    parameters: usize,
) -> Option<String> {
    let graph = Graph::new();
    let all = symbols.iter().cloned().chain((0..parameters).map(Design::parameter));
    let names: Vec<_> = all.map(|name| (name, graph.input(Shape::SCALAR))).collect();
    let guard = formula::parse(guard, &graph, &names).ok()?;
    let slope = |position: usize| forward(&[guard], &[(names[position].1, graph.number(1.0))])[0];
    let sum = |of: &dyn Fn(usize, usize) -> Option<usize>| {
        let part = |pair: &crate::Pair| {
            slope(pair.position) * of(pair.position, pair.velocity).map_or(slope(pair.position), |k| names[k].1)
        };
        evidence.couplings.iter().map(part).fold(graph.number(0.0), |sum, part| sum + part)
    };
    let own = slope(evidence.couplings.iter().find(|pair| pair.velocity == velocity)?.position);
    let impulse = own * sum(&|_, velocity| Some(velocity)) / sum(&|_, _| None);
    let text = formula::print(formula::tidy(impulse, &[]), &names).filter(|_| own.as_number() != Some(0.0))?;
    Some(format!("({text})"))
}

/// A state's value after the event, and the share of its jumps that the formula leaves beyond the noise.
pub fn fit_update(
    evidence: &Evidence<'_>,
    guard: Option<&Guard>,
    jumps: &Jumps,
    state: usize,
    tolerance: f64,
) -> (Sum, f64) {
    let (width, count) = (evidence.runs.width() + 1, jumps.arriving.len());
    let patterns: Vec<String> = (0..width).map(|k| format!("s{k}_")).collect();
    let pattern = |text: String| (0..width).fold(text, |text, k| text.replace(&patterns[k], &Term::state(k).pattern));
    let curved = guard.filter(|guard| guard.sum.states().count() > 1 && !guard.is_periodic);
    let impulse = curved
        .and_then(|guard| impulse(evidence, &guard.sum.text(&patterns), state, &patterns, 0))
        .map(pattern)
        .map(Term::new);
    let library = Library::new(evidence, evidence.design.moving());
    // A few impacts at similar speeds cannot tell a restitution from a reset, and the former is the rule.
    let is_impact = count < FEW_EVENTS && evidence.couplings.iter().any(|pair| pair.velocity == state);
    let own: Vec<Term> = (!is_impact).then(|| Term::new("1")).into_iter().chain([Term::state(state)]).collect();
    let pushed = [own.clone(), impulse.iter().cloned().collect()].concat();
    let families = [own, pushed.clone()]
        .into_iter()
        .chain(library.for_updates().into_iter().map(|terms| [&pushed[..], &terms].concat()));

    let sizes = jumps.arriving.iter().zip(&jumps.leaving).map(|(a, b)| (b[state] - a[state]).abs());
    let size = median(sizes.collect());
    let floor = (0.1 * tolerance).max(DEPENDENT * size);
    let lone = guard.and_then(|guard| guard.sum.states().next().filter(|_| guard.sum.states().count() == 1));
    let is_level = |term: &Term| term.states().any(|state| Some(state) == lone);
    let worth = (40.0 / count as f64).clamp(0.5, 3.0);
    let fit = |(index, terms): (usize, Vec<Term>)| {
        let mut values = Table::values(&terms, width).at(&jumps.arriving.concat());
        // On the guard some terms are sums of the earlier ones, but for the error in locating it.
        let mut earlier = Basis::new(count, terms.len());
        for (term, mut column) in values.col_iter_mut().enumerate() {
            if earlier.split(column.as_ref()).1.norm_l2() < DEPENDENT * column.as_ref().norm_l2()
                || is_level(&terms[term])
            {
                column.fill(0.0);
            }
            earlier.add(term, column.as_ref());
        }
        let mut rows: Vec<usize> = (0..count).collect();
        let mut result = None;
        // Two events in one interval look like one that breaks the rule.
        for _ in 0..if count >= 20 { 4 } else { 1 } {
            let columns = Mat::from_fn(rows.len(), terms.len(), |row, term| values[(rows[row], term)]);
            let target = faer::Col::from_fn(rows.len(), |row| jumps.leaving[rows[row]][state]);
            let (_, mut fit) =
                sparsest(columns.as_ref(), target.as_ref(), Some(&Basis::of(columns.as_ref(), 0..terms.len())), worth);
            fit.prune(|fit, cost| 2 * fit.terms.len() > count.max(2) || cost < floor.powi(2) * rows.len() as f64);
            let miss = |row: usize| {
                (fit.terms.iter().zip(&fit.coefficients).map(|(&k, c)| c * values[(row, k)]).sum::<f64>()
                    - jumps.leaving[row][state])
                    .abs()
            };
            let typical = median((0..count).map(miss).collect());
            rows = (0..count).filter(|&row| miss(row) <= 4.0 * typical + floor).collect();
            result = Some((typical.max(floor), fit));
        }
        let (typical, fit) = result.expect("there is a round");
        let mut parts: Vec<(usize, f64)> = fit.terms.iter().copied().zip(fit.coefficients).collect();
        parts.sort_by_key(|&(term, _)| (terms[term].pattern == "1", term));
        let named = |term: &Term| if Some(term) == impulse.as_ref() { Term::new(IMPULSE) } else { term.clone() };
        let (terms, coefficients): (Vec<Term>, _) = parts.into_iter().map(|(term, c)| (named(&terms[term]), c)).unzip();
        (
            2.0 * typical.ln() + worth.ln_1p() * (terms.len() as f64 + 0.1 * index as f64),
            typical,
            Sum { terms, coefficients },
        )
    };
    let supported = families.enumerate().filter(|(index, terms)| *index < 2 || 3 * terms.len() <= count);
    let (_, typical, sum) =
        supported.map(fit).min_by(|a, b| a.0.total_cmp(&b.0)).expect("the first family is always tried");
    (sum, (typical - 0.5 * tolerance).max(0.0) / size)
}
