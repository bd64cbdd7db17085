//! A candidate: terms with their coefficients, in the holes of what is known of the flow.

use saltus_engine::{Batch, Program};
use saltus_graph::{Function, Shape, Var, formula, forward};

use super::forms::Form;
use crate::symbolic::{Sum, Tariff};

/// The rate of each moving state, from the whole state with the time, the holes' values, and the known part's constants.
pub type Rates<'a> = &'a (dyn for<'g> Fn(&[Var<'g>], &[Var<'g>], &[Var<'g>]) -> Vec<Var<'g>> + Sync);

/// What is known of a flow.
pub struct Skeleton<'a> {
    pub rates: Rates<'a>,
    /// For each hole, the states that it may read.
    pub holes: Vec<Vec<usize>>,
    /// First guesses. None is zero.
    pub constants: Vec<f64>,
    /// The pairs of holes between which a term may carry an amount: what one gains, the other loses.
    pub transfers: Vec<[usize; 2]>,
}

/// The hole that a term is added to, and any that it is taken from.
pub type Place = (usize, Option<usize>);

#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub constants: Vec<f64>,
    pub forms: Vec<Form>,
    /// Each has a form's index and a coefficient.
    pub entries: Vec<(Place, usize, f64)>,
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
        let inner = self.forms.iter_mut().flat_map(|form| form.term.constants.iter_mut().zip(form.reaches.iter().copied()));
        let outer = self.entries.iter_mut().map(|entry| &mut entry.2).chain(&mut self.constants);
        outer.map(|number| (number, 0.0)).chain(inner).collect()
    }

    pub fn count(&self) -> usize {
        self.entries.len() + self.constants.len() + self.forms.iter().map(|form| form.reaches.len()).sum::<usize>()
    }

    /// What tells it from flows that differ in more than their numbers.
    pub fn structure(&self) -> Vec<(Place, String)> {
        let mut all: Vec<_> = self.entries.iter().map(|&(place, form, _)| (place, self.forms[form].term.pattern.clone())).collect();
        all.sort();
        all
    }

    /// Without its numbers.
    pub fn price(&self, tariff: &Tariff) -> f64 {
        let of_form = |(index, form): (usize, &Form)| {
            let uses = self.entries.iter().filter(|entry| entry.1 == index);
            let (price, rates) = (tariff.form(&form.term), uses.map(|entry| 1 + usize::from(entry.0.1.is_some())).sum::<usize>());
            price + (rates - 1) as f64 * tariff.repeat(price)
        };
        self.forms.iter().enumerate().map(of_form).sum()
    }

    /// What fills a hole, the simplest terms first.
    pub fn sum(&self, hole: usize, tariff: &Tariff) -> Sum {
        let own = |&((to, from), form, value): &(Place, usize, f64)| {
            let sign = (to == hole).then_some(1.0).or((from == Some(hole)).then_some(-1.0))?;
            Some((self.forms[form].term.clone(), sign * value))
        };
        let mut terms: Vec<_> = self.entries.iter().filter_map(own).collect();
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
            for (&((to, from), form, _), &coefficient) in flow.entries.iter().zip(coefficients) {
                sums[to] = sums[to] + coefficient * values[form];
                from.into_iter().for_each(|from| sums[from] = sums[from] - coefficient * values[form]);
            }
            let (rates, one) = ((skeleton.rates)(row, &sums, constants), graph.number(1.0));
            let stretched = numbers.iter().zip(&reaches).map(|(&own, &reach)| (own, if reach > 0.0 { graph.number(reach) } else { own }));
            let seeds = moving.iter().map(|&state| (row[state], one)).chain(stretched);
            let seeds = seeds.chain(nudges.iter().filter(|_| with_holes).map(|&nudge| (nudge, one)));
            let columns: Vec<_> = [rates.clone()].into_iter().chain(seeds.map(|seed| forward(&rates, &[seed]))).collect();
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
