//! Fits a model file that has `unknown(…)`: searches for formulas of those parts, or else gives them to networks.

use std::time::Instant;

use rand::SeedableRng;
use saltus_data::Runs;
use saltus_graph::formula::Expression;
use saltus_graph::{Axis, Var};
use saltus_learn::symbolic::{Sum, Term, simplest};
use saltus_learn::{Findings, MOST_SEARCHED, Network, Random, Skeleton, Split, Watch, search};
use saltus_model::{Description, NamedNetwork, Parameter};

use super::structure::{self, Given};
use super::{FEWEST_INTERVALS, Fit, FitOptions, Order};
use crate::{Model, Progress, Result, fit_model};

/// The search moves a number by shares of itself, so one of zero begins as this.
const SLIGHT: f64 = 1e-6;
const HIDDEN: [usize; 2] = [16, 16];
/// The search's share of the progress and of a budget.
const SEARCHING: f64 = 0.4;
/// In place of formulas, a network must leave less than this share of their squared errors on held-out data.
const CLEARLY_BETTER: f64 = 0.5;

/// The search, if the data shows whole states of a smooth flow. A velocity need not be measured. The symbols are those
/// that its terms count by.
fn searched(model: &Model, data: &Runs, watch: &Watch<'_>) -> Option<(Findings, Vec<String>)> {
    let (file, stem) = (&model.description, model.description.free_stem("unknown"));
    let mut open = file.filled(|index, _| Expression::name(format!("{stem}{index}")));
    let (known, unknowns) = (open.parameters.len(), file.unknowns());
    open.parameters.extend((0..unknowns.len()).map(|index| Parameter::new(format!("{stem}{index}"), 0.0, false)));
    let open = Model::new(open, None, Default::default()).ok()?.observing(data).ok()?;
    let is_plain = open.system.events.is_empty()
        && open.angles.is_empty()
        && open.columns.len() <= MOST_SEARCHED
        && file.learned_networks().next().is_none()
        && open.learned(false).is_empty();
    let mut runs = open.align(data).ok().filter(|_| is_plain)?.complete().into_owned();

    let (states, observed_as) = (open.columns.len(), open.observed_as());
    let mut order: Vec<usize> = (0..open.seen.len())
        .map(|column| observed_as.iter().position(|&own| own == Some(column)))
        .collect::<Option<_>>()?;
    let name = |state: usize| &open.file.spelt.state[state].start.name;
    let mut positions = Vec::new();
    for (column, state) in order.clone().into_iter().enumerate() {
        let is_velocity =
            |&other: &usize| observed_as[other].is_none() && file.rate(state) == Some(&Expression::name(name(other)));
        if let Some(velocity) = (0..states).find(is_velocity) {
            order.push(velocity);
            positions.push(runs.columns()[column].name.clone());
        }
    }
    let split = Some(Split::new(&runs, 0.0, &mut Random::seed_from_u64(0)))
        .filter(|own| own.intervals() >= FEWEST_INTERVALS)?;
    let options = FitOptions {
        order: if positions.is_empty() { Order::First } else { Order::Auto },
        positions,
        ..Default::default()
    };
    let given = Given { options: &options, inputs: open.inputs(), angles: Vec::new() };
    let evidence = structure::survey(&mut runs, &split, &given, &[]).ok()?.1;
    if order.len() != states
        || !(0..states).all(|state| order.contains(&state))
        || evidence.runs.width() != open.scaling.mean.len()
    {
        return None;
    }
    order.extend(states..evidence.runs.width());

    let inputs = file.inputs.iter().flat_map(|input| [input.name.clone(), String::new()]);
    let symbols: Vec<String> = order[..states].iter().map(|&state| name(state).clone()).chain(inputs).collect();
    let column = |argument: &Expression| symbols.iter().position(|symbol| *argument == Expression::name(symbol));
    let holes = unknowns.iter().map(|arguments| arguments.iter().map(column).collect()).collect::<Option<_>>()?;
    let learned = open.learned(true);
    let first = |&k: &usize| if open.weights[k] == 0.0 { SLIGHT } else { open.weights[k] };
    let (moving, scaling) = (evidence.design.moving(), &open.scaling);
    let rates = Skeleton::rates(|row, holes, constants| {
        let graph = row[0].graph();
        let own = |state: usize| {
            (row[order.iter().position(|&own| own == state).expect("all are there")] - scaling.mean[state])
                / scaling.scale[state]
        };
        let state = Var::concat(Axis::Cols, &(0..order.len()).map(own).collect::<Vec<_>>());
        let weight =
            |k: usize| learned.binary_search(&k).map_or_else(|_| graph.number(open.weights[k]), |at| constants[at]);
        let arguments =
            [row[order.len()], state].into_iter().chain((0..known).map(weight)).chain(holes.iter().copied());
        let rates = open.system.flow.call(graph, &arguments.collect::<Vec<_>>())[0];
        moving.iter().map(|&column| rates.col(order[column]) * scaling.scale[order[column]]).collect()
    });
    let skeleton = Skeleton { rates: &rates, holes, constants: learned.iter().map(first).collect() };
    let mut findings = search(&evidence, &skeleton, &[], watch.pace().part(0.0, SEARCHING));
    let mut weights = open.weights[..known].to_vec();
    learned.iter().zip(&findings.constants).for_each(|(&k, &value)| weights[k] = value);
    findings.constants = weights;
    (!findings.finalists.is_empty()).then_some((findings, symbols))
}

