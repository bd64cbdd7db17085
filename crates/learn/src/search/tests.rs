use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use saltus_data::Runs;

use super::*;
use crate::{Design, Noise, Random, Scaling, Span, Split, Watch, ranges, rows_per_deviation};

/// A run from each start, by many steps of the classical Runge-Kutta method, with noise of a share of each value.
fn solved<const N: usize>(
    flow: impl Fn([f64; N]) -> [f64; N],
    starts: &[[f64; N]],
    rows: usize,
    every: f64,
    noise: f64,
) -> Runs {
    let (mut runs, mut random, step) = (Runs::new(&["a", "b", "c"][..N]), Random::seed_from_u64(0), every / 50.0);
    let moved = |x: [f64; N], rate: [f64; N], by: f64| std::array::from_fn(|k| x[k] + by * rate[k]);
    let advance = |x: [f64; N], _| {
        let a = flow(x);
        let b = flow(moved(x, a, 0.5 * step));
        let c = flow(moved(x, b, 0.5 * step));
        let d = flow(moved(x, c, step));
        moved(x, std::array::from_fn(|k| a[k] + 2.0 * (b[k] + c[k]) + d[k]), step / 6.0)
    };
    for (index, &start) in starts.iter().enumerate() {
        let states = std::iter::successors(Some(start), |&x| Some((0..50).fold(x, advance))).take(rows).flatten();
        let values: Vec<f64> = states.map(|x| x * (1.0 + noise * random.sample::<f64, _>(StandardNormal))).collect();
        runs.push(&index.to_string(), &(0..rows).map(|row| row as f64 * every).collect::<Vec<_>>(), &values).unwrap();
    }
    runs
}

/// Every rate is a hole.
fn with_search<R>(runs: &Runs, work: impl FnOnce(&Evidence<'_>, &Skeleton<'_>) -> R) -> R {
    let (split, (mean, scale)) = (Split::new(runs, 0.0, &mut Random::seed_from_u64(0)), Scaling::moments(runs));
    let (noise, states) = (Noise::measure(runs, &Span::all(runs)), (0..runs.width()).collect::<Vec<_>>());
    let stride = rows_per_deviation(runs, &split.training, &states, &scale, &noise);
    let mut scaling = Scaling { mean, scale, rate: Vec::new() };
    scaling.measure_rates(runs, &split.training, &[], 1);
    let design = Design::new(runs.columns().iter().map(|column| column.symbol.clone()).collect(), scaling);
    let (couplings, pairs, estimated, held, unsmoothed, is_cut) = Default::default();
    let evidence = Evidence {
        runs,
        unsmoothed,
        split: &split,
        design,
        noise,
        couplings,
        pairs,
        estimated,
        held,
        ranges: ranges(runs),
        stride,
        is_cut,
    };
    let rates = Skeleton::rates(|_, holes, _| holes.to_vec());
    work(&evidence, &Skeleton { rates: &rates, holes: vec![states.clone(); states.len()], constants: Vec::new() })
}

fn best(runs: &Runs) -> Vec<Sum> {
    let findings =
        with_search(runs, |evidence, skeleton| search(evidence, skeleton, &[], Watch::new(&|_| true, None).pace()));
    findings.best().sums.clone()
}

fn patterns(sum: &Sum) -> Vec<&str> {
    sum.terms.iter().map(|term| &term.pattern[..]).collect()
}

#[test]
fn a_refit_is_of_the_sixth_order() {
    let error = |rows: usize| {
        let runs = solved(|[a, b]| [b, -a], &[[1.0, 0.0]], rows, 12.0 / rows as f64, 0.0);
        let guess = [(1, 0.8), (0, -1.3)]
            .map(|(state, value)| Sum { terms: vec![Term::state(state)], coefficients: vec![value] });
        with_search(&runs, |evidence, skeleton| {
            let mut search = Search::new(evidence, skeleton, &guess);
            search.mesh = Arc::new(search.sample.mesh(usize::MAX));
            let fit = search.refit(search.flow_of(&guess), search.sample.nodes.clone()).unwrap();
            (fit.flow.entries[0].value * fit.flow.entries[1].value + 1.0).abs()
        })
    };
    let order = (error(80) / error(160)).log2();
    assert!((5.5..7.0).contains(&order), "{order}");
}

#[test]
fn a_constant_within_a_term_is_found_in_any_unit() {
    for unit in [1e-6, 1.0, 3e4] {
        let flow = |[a]: [f64; 1]| [2.5 * unit * a / (0.7 * unit + a) - 0.6 * a];
        let sum = best(&solved(flow, &[[0.05 * unit], [9.0 * unit]], 150, 0.05, 0.0)).remove(0);
        assert_eq!(patterns(&sum), ["{0}", "{0} / (@0 + {0})"]);
        let shares =
            [sum.coefficients[0] / -0.6, sum.coefficients[1] / (2.5 * unit), sum.terms[1].constants[0] / (0.7 * unit)];
        assert!(shares.iter().all(|share| (share - 1.0).abs() < 1e-4), "{unit}: {shares:?}");
    }
}

#[test]
fn a_free_exponent_is_found() {
    let sum = best(&solved(|[a]| [1.3 * a.powf(0.64) - 0.8 * a], &[[0.02], [12.0]], 150, 0.1, 0.0)).remove(0);
    assert_eq!(patterns(&sum), ["{0}", "{0}^@0"]);
    assert!((sum.terms[1].constants[0] - 0.64).abs() < 1e-4, "{sum:?}");
}

#[test]
fn what_one_state_loses_and_another_gains_has_one_coefficient() {
    let sums =
        best(&solved(|[a, b]| [-0.9 * a * b, 0.9 * a * b - 0.25 * b], &[[0.95, 0.03], [0.6, 0.2]], 150, 0.15, 0.03));
    assert_eq!([patterns(&sums[0]), patterns(&sums[1])], [vec!["{0} * {1}"], vec!["{1}", "{0} * {1}"]]);
    assert!(sums[0].coefficients[0] == -sums[1].coefficients[1] && (sums[1].coefficients[1] - 0.9).abs() < 0.02);
}

#[test]
fn no_term_is_taken_for_noise() {
    let sums = best(&solved(|[a]| [-0.4 * a], &[[1.0], [3.0], [0.2]], 200, 0.05, 0.05));
    assert_eq!(patterns(&sums[0]), ["{0}"]);
}

#[test]
fn the_prices_of_monomials_are_those_of_a_prior() {
    let tariff = Tariff { states: 3, cells: 100.0, redundancy: 1.0, noise: 0.1 };
    let chance = |pattern: &str| (-0.5 * tariff.form(&Term::new(pattern))).exp();
    let squares = ["{0}^2", "{1}^2", "{2}^2", "{0} * {1}", "{0} * {2}", "{1} * {2}"];
    assert!((squares.map(chance).iter().sum::<f64>() - 0.25 * chance("1")).abs() < 1e-12);
    assert!(chance("sin({0})") < chance("{0}^2") && tariff.numbers(0) == 0.0 && tariff.numbers(100).is_infinite());
}
