use saltus_graph::{Axis, Function, Graph, Shape, Var, formula};
use saltus_solve::{Method, Projection, Request, Scheme, Settings, Solution, Solver, Status, Stepping, System};

fn row<'g>(texts: &[&str], graph: &'g Graph, time: Var<'g>, state: Var<'g>) -> Vec<Var<'g>> {
    let names = ["t", "a", "b", "c", "d"].map(String::from);
    let scope: Vec<_> = names.into_iter().zip([vec![time], state.columns()].concat()).collect();
    let values: Vec<Var> = texts.iter().map(|text| formula::parse(text, graph, &scope).unwrap()).collect();
    vec![Var::concat(Axis::Cols, &values)]
}

/// A system of the states a, b, c and d, whose first half are positions.
fn system(flow: &[&str], invariants: &[&str]) -> System {
    let shape = Shape::row(flow.len());
    System {
        flow: Function::build(&[Shape::SCALAR, shape], |graph, x| row(flow, graph, x[0], x[1])),
        invariants: (!invariants.is_empty())
            .then(|| Function::build(&[shape], |graph, x| row(invariants, graph, graph.number(0.0), x[0]))),
        kicks: Vec::new(),
        events: Vec::new(),
        positions: (0..flow.len()).map(|index| 2 * index < flow.len()).collect(),
    }
}

fn fixed(method: Method, step: f64) -> Stepping {
    Stepping::Fixed { scheme: Scheme::new(method, 1), step }
}

fn adaptive(method: Method, rtol: f64) -> Stepping {
    Stepping::Adaptive { method, rtol, atol: None, first_step: None }
}

fn solve_all(system: &System, stepping: Stepping, projection: Projection, requests: &[Request]) -> Vec<Solution> {
    let settings = Settings { stepping, projection, max_steps: 200_000 };
    Solver::<f64>::new(system, &[], settings).solve(requests, &|_| true)
}

fn solve(system: &System, stepping: Stepping, start: &[f64], times: &[f64]) -> Solution {
    solve_all(system, stepping, Projection::Discrete, &[Request::new(start, times)]).remove(0)
}

fn grid(step: f64, steps: usize) -> Vec<f64> {
    (0..=steps).map(|index| index as f64 * step).collect()
}

/// Nonlinear, coupled and driven, with the solution (sin t, exp t).
fn coupled() -> System {
    system(&["cos(t) + (b - exp(t)) * (1 + a) - a^2 + sin(t)^2", "b * (1 + sin(t) - a)"], &[])
}

fn distance(state: &[f64], time: f64) -> f64 {
    (state[0] - time.sin()).hypot(state[1] - time.exp())
}

#[test]
fn every_method_has_its_order() {
    for method in Method::ALL {
        let steps = if method == Method::Dop853 { 4.0 } else { 96.0 };
        let error =
            |steps: f64| distance(&solve(&coupled(), fixed(method, 1.0 / steps), &[0.0, 1.0], &[0.0, 2.0]).state, 2.0);
        let order = (error(steps) / error(2.0 * steps)).log2();
        assert!((order - f64::from(method.order())).abs() < 0.35, "{method:?} has order {order}");
    }
}

#[test]
fn dense_output_has_its_order() {
    for (method, local_order, step) in
        [(Method::Rk4, 4.0, 0.01), (Method::Dopri5, 5.0, 0.02), (Method::Tsit5, 5.0, 0.01), (Method::Dop853, 8.0, 0.15)]
    {
        let error = |step: f64| {
            let solution = solve(&coupled(), fixed(method, step), &[0.0, 1.0], &[0.0, 0.37 * step, step]);
            distance(&solution.samples[2..4], 0.37 * step)
        };
        let order = (error(step) / error(step / 2.0)).log2();
        assert!((order - local_order).abs() < 0.4, "{method:?} has order {order}");
    }
}

#[test]
fn substeps_equal_smaller_steps_between_their_ends_too() {
    let times = grid(0.07, 12);
    let whole =
        solve(&coupled(), Stepping::Fixed { scheme: Scheme::new(Method::Dopri5, 3), step: 0.42 }, &[0.0, 1.0], &times);
    let parts = solve(&coupled(), fixed(Method::Dopri5, 0.14), &[0.0, 1.0], &times);
    assert_eq!(whole.samples.len(), 26);
    assert!(whole.samples.iter().zip(&parts.samples).all(|(a, b)| (a - b).abs() < 1e-13));
}

#[test]
fn the_error_follows_the_tolerance() {
    let times = grid(0.01, 200);
    for method in Method::ALL.into_iter().filter(|method| method.is_adaptive()) {
        let [loose, tight] = [1e-5, 1e-10].map(|rtol| {
            let solution = solve(&coupled(), adaptive(method, rtol), &[0.0, 1.0], &times);
            let worst = solution.samples.chunks(2).zip(&times).map(|(row, &t)| distance(row, t)).fold(0.0, f64::max);
            assert!(worst < 100.0 * rtol, "{method:?} is off by {worst} at {rtol}");
            solution.steps
        });
        assert!(
            loose < tight && tight < [1_000_000, 20_000, 600, 300][method.order().min(5) as usize - 2],
            "{method:?} took {loose} and {tight} steps"
        );
    }
}