/// Each number of the sums is a new parameter.
fn with_formulas(file: &Description, sums: &[Sum], symbols: &[String]) -> Description {
    let (stem, mut parameters) = (file.free_stem("found"), Vec::new());
    let mut filled = file.filled(|index, _| {
        let mut parts = Vec::new();
        for (term, value) in sums[index].terms.iter().zip(&sums[index].coefficients) {
            let (first, name) = (parameters.len() + 1, |number: usize| format!("{stem}{number}"));
            let values = [value].into_iter().chain(&term.constants).zip(first..);
            parameters.extend(values.map(|(&value, number)| Parameter::new(name(number), value, true)));
            parts.push(
                Term::new(name(first)).times(&term.filled(&|k| name(first + 1 + k))).text(&|k| symbols[k].clone()),
            );
        }
        parts.join(" + ").parse().unwrap_or(0.0.into())
    });
    filled.parameters.extend(parameters);
    filled
}

fn with_networks(file: &Description) -> Description {
    let (stem, mut networks) = (file.free_stem("network"), Vec::new());
    let mut filled = file.filled(|index, arguments| {
        let name = format!("{stem}{}", index + 1);
        networks.push(NamedNetwork {
            seed: index as u64,
            ..NamedNetwork::new(&name, 0, Network::new(arguments.len(), &HIDDEN, 1))
        });
        Expression::call(name, arguments.to_vec())
    });
    filled.networks.extend(networks);
    filled
}

impl Fit {
    /// Writes the parameters after the first `known` into the summary's flow, to a tenth of their errors.
    fn spell_out(&mut self, known: usize) {
        let value = |name: &String| {
            let estimate = self.model.description.parameters[known..]
                .iter()
                .find(|own| own.name == *name)
                .and(self.summary.parameters.get(name))?;
            Some(simplest(estimate["value"].as_f64()?, 0.1 * estimate["stderr"].as_f64().unwrap_or(0.0)).1.into())
        };
        let flow = self.summary.flow.iter().map(|(state, text)| {
            let rate = text.as_str().and_then(|text| text.parse::<Expression>().ok()).map(|mut rate| {
                rate.replace(&mut |part| if let Expression::Name(name) = part { value(name) } else { None });
                rate.to_string().replace("+ -", "- ")
            });
            (state.clone(), rate.into())
        });
        self.summary.flow = flow.collect();
    }

    fn unexplained(&self) -> f64 {
        self.summary.validation.r_squared.values().map(|own| 1.0 - own.as_f64().unwrap_or(f64::MIN)).sum()
    }
}

pub fn fill_unknowns(model: &Model, data: &Runs, options: &FitOptions, progress: Progress<'_>) -> Result<Fit> {
    let (began, file) = (Instant::now(), model.described());
    let found = searched(model, data, &Watch::new(progress, crate::seconds(options.budget)));
    let fitted = |description: Description, starts: Option<usize>| {
        let budget = options.budget.map(|budget| (budget - began.elapsed().as_secs_f64()).max(f64::MIN_POSITIVE));
        let (model, options) =
            (Model::new(description, None, Default::default())?, FitOptions { budget, starts, ..options.clone() });
        fit_model(&model, data, &options, &|done| progress(SEARCHING + (1.0 - SEARCHING) * done))
    };
    let formulas = found.as_ref().and_then(|(findings, symbols)| {
        let mut file = file.clone();
        file.parameters
            .iter_mut()
            .zip(&findings.constants)
            .for_each(|(own, value)| own.value = value.clamp(own.bounds[0], own.bounds[1]));
        let mut fit = fitted(with_formulas(&file, &findings.best().sums, symbols), options.starts.or(Some(1))).ok()?;
        fit.spell_out(file.parameters.len());
        Some(fit)
    });
    let networks = || fitted(with_networks(&file), None);
    let mut best = match formulas {
        Some(fit) if fit.summary.interrupted || found.is_some_and(|own| !own.0.leaves_more) => fit,
        Some(fit) => {
            networks().ok().filter(|own| own.unexplained() < CLEARLY_BETTER * fit.unexplained()).unwrap_or(fit)
        }
        None => networks()?,
    };
    best.summary.seconds = began.elapsed().as_secs_f64();
    Ok(best)
}
