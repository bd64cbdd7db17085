//! What the default fit finds conserved, and what it must not.

use crate::common::{changed, example, noisy, swings, system};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use saltus::{Column, FitOptions, Kind, Model, Runs, SimulateOptions, Summary, fit, quiet};
use saltus_learn::Random;

fn exact(name: &str, runs: usize, until: f64, every: f64, seed: u64) -> Runs {
    let options =
        SimulateOptions { runs, seed, every: Some(every), rtol: Some(1e-13), ..SimulateOptions::until(until) };
    Model::load(example(name)).unwrap().simulate(&options, &quiet).unwrap().runs
}

/// The flow is not what is tested, so a network for it gets few steps.
fn summary(data: Runs) -> Summary {
    fit(data, &FitOptions { steps: Some(30), ..Default::default() }, &quiet).unwrap().summary
}

fn formulas(summary: &Summary) -> Vec<&str> {
    summary
        .invariants
        .iter()
        .map(|law| law.stencil.as_deref().or(law.measured.formula.as_deref()).unwrap_or("network"))
        .collect()
}

#[test]
fn the_four_systems_of_the_paper_come_out_as_formulas() {
    let cases: [(&str, f64, f64, &[&str], usize); 4] = [
        ("fitzhugh-nagumo", 0.1, 30.0, &["vc - 0.8 * il - vl", "vc^3 + 3 * ic - 3 * vc + 3 * il"], 2),
        ("two-body", 0.02, 5.0, &["vx1 + vx2", "vy1 + vy2", "x1 * vy1 - y1 * vx1 + x2 * vy2 - y2 * vx2"], 6),
        ("double-pendulum", 0.1, 20.0, &["x1^2 + y1^2", "(x2 - x1)^2 + (y2 - y1)^2", "x1 * vx1 + y1 * vy1"], 5),
        // The third law of this grid is the mass of every other point.
        ("kdv", 0.002, 0.3, &["u0", "(u1 - u0)^2 - 0.08 * u0^3"], 3),
    ];
    for (name, every, until, laws, count) in cases {
        let fitted = fit(exact(name, 60, until, every, 0), &FitOptions::default(), &quiet).unwrap();
        let found = formulas(&fitted.summary);
        assert!(laws.iter().all(|law| found.contains(law)) && found.len() == count, "{name}: {found:?}");
        assert!(fitted.summary.flow.values().all(|rate| rate.is_string()), "{name}");
        let score = fitted.model.score(&exact(name, 4, 5.0 * until, every, 1), 0, &quiet).unwrap();
        assert!(score.vpt == 1.0 && score.invariants.iter().all(|law| law.data_drift < 1e-9), "{name}: {score:?}");
    }
}

#[test]
fn constraints_are_told_from_what_varies() {
    let kinds = |data| summary(data).invariants.iter().map(|law| law.kind.unwrap()).collect::<Vec<_>>();
    assert_eq!(kinds(exact("fitzhugh-nagumo", 30, 30.0, 0.1, 0)), [Kind::Constraint, Kind::Varying]);
    assert_eq!(kinds(noisy(&exact("fitzhugh-nagumo", 60, 30.0, 0.1, 0), 0.01, 0)), [Kind::Constraint, Kind::Varying]);
    assert_eq!(kinds(swings(1, 20.0, 0)), [Kind::Unknown]);
}

#[test]
fn laws_beyond_polynomials_are_found_at_any_scale() {
    for (name, every, part) in [
        ("lotka-volterra", 0.1, "log(prey)"),
        ("morse", 1e-15, "exp(-1.9e10 * r)"),
        ("milliradians", 0.02, "cos(0.001 * angle)"),
        ("two-arms", 0.02, "0.35 * wa * wb * cos(b - a)"),
        ("swinging-spring", 0.02, "24.8 * sqrt(x^2 + y^2)"),
    ] {
        let found = summary(system(name, 30, 200.0 * every, every));
        assert!(matches!(formulas(&found)[..], [law] if law.contains(part)), "{name}: {:?}", formulas(&found));
        assert!(found.validation.vpt == 1.0 && found.invariants[0].measured.data_drift < 1e-7, "{name}");
    }
}

#[test]
fn a_network_finds_the_law_that_no_library_holds() {
    let found = summary(system("bumpy-well", 40, 20.0, 0.1));
    assert!(formulas(&found) == ["network"] && found.invariants[0].measured.data_drift < 1e-3, "{found:?}");
}