#[test]
fn only_discrete_projection_holds_the_energy_of_a_leapfrog_spring() {
    let (spring, times) = (system(&["b", "-a"], &["(a^2 + b^2) / 2"]), grid(0.2, 20_000));
    let wobble = |projection| {
        let request = Request::new(&[1.0, 0.0], &times);
        let solution = solve_all(&spring, fixed(Method::Leapfrog, 0.2), projection, &[request]).remove(0);
        assert!((solution.samples[100] - 10_f64.cos()).abs() < 0.05);
        solution.samples.chunks(2).map(|u| ((u[0] * u[0] + u[1] * u[1]) / 2.0 - 0.5).abs()).fold(0.0, f64::max)
    };
    assert!((wobble(Projection::None) - 0.005).abs() < 1e-5, "kick-drift-kick wobbles by h² / 8");
    assert!(wobble(Projection::Continuous) > 1e-3);
    assert!(wobble(Projection::Discrete) < 1e-13);
}

#[test]
fn a_fixed_step_is_projected_along_the_discrete_gradient() {
    // The base leaves the ellipse. For a quadratic invariant the discrete gradient is the gradient at the midpoint.
    let leaking = system(&["4 * b + a", "-a + b"], &["a^2 + 4 * b^2"]);
    let end = solve(&leaking, fixed(Method::Euler, 0.1), &[1.0, 0.5], &[0.0, 0.1]).state;
    let (removed, gradient) = ([1.3 - end[0], 0.45 - end[1]], [1.0 + end[0], 4.0 * (0.5 + end[1])]);
    assert!((removed[0] * gradient[1] - removed[1] * gradient[0]).abs() < 1e-8 && removed[0] > 0.01);
    assert!((end[0] * end[0] + 4.0 * end[1] * end[1] - 2.0).abs() < 1e-14);
}

#[test]
fn samples_between_steps_keep_dependent_invariants_too() {
    let flow = ["c", "d", "-a / (a^2 + b^2)^1.5", "-b / (a^2 + b^2)^1.5"];
    let kepler = system(&flow, &["(c^2 + d^2) / 2 - 1 / sqrt(a^2 + b^2)", "a * d - b * c", "2 * (a * d - b * c)"]);
    let times = grid(0.013, 2000);
    for speed in [1.0, 1.2] {
        for stepping in [adaptive(Method::Dop853, 1e-9), fixed(Method::Rk4, 0.05)] {
            let solution = solve(&kepler, stepping, &[1.0, 0.0, 0.0, speed], &times);
            assert_eq!((solution.status, solution.samples.len()), (Status::Ok, 4 * times.len()));
            for (u, time) in solution.samples.chunks(4).zip(&times) {
                let energy = (u[2] * u[2] + u[3] * u[3]) / 2.0 - 1.0 / u[0].hypot(u[1]);
                assert!((energy - (speed * speed / 2.0 - 1.0)).abs() < 1e-13);
                assert!((u[0] * u[3] - u[1] * u[2] - speed).abs() < 1e-13);
                assert!(speed != 1.0 || (u[0] - time.cos()).abs() < 1e-4);
            }
        }
    }
}

#[test]
fn a_blow_up_is_named_and_leaves_the_other_trajectories_whole() {
    let (square, stepping) = (system(&["a^2"], &[]), adaptive(Method::Dop853, 1e-9));
    let starts: Vec<[f64; 1]> =
        (0..150).map(|index| [if index % 50 == 7 { 1.0 } else { -0.1 * index as f64 }]).collect();
    let grids: Vec<Vec<f64>> = (0..150).map(|index| grid(0.3, index % 11)).collect();
    let requests: Vec<Request> = starts.iter().zip(&grids).map(|(start, times)| Request::new(start, times)).collect();
    let solutions = solve_all(&square, stepping, Projection::None, &requests);
    assert_eq!((solutions[7].status, solutions[7].samples.len()), (Status::BlowUp, 4));
    assert!((solutions[7].time - 1.0).abs() < 1e-6);
    for (request, solution) in requests.iter().zip(&solutions).filter(|(request, _)| request.start[0] < 0.0) {
        assert_eq!(solution.samples, solve(&square, stepping, request.start, request.times).samples);
        let exact = 1.0 / (1.0 / request.start[0] - solution.time);
        assert!(solution.status == Status::Ok && (solution.state[0] - exact).abs() < 1e-7);
    }
}

#[test]
fn other_ends_are_named() {
    let stepping = adaptive(Method::Dop853, 1e-9);
    let status = |flow: &str, stepping| solve(&system(&[flow], &[]), stepping, &[1.0], &[0.0, 1000.0]).status;
    assert_eq!(status("sqrt(a - 2)", stepping), Status::Undefined);
    assert_eq!(status("sqrt(1 - t)", stepping), Status::Undefined);
    assert_eq!(status("a", stepping), Status::BlowUp);
    assert_eq!(status("a^2", fixed(Method::Rk4, 0.1)), Status::BlowUp);
    assert_eq!(status("1e9 * cos(1e9 * t)", stepping), Status::StepLimit);
}

#[test]
fn default_tolerances_follow_the_scales_of_time_and_state() {
    let decay = system(&["-a / 1e-15", "1e-3 * a"], &[]);
    let solution = solve(&decay, adaptive(Method::Dop853, 1e-9), &[1e-20, 0.0], &[0.0, 3e-15]);
    assert!((solution.state[0] / 1e-20 - (-3_f64).exp()).abs() < 1e-9);
    let from_rest = solve(&system(&["t^9"], &[]), adaptive(Method::Tsit5, 1e-9), &[0.0], &[0.0, 1.0]);
    assert!(from_rest.status == Status::Ok && (from_rest.state[0] - 0.1).abs() < 1e-8);
}
