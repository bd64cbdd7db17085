//! A candidate: terms with their coefficients, in the holes of what is known of the flow.

use saltus_engine::{Batch, Program};
use saltus_graph::{Function, Shape, Var, formula, forward};

use super::forms::Form;
use crate::symbolic::{Sum, Tariff, Term};

/// Coefficients are tried as equal if their logarithms are as near as this.
const NEARLY_EQUAL: f64 = 0.2;

/// The rate of each moving state, from the whole state with the time, the holes' values, and the known part's constants.
pub type Rates<'a> = &'a (dyn for<'g> Fn(&[Var<'g>], &[Var<'g>], &[Var<'g>]) -> Vec<Var<'g>> + Sync);

/// What is known of a flow.
pub struct Skeleton<'a> {
    pub rates: Rates<'a>,
    /// For each hole, the states that it may read.
    pub holes: Vec<Vec<usize>>,
    /// First guesses. None is zero.
    pub constants: Vec<f64>,
}

/// A coefficient, with the terms that it multiplies.
#[derive(Clone, Debug)]
pub struct Entry {
    pub value: f64,
    /// For each its hole, its form, and whether it is negated.
    pub uses: Vec<(usize, usize, bool)>,
}

/// What tells a flow from those that differ in more than their numbers.
pub type Structure = Vec<Vec<(usize, String, bool)>>;

#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub constants: Vec<f64>,
    pub forms: Vec<Form>,
    pub entries: Vec<Entry>,
}

/// A flow with its slopes, compiled.
pub struct Slopes {
    batch: Batch<f64>,
    /// The slopes that each rate has after its value: in the moving states, and in the numbers or holes.
    pub size: usize,
    outputs: usize,
    holes: usize,
}

impl Skeleton<'_> {
    /// Gives a closure the lifetimes of [`Rates`].
    pub fn rates<F: for<'g> Fn(&[Var<'g>], &[Var<'g>], &[Var<'g>]) -> Vec<Var<'g>>>(rates: F) -> F {
        rates
    }
}

impl Flow {
    /// Each with its reach, which is zero for one that is a scale. The coefficients come first.
    pub fn numbers(&mut self) -> Vec<(&mut f64, f64)> {
        let inner =
            self.forms.iter_mut().flat_map(|form| form.term.constants.iter_mut().zip(form.reaches.iter().copied()));
        let outer = self.entries.iter_mut().map(|entry| &mut entry.value).chain(&mut self.constants);
        outer.map(|number| (number, 0.0)).chain(inner).collect()
    }

    pub fn count(&self) -> usize {
        self.entries.len() + self.constants.len() + self.forms.iter().map(|form| form.reaches.len()).sum::<usize>()
    }

    /// From each term's hole, form and coefficient.
    pub fn new<'f>(constants: Vec<f64>, terms: impl Iterator<Item = (usize, &'f Form, f64)>) -> Self {
        let mut flow = Flow { constants, ..Default::default() };
        for (hole, form, value) in terms {
            let index = flow.forms.iter().position(|own| own.term == form.term).unwrap_or(flow.forms.len());
            flow.forms.extend((index == flow.forms.len()).then(|| form.clone()));
            flow.entries.push(Entry { value, uses: vec![(hole, index, false)] });
        }
        flow
    }

    pub fn terms(&self) -> impl Iterator<Item = (usize, &Form, f64)> + Clone {
        self.entries.iter().flat_map(move |Entry { value, uses }| {
            uses.iter().map(move |&(hole, form, is_negated)| {
                (hole, &self.forms[form], if is_negated { -value } else { *value })
            })
        })
    }

    pub fn structure(&self) -> Structure {
        let named = |&(hole, form, is_negated): &(usize, usize, bool)| {
            (hole, self.forms[form].term.pattern.clone(), is_negated)
        };
        let mut all: Structure = self.entries.iter().map(|own| own.uses.iter().map(named).collect()).collect();
        all.sort();
        all
    }

    /// The flows in which a term that two rates have, at about one size, has one coefficient, as it does where an amount
    /// passes from one state to another. The last has all such ties.
    pub fn tied(&self) -> Vec<Flow> {
        let term = |entry: &Entry| &self.forms[entry.uses[0].1].term;
        let are_twins =
            |a: &Entry, b: &Entry| term(a).is_kin(term(b)) && (a.value / b.value).abs().ln().abs() < NEARLY_EQUAL;
        let twins = |flow: &Flow| {
            let pairs = (0..flow.entries.len()).flat_map(|later| (0..later).map(move |first| [first, later]));
            pairs.filter(|&[a, b]| are_twins(&flow.entries[a], &flow.entries[b])).collect::<Vec<_>>()
        };
        let tie = |flow: &Flow, [first, later]: [usize; 2]| {
            let mut flow = flow.clone();
            let (other, own) = (flow.entries.remove(later), &mut flow.entries[first]);
            let differs = other.value * own.value < 0.0;
            own.uses.extend(other.uses.into_iter().map(|(hole, form, is_negated)| (hole, form, is_negated != differs)));
            flow
        };
        let all =
            std::iter::successors(Some(self.clone()), |flow| Some(tie(flow, *twins(flow).first()?))).skip(1).last();
        twins(self).into_iter().map(|pair| tie(self, pair)).chain(all).collect()
    }

    /// Without its numbers.
    pub fn price(&self, tariff: &Tariff) -> f64 {
        let terms: Vec<&Term> = self.terms().map(|own| &own.1.term).collect();
        tariff.forms(&terms)
    }

    /// What fills a hole, the simplest terms first.
    pub fn sum(&self, hole: usize, tariff: &Tariff) -> Sum {
        let mut terms: Vec<_> =
            self.terms().filter(|own| own.0 == hole).map(|own| (own.1.term.clone(), own.2)).collect();
        terms.sort_by(|a, b| tariff.form(&a.0).total_cmp(&tariff.form(&b.0)).then(a.0.pattern.cmp(&b.0.pattern)));
        let (terms, coefficients) = terms.into_iter().unzip();
        Sum { terms, coefficients }
    }
}

