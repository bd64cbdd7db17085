//! The graph's derivatives, checked with the reference interpreter.

mod common;

use common::{Random, assert_close, input_size, random_function};
use saltus_engine::reference::evaluate;
use saltus_graph::{Axis, Function, Graph, Shape, Var, discrete_jacobian, formula, forward, jacobian, reverse};

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn constants<'g>(graph: &'g Graph, like: &[Var<'g>], mut values: &[f64]) -> Vec<(Var<'g>, Var<'g>)> {
    let constant = |var: &Var<'g>| (*var, graph.constant(var.shape(), values.split_off(..var.shape().size()).unwrap()));
    like.iter().map(constant).collect()
}

fn tangent_of(function: &Function, direction: &[f64]) -> Function {
    Function::build(&function.input_shapes(), |graph, inputs| {
        forward(&function.call(graph, inputs), &constants(graph, inputs, direction))
    })
}

fn gradient_of(function: &Function, weights: &[f64]) -> Function {
    Function::build(&function.input_shapes(), |graph, inputs| {
        reverse(&constants(graph, &function.call(graph, inputs), weights), inputs)
    })
}

/// Checks both modes against central differences, and returns the two derivative functions.
fn check_against_differences(function: &Function, seed: u64) -> [Function; 2] {
    const STEP: f64 = 1e-6;
    let mut random = Random::new(seed);
    let (point, direction) = (random.numbers(input_size(function)), random.numbers(input_size(function)));
    let at =
        |step: f64| evaluate(function, &point.iter().zip(&direction).map(|(x, d)| x + step * d).collect::<Vec<_>>());
    let differences: Vec<f64> = at(STEP).iter().zip(at(-STEP)).map(|(a, b)| (a - b) / (2.0 * STEP)).collect();
    let weights = random.numbers(differences.len());
    let derivatives = [tangent_of(function, &direction), gradient_of(function, &weights)];
    let [tangent, gradient] = derivatives.each_ref().map(|derivative| evaluate(derivative, &point));
    assert_close(&tangent, &differences, 1e-6, &format!("forward, seed {seed}"));
    assert_close(&[dot(&gradient, &direction)], &[dot(&tangent, &weights)], 1e-10, &format!("reverse, seed {seed}"));
    derivatives
}

#[test]
fn first_and_second_derivatives_agree_with_finite_differences() {
    for seed in 0..80 {
        for derivative in check_against_differences(&random_function(seed, seed % 2 == 0), seed) {
            check_against_differences(&derivative, seed + 1000);
        }
    }
}

#[test]
fn third_derivatives_agree_with_finite_differences() {
    for seed in 100..110 {
        let [_, gradient] = check_against_differences(&random_function(seed, false), seed);
        let [_, second] = check_against_differences(&gradient, seed + 1000);
        check_against_differences(&second, seed + 2000);
    }
}

