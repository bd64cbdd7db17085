//! Times one trajectory in Saltus and in diffsol at equal accuracy: each takes the loosest tolerance, and Saltus the
//! fastest method, whose relative error at the end is below a bound. Building and compiling the problem is not timed.

use std::time::Instant;

use diffsol::{NalgebraLU, NalgebraMat, OdeBuilder, OdeSolverMethod, OdeSolverStopReason, Vector};
use saltus::{Method, Model, Projection};
use saltus_solve::{Request, Settings, Solver, Stepping};

const BOUND: f64 = 1e-6;

type Matrix = NalgebraMat<f64>;
type Solve = Box<dyn FnMut() -> Vec<f64>>;

struct Problem {
    name: &'static str,
    file: &'static str,
    start: &'static [f64],
    until: f64,
    /// The absolute tolerance, as a share of the relative one.
    atol: f64,
    peer: fn(&Problem, f64) -> Solve,
}

const PROBLEMS: [Problem; 3] = [
    Problem {
        name: "ball",
        file: "state = { y = 0, v = 0 }\nflow = { y = 'v', v = '-9.8' }\n\
               events = [{ when = 'y', direction = 'falling', set = { v = '-0.8 * v' } }]",
        start: &[5.0, 0.0],
        until: 8.1,
        atol: 1.0,
        peer: ball,
    },
    Problem {
        name: "lorenz",
        file: "state = { x = 0, y = 0, z = 0 }\nflow = { x = '10 * (y - x)', y = 'x * (28 - z) - y', z = 'x * y - 8 / 3 * z' }",
        start: &[1.0, 1.0, 1.0],
        until: 10.0,
        atol: 1.0,
        peer: lorenz,
    },
    Problem {
        name: "robertson",
        file: "state = { a = 0, b = 0, c = 0 }\n\
               flow = { a = '1e4 * b * c - 0.04 * a', b = '0.04 * a - 1e4 * b * c - 3e7 * b^2', c = '3e7 * b^2' }",
        start: &[1.0, 0.0, 0.0],
        until: 1e5,
        atol: 1e-6,
        peer: robertson,
    },
];

macro_rules! builder {
    ($problem:expr, $rtol:expr) => {{
        let start = $problem.start;
        let init = move |_: &[f64], _, y: &mut [f64]| y.copy_from_slice(start);
        OdeBuilder::<Matrix>::new().rtol($rtol).atol([$rtol * $problem.atol]).init(init, start.len())
    }};
}

/// Steps a solver to a time, and gives its state. `$on_root` is told each root's time.
macro_rules! finish {
    ($solver:ident, $until:expr, $on_root:expr) => {{
        $solver.set_stop_time($until).expect("the end is ahead");
        loop {
            match $solver.step() {
                Ok(OdeSolverStopReason::InternalTimestep) => {}
                Ok(OdeSolverStopReason::RootFound(time, _)) => $on_root(time),
                Ok(OdeSolverStopReason::TstopReached) => break $solver.state().y.clone_as_vec(),
                Err(_) => break vec![f64::NAN],
            }
        }
    }};
}

fn ball(problem: &Problem, rtol: f64) -> Solve {
    let flow = builder!(problem, rtol).rhs(|u, _, _, rate| (rate[0], rate[1]) = (u[1], -9.8));
    let (ode, until) =
        (flow.root(|u, _, _, guard| guard[0] = u[0], 1).build().expect("the problem is right"), problem.until);
    Box::new(move || {
        let mut solver = ode.tsit45().expect("the problem is explicit");
        finish!(solver, until, |time| {
            solver.state_mut_back(time).expect("the root is within the step");
            let (speed, state) = (-0.8 * solver.state().y.get_index(1), solver.state_mut());
            state.y.set_index(0, f64::EPSILON);
            state.y.set_index(1, speed);
            state.dy.set_index(0, speed);
            solver.set_stop_time(until).expect("the end is ahead");
        })
    })
}

fn lorenz(problem: &Problem, rtol: f64) -> Solve {
    let flow = builder!(problem, rtol).rhs(|u, _, _, rate| {
        rate.copy_from_slice(&[10.0 * (u[1] - u[0]), u[0] * (28.0 - u[2]) - u[1], u[0] * u[1] - 8.0 / 3.0 * u[2]]);
    });
    let (ode, until) = (flow.build().expect("the problem is right"), problem.until);
    Box::new(move || {
        let mut solver = ode.tsit45().expect("the problem is explicit");
        finish!(solver, until, |_| ())
    })
}

fn robertson(problem: &Problem, rtol: f64) -> Solve {
    let rates = |slow: f64, fast: f64| [slow, -slow - fast, fast];
    let flow = builder!(problem, rtol).rhs_implicit(
        move |u, _, _, rate| rate.copy_from_slice(&rates(1e4 * u[1] * u[2] - 0.04 * u[0], 3e7 * u[1] * u[1])),
        move |u, _, _, v, change| {
            change.copy_from_slice(&rates(1e4 * (v[1] * u[2] + u[1] * v[2]) - 0.04 * v[0], 6e7 * u[1] * v[1]))
        },
    );
    let (ode, until) = (flow.build().expect("the problem is right"), problem.until);
    Box::new(move || {
        let mut solver = ode.bdf::<NalgebraLU<f64>>().expect("the problem has a Jacobian");
        finish!(solver, until, |_| ())
    })
}

fn ours(problem: &Problem, method: Method, rtol: f64) -> Solve {
    let model = Model::parse(problem.file).expect("the model file is right");
    let stepping = Stepping::Adaptive { method, rtol, atol: Some(rtol * problem.atol), first_step: None };
    let solver = Solver::<f64>::new(
        model.system(),
        &[],
        Settings { stepping, projection: Projection::None, max_steps: usize::MAX },
    );
    let (start, times) = (problem.start, [0.0, problem.until]);
    Box::new(move || solver.solve(&[Request::new(start, &times)], &|_| true).remove(0).state)
}

/// The median seconds at the loosest tolerance from which all tighter ones meet the bound.
fn seconds(exact: &[f64], solver: impl Fn(f64) -> Solve) -> f64 {
    let meets =
        |&rtol: &f64| solver(rtol)().iter().zip(exact).all(|(found, exact)| (found / exact - 1.0).abs() < BOUND);
    let Some(rtol) = (6..=22).rev().map(|k| 10_f64.powf(-0.5 * f64::from(k))).take_while(meets).last() else {
        return f64::INFINITY;
    };
    let mut solve = solver(rtol);
    let time = |_| {
        let began = Instant::now();
        std::hint::black_box(solve());
        began.elapsed().as_secs_f64()
    };
    let mut times: Vec<f64> = (0..1001).map(time).collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn main() {
    for problem in &PROBLEMS {
        let exact = ours(problem, Method::Dop853, 1e-13)();
        let methods = [Method::Dop853, Method::Tsit5, Method::Rodas4];
        let saltus = methods
            .map(|method| seconds(&exact, |rtol| ours(problem, method, rtol)))
            .into_iter()
            .fold(f64::INFINITY, f64::min);
        let peer = seconds(&exact, |rtol| (problem.peer)(problem, rtol));
        println!(
            "{:14}f64  saltus {:8.1} µs  diffsol {:8.1} µs {:5.2}x",
            problem.name,
            saltus * 1e6,
            peer * 1e6,
            peer / saltus
        );
    }
}