#[test]
fn noise_neither_hides_the_simple_laws_nor_makes_others() {
    for (name, every, until, least) in [("two-body", 0.02, 6.0, 3), ("double-pendulum", 0.1, 30.0, 5)] {
        let fitted = fit(
            noisy(&exact(name, 200, until, every, 0), 0.01, 0),
            &FitOptions { steps: Some(30), ..Default::default() },
            &quiet,
        )
        .unwrap();
        let score = fitted.model.score(&exact(name, 10, until, every, 1), 0, &quiet).unwrap();
        assert!(
            score.invariants.len() >= least && score.invariants.iter().all(|law| law.data_drift < 3e-3),
            "{:?}",
            score.invariants
        );
    }
}

#[test]
fn no_law_is_invented() {
    let mut random = Random::seed_from_u64(0);
    let swings = swings(20, 5.0, 0);
    let mut rows: Vec<&[f64]> = swings.values().chunks(2).collect();
    rows.shuffle(&mut random);
    let mut cases = vec![
        swings.with_values(swings.columns().to_vec(), rows.concat()),
        changed(&swings, |_, _| random.random_range(-1.0..1.0)),
    ];
    for (name, every) in [("lorenz", 0.01), ("van-der-pol", 0.05), ("damped-pendulum", 0.05)] {
        for (runs, rows) in [(1, 30.0), (1, 150.0), (1, 3000.0), (30, 200.0), (200, 12.0)] {
            let clean = system(name, runs, rows * every, every);
            cases.extend([noisy(&clean, 0.01, 0), clean]);
        }
    }
    for (index, data) in cases.into_iter().enumerate() {
        let found = summary(data);
        assert!(found.invariants.is_empty(), "case {index}: {:?}", formulas(&found));
        assert!(index > 3 || !found.undecided.is_empty(), "case {index} should say that it cannot tell");
    }
}

#[test]
fn energy_under_friction_is_reported_as_decaying() {
    for share in [0.0, 0.01] {
        let found = summary(noisy(&system("damped-pendulum", 30, 10.0, 0.05), share, 0));
        assert!(
            found.invariants.is_empty() && found.decaying[0].formula == "0.5 * rate^2 - 9.8 * cos(angle)",
            "{found:?}"
        );
        assert_eq!(found.decaying[0].rate.as_deref(), Some("-0.1 * rate^2"));
    }
}

#[test]
fn standard_errors_cover_the_truth_as_often_as_they_should() {
    const TRIALS: usize = 120;
    let (clean, options) = (
        swings(12, 6.0, 0),
        FitOptions { base: Some(saltus::Base::Node), steps: Some(1), width: Some(2), ..Default::default() },
    );
    let score = |seed: u64| {
        let summary = fit(noisy(&clean, 0.01, seed), &options, &quiet).unwrap().summary;
        let cosine = summary.invariants.first()?.coefficients.iter().find(|c| c.term == "cos(angle)")?;
        Some((cosine.estimate + 9.8).abs() / cosine.stderr)
    };
    let scores: Vec<f64> = (0..TRIALS as u64).filter_map(score).collect();
    let [one, two] =
        [1.0, 2.0].map(|errors| scores.iter().filter(|&&z| z < errors).count() as f64 / scores.len() as f64);
    assert!(scores.len() >= TRIALS - 3 && (0.55..0.8).contains(&one) && two > 0.88, "{}: {one}, {two}", scores.len());
}

#[test]
fn constant_copied_and_dependent_columns_are_findings() {
    let swings = swings(20, 5.0, 0);
    let values = swings.values().chunks(2).flat_map(|u| [u[0], u[1], 7.0, u[0], 2.0 * u[0] - 3.0 * u[1]]);
    let found = summary(swings.with_values(Column::all(&["a", "r", "seven", "copy", "mix"]), values.collect()));
    assert_eq!(formulas(&found), ["a - copy", "a - 1.5 * r - 0.5 * mix", "0.5 * r^2 - 9.8 * cos(a)", "seven"]);
    assert_eq!(found.validation.vpt, 1.0);
}

#[test]
fn an_invariant_too_many_is_named_and_does_not_ruin_the_model() {
    let options = FitOptions { invariants: Some(1), ..Default::default() };
    let found = fit(system("van-der-pol", 30, 10.0, 0.05), &options, &quiet).unwrap().summary;
    assert!(!found.invariants[0].confirmed && !found.invariants[0].kept && found.validation.vpt == 1.0, "{found:?}");
}