/// A row of a few of the function's values.
fn as_row<'g>(function: &Function, graph: &'g Graph, inputs: &[Var<'g>]) -> Var<'g> {
    let corner = |x: Var<'g>| x.slice(Axis::Rows, 0, 1).slice(Axis::Cols, 0, x.shape().cols.min(3));
    Var::concat(Axis::Cols, &function.call(graph, inputs).into_iter().map(corner).collect::<Vec<_>>())
}

/// `[discrete Jacobian, Jacobian, values]` from a second point and then the function's own inputs.
fn two_point(function: &Function) -> Function {
    let shapes = function.input_shapes();
    Function::build(&[&shapes[..1], &shapes].concat(), |graph, inputs| {
        let values = as_row(function, graph, &inputs[1..]);
        vec![discrete_jacobian(values, inputs[1], inputs[0]), jacobian(values, inputs[1]), values]
    })
}

fn check_discrete_gradient(function: &Function, u: &[f64], shared: &[f64], direction: &[f64], context: &str) {
    let both = two_point(function);
    let size = both.output_shapes()[0].size();
    for gap in [1.0, 0.1, 0.03, 1e-2, 1e-3, 1e-5, 1e-8, 1e-12, 1e-15, 0.0] {
        let v: Vec<f64> = u.iter().zip(direction).map(|(u, d)| u + gap * d).collect();
        let step: Vec<f64> = v.iter().zip(u).map(|(v, u)| v - u).collect();
        let (at_u, at_v) = (evaluate(&both, &[&v, u, shared].concat()), evaluate(&both, &[u, &v, shared].concat()));
        let (discrete, ordinary, values) = (&at_u[..size], &at_u[size..2 * size], &at_u[2 * size..]);
        let reached: Vec<f64> = discrete.chunks(u.len()).zip(values).map(|(row, x)| x + dot(row, &step)).collect();
        let context = format!("{context}, gap {gap}");
        assert_close(&reached, &at_v[2 * size..], 3e-14, &context);
        if gap < 1e-6 {
            assert_close(discrete, ordinary, 1e-13 + 300.0 * gap, &context);
        }
    }
}

#[test]
fn discrete_gradients_give_the_exact_change_and_become_the_gradient() {
    for seed in 200..320 {
        let (function, mut random) = (random_function(seed, seed % 2 == 0), Random::new(seed));
        let states = function.input_shapes()[0].cols;
        let (u, shared) = (random.numbers(states), random.numbers(input_size(&function) - states));
        check_discrete_gradient(&function, &u, &shared, &random.numbers(states), &format!("seed {seed}"));
    }
}

#[test]
fn jacobians_and_discrete_jacobians_can_be_differentiated_again() {
    for seed in 400..425 {
        check_against_differences(&two_point(&random_function(seed, false)), seed);
    }
}

fn parsed(text: &str) -> Function {
    Function::build(&[Shape::row(2)], |graph, u| {
        let scope = vec![("x".to_owned(), u[0].col(0)), ("y".to_owned(), u[0].col(1))];
        vec![formula::parse(text, graph, &scope).unwrap()]
    })
}

#[test]
fn discrete_gradients_of_formulas_hold_across_kinks_and_zeros() {
    let formulas =
        ["abs(x) * y", "x^3 - y^2 / 2", "max(x, y) + sign(x - y)", "if(x < 0.5, x * y, 3)", "1 / sqrt(x^2 + y^2)"];
    for text in formulas {
        check_discrete_gradient(&parsed(text), &[-0.2, 0.4], &[], &[1.0, -0.4], text);
    }
    check_discrete_gradient(&parsed("x^2 + x * y^3"), &[0.0, 0.0], &[], &[1.0, 0.5], "from the origin");
}

#[test]
fn a_branch_that_is_not_taken_cannot_spoil_a_gradient() {
    let gradient = gradient_of(&parsed("if(x > 0, y * sqrt(x) + log(x), 3 * x * y)"), &[1.0]);
    assert_eq!(evaluate(&gradient, &[-1.0, 2.0]), [6.0, -3.0]);
    assert_eq!(evaluate(&gradient, &[4.0, 2.0]), [0.75, 2.0]);
}

#[test]
fn the_gradient_of_a_projection_on_a_network_is_right() {
    let shapes = [(1, 6), (1, 6), (6, 9), (9, 7), (7, 3)].map(|(rows, cols)| Shape::new(rows, cols));
    for discrete in [false, true] {
        let projected = Function::build(&shapes, |_, x| {
            let values = x[0].dot(x[2]).tanh().dot(x[3]).tanh().dot(x[4]);
            let m = if discrete { discrete_jacobian(values, x[0], x[1]) } else { jacobian(values, x[0]) };
            vec![x[1] - m.gram_solve(x[1].dot(m.t())).dot(m)]
        });
        let [_, gradient] = check_against_differences(&projected, 1);
        check_against_differences(&gradient, 2);
    }
}