impl Slopes {
    /// A number's slope is in its reach, or else in its own size. `with_holes` adds a slope in each hole's value.
    pub fn new(skeleton: &Skeleton<'_>, flow: &Flow, (moving, width): (&[usize], usize), with_holes: bool) -> Self {
        let reaches: Vec<f64> = flow.clone().numbers().iter().map(|number| number.1).collect();
        let holes = skeleton.holes.len();
        let function = Function::build(&vec![Shape::SCALAR; width + reaches.len() + holes], |graph, inputs| {
            let (row, (numbers, nudges)) = (&inputs[..width], inputs[width..].split_at(reaches.len()));
            let (coefficients, mut inner) = numbers.split_at(flow.entries.len());
            let constants = inner.split_off(..flow.constants.len()).expect("they were counted");
            let name = |state: usize| format!("s{state}");
            let value = |form: &Form| {
                let own = inner.split_off(..form.reaches.len()).expect("they were counted").iter().enumerate();
                let names = own.map(|(k, &var)| (format!("c{k}"), var)).chain((0..).map(name).zip(row.iter().copied()));
                let text = form.term.filled(&|k| format!("c{k}")).text(&name);
                formula::parse(&text, graph, &names.collect::<Vec<_>>()).expect("a term is a formula")
            };
            let (values, mut sums): (Vec<Var<'_>>, _) = (flow.forms.iter().map(value).collect(), nudges.to_vec());
            for (entry, &coefficient) in flow.entries.iter().zip(coefficients) {
                for &(hole, form, is_negated) in &entry.uses {
                    let term = coefficient * values[form];
                    sums[hole] = if is_negated { sums[hole] - term } else { sums[hole] + term };
                }
            }
            let (rates, one) = ((skeleton.rates)(row, &sums, constants), graph.number(1.0));
            let stretched = numbers
                .iter()
                .zip(&reaches)
                .map(|(&own, &reach)| (own, if reach > 0.0 { graph.number(reach) } else { own }));
            let seeds = moving.iter().map(|&state| (row[state], one)).chain(stretched);
            let seeds = seeds.chain(nudges.iter().filter(|_| with_holes).map(|&nudge| (nudge, one)));
            let columns: Vec<_> =
                [rates.clone()].into_iter().chain(seeds.map(|seed| forward(&rates, &[seed]))).collect();
            (0..rates.len()).flat_map(|rate| columns.iter().map(move |column| column[rate])).collect()
        });
        let program = Program::new(function, width);
        let outputs = program.lane_output_size();
        Slopes { batch: Batch::new(&program, 64), size: outputs / moving.len(), outputs, holes }
    }

    /// For each node and each moving state, its rate and then that rate's slopes.
    pub fn at(&mut self, flow: &mut Flow, nodes: &[f64], count: usize) -> Vec<f64> {
        let numbers = flow.numbers().into_iter().map(|number| *number.0);
        self.batch.share(&numbers.chain(std::iter::repeat_n(0.0, self.holes)).collect::<Vec<_>>());
        let mut values = vec![0.0; count * self.outputs];
        self.batch.run(nodes, &mut values, &mut []);
        values
    }
}
