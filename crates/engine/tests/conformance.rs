//! Holds every instruction set, type and card to the reference interpreter.

mod common;

use common::{Random, assert_close, input_size, random_function};
use rayon::prelude::*;
use saltus_engine::cuda::{Card, CardBatch, Nvidia};
use saltus_engine::{Batch, InstructionSet, Kernel, Program, Real, reference, source};
use saltus_graph::{Function, Shape, Unary, reverse};

const LANES: [usize; 5] = [1, 2, 7, 19, 70];

fn narrow<T: Real>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&x| T::of(x)).collect()
}

fn widen<T: Real>(values: Vec<T>) -> Vec<f64> {
    values.into_iter().map(T::wide).collect()
}

/// Each lane's outputs, and the sums.
fn on_cpu<T: Real>(program: &Program, set: InstructionSet, rows: &[f64], shared: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let lanes = rows.len() / program.lane_input_size();
    let mut batch = Batch::<T>::with_instruction_set(program, lanes, set);
    let mut outputs = vec![T::default(); lanes * program.lane_output_size()];
    let mut sums = vec![T::default(); program.sum_size()];
    batch.share(&narrow(shared));
    // The second run meets whatever the first left in memory.
    for _ in 0..2 {
        batch.run(&narrow(rows), &mut outputs, &mut sums);
    }
    (widen(outputs), widen(sums))
}

/// Some lanes of a function, with what the reference makes of them.
struct Case {
    seed: u64,
    program: Program,
    rows: Vec<f64>,
    shared: Vec<f64>,
    outputs: Vec<f64>,
    sums: Vec<f64>,
}

impl Case {
    fn new(function: &Function, lane_outputs: usize, seed: u64, lanes: &[usize]) -> Self {
        let program = Program::new(function.clone(), 1).summing_from(lane_outputs);
        let mut random = Random::new(seed);
        let lanes = random.pick(lanes);
        let rows = random.numbers(lanes * program.lane_input_size());
        let shared = random.numbers(input_size(function) - program.lane_input_size());
        let (mut outputs, mut sums) = (Vec::new(), vec![0.0; program.sum_size()]);
        for row in rows.chunks(program.lane_input_size()) {
            let all = reference::evaluate(function, &[row, &shared].concat());
            let (own, summed) = all.split_at(program.lane_output_size());
            outputs.extend(own);
            sums.iter_mut().zip(summed).for_each(|(sum, x)| *sum += x);
        }
        Case { seed, program, rows, shared, outputs, sums }
    }

    /// From seed 300 on, it is of summed gradients.
    fn random(seed: u64, lanes: &[usize]) -> Self {
        let function = random_function(seed, true);
        if seed < 300 {
            Case::new(&function, 3, seed, lanes)
        } else {
            Case::new(&with_gradients(&function), 1, seed, lanes)
        }
    }

    fn compare<T: Real>(&self, (outputs, sums): (Vec<f64>, Vec<f64>), device: &str) {
        let tolerance = if T::IS_SINGLE { 5e-4 } else { 1e-12 };
        let context = format!("seed {}, {device}, tolerance {tolerance}", self.seed);
        assert_close(&outputs, &self.outputs, tolerance, &context);
        assert_close(&sums, &self.sums, tolerance, &context);
    }

    fn check_on_cpu(&self) {
        for set in InstructionSet::available() {
            self.compare::<f64>(on_cpu::<f64>(&self.program, set, &self.rows, &self.shared), set.name());
            self.compare::<f32>(on_cpu::<f32>(&self.program, set, &self.rows, &self.shared), set.name());
        }
    }

    fn check_on<T: Real>(&self, card: &Card) {
        let lanes = self.rows.len() / self.program.lane_input_size();
        let mut batch = CardBatch::<T>::new(card, &self.program, lanes).unwrap();
        batch.share(&card.upload(&narrow(&self.shared)).unwrap()).unwrap();
        let [first, second] = [(); 2].map(|()| {
            batch.run(&narrow(&self.rows)).unwrap();
            (widen(batch.outputs.read().unwrap()), widen(batch.sums.read().unwrap()))
        });
        self.compare::<T>(first.clone(), &card.capacity().name);
        assert!(first == second, "seed {}: two runs differ", self.seed);
    }
}

fn with_gradients(function: &Function) -> Function {
    Function::build(&function.input_shapes(), |graph, inputs| {
        let seeds: Vec<_> = function.call(graph, inputs).into_iter().map(|output| (output, output.cos())).collect();
        reverse(&seeds, inputs)
    })
}

/// The gradient of two passes through a network, over one row or over several.
fn network(width: usize, rows: usize, lanes: &[usize]) -> Case {
    let shapes =
        [Shape::new(rows, 6), Shape::new(6, width), Shape::row(width), Shape::new(width, width), Shape::new(width, 6)];
    let shrink = (width as f64).sqrt().recip();
    let function = Function::build(&shapes, |_, x| {
        vec![(0..2).fold(x[0], |u, _| ((u.dot(x[1]) + x[2]).tanh().dot(x[3]) * shrink).tanh().dot(x[4]) * shrink)]
    });
    Case::new(&with_gradients(&function), 1, (1000 + width + rows) as u64, lanes)
}

#[test]
fn random_graphs_and_their_summed_gradients_match_the_reference() {
    (0..500).for_each(|seed| Case::random(seed, &LANES).check_on_cpu());
}

/// The types take turns.
fn check_card(card: &Card, cases: impl IndexedParallelIterator<Item = Case>) {
    cases
        .enumerate()
        .for_each(|(k, case)| if k % 2 == 0 { case.check_on::<f64>(card) } else { case.check_on::<f32>(card) });
}

#[test]
fn an_emulated_card_matches_the_reference() {
    let card = saltus_emulator::card();
    check_card(&card, (280..320_u32).into_par_iter().map(|seed| Case::random(seed.into(), &LANES)));
    check_card(
        &card,
        [(36, 1, 70), (33, 11, 3)].into_par_iter().map(|(width, rows, lanes)| network(width, rows, &[lanes])),
    );
}

fn check_networks(card: &Card) {
    let sizes = [(200, 1, 200), (64, 1, 9000), (100, 50, 140), (257, 3, 5)];
    sizes.into_par_iter().map(|(width, rows, lanes)| network(width, rows, &[lanes])).for_each(|case| {
        rayon::join(|| case.check_on::<f64>(card), || case.check_on::<f32>(card));
    });
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_card_matches_the_reference_on_random_graphs() {
    let cases = (0..500_u32).into_par_iter().map(|seed| Case::random(seed.into(), &[1, 2, 19, 300, 1100, 4500]));
    check_card(&Card::open(0).unwrap(), cases);
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_card_matches_the_reference_on_networks() {
    check_networks(&Card::open(0).unwrap());
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_card_runs_the_code_for_older_ones() {
    [75, 80].into_par_iter().for_each(|older| check_networks(&Card::new(Nvidia::open(0, Some(older)).unwrap())));
}

#[test]
fn a_lane_does_not_depend_on_its_neighbours() {
    for seed in 500..540 {
        let program = Program::new(random_function(seed, true), 1);
        let mut random = Random::new(seed);
        let (size, shared) = (program.lane_input_size(), random.numbers(program.shared_size()));
        let mut rows = random.numbers(37 * size);
        rows[..size].fill(f64::NAN);
        let (together, _) = on_cpu::<f32>(&program, InstructionSet::best(), &rows, &shared);
        let (alone, _) = on_cpu::<f32>(&program, InstructionSet::best(), &rows[size..2 * size], &shared);
        assert_eq!(together[alone.len()..2 * alone.len()], alone, "seed {seed}");
    }
}

#[test]
fn a_lane_keeps_its_bits_when_its_program_becomes_machine_code() {
    fn check<T: Real>(program: &Program, seed: u64) {
        let mut random = Random::new(seed);
        let mut numbers = |count| random.numbers(count).into_iter().map(T::of).collect::<Vec<T>>();
        let (kernel, row) = (Kernel::<T>::new(program, 8), numbers(program.lane_input_size()));
        let (weights, mut tile, mut sums) =
            (kernel.weights(&numbers(program.shared_size())), kernel.tile(), kernel.sums());
        let [interpreted, compiled] = [0, 5000].map(|runs_on_other_inputs| {
            tile.set(0, &numbers(row.len()));
            (0..runs_on_other_inputs).for_each(|_| tile.run(&weights, 1, &mut sums));
            let mut outputs = vec![T::default(); program.lane_output_size()];
            tile.set(0, &row);
            tile.run(&weights, 1, &mut sums);
            tile.get(0, &mut outputs);
            outputs
        });
        assert_eq!(interpreted, compiled, "seed {seed}");
    }
    // Only programs without wide layers are compiled.
    let is_narrow = |function: &Function| function.nodes().iter().all(|node| node.shape.rows.max(node.shape.cols) < 12);
    for (seed, function) in (0..).map(|seed| (seed, random_function(seed, true))).filter(|(_, f)| is_narrow(f)).take(25)
    {
        for program in [with_gradients(&function), function].map(|function| Program::new(function, 1)) {
            check::<f32>(&program, seed);
            check::<f64>(&program, seed);
        }
    }
}

#[test]
fn sums_have_the_same_bits_at_any_thread_count() {
    let shapes = [Shape::row(8), Shape::new(8, 100), Shape::new(100, 8)];
    let network = Function::build(&shapes, |_, x| vec![x[0].dot(x[1]).tanh().dot(x[2])]);
    let program = Program::new(with_gradients(&network), 1).summing_from(1);
    let mut random = Random::new(7);
    let (rows, shared) = (random.numbers(1000 * program.lane_input_size()), random.numbers(program.shared_size()));
    let [one, two, five] = [1, 2, 5].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| on_cpu::<f32>(&program, InstructionSet::best(), &rows, &shared))
    });
    assert!(one.1.iter().any(|&sum| sum != 0.0));
    assert!(one == two && one == five);
}

/// `run` gives a program's result at each of some points.
fn check_elementary<T: Real>(op: Unary, device: &str, run: impl Fn(&Program, &[f64]) -> Vec<f64>) {
    let program = Program::new(Function::build(&[Shape::SCALAR], |_, x| vec![x[0].unary(op)]), 1);
    let mut points = vec![0.0, f64::INFINITY, f64::NAN, 1e30, 88.5, 89.0, 709.5, 710.0, 745.0, 1e-30];
    points.extend((0..6000).map(|step| 1e-9 * 1.0047_f64.powi(step)));
    let points: Vec<f64> = points.iter().flat_map(|&x| [T::of(x).wide(), -T::of(x).wide()]).collect();
    let (results, smallest_normal) =
        (run(&program, &points), if T::IS_SINGLE { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE });
    assert_eq!(results.len(), points.len());
    for (got, &x) in results.into_iter().zip(&points) {
        let want = T::of(op.apply(x)).wide();
        let close = (got - want).abs() <= 4.0 * T::EPSILON * want.abs().max(smallest_normal) && want.is_finite();
        assert!(close || got == want || got.is_nan() && want.is_nan(), "{op:?}({x}) is {got} on {device}");
    }
}

const ELEMENTARY: [Unary; 6] = [Unary::Tanh, Unary::Exp, Unary::Log, Unary::Sin, Unary::Cos, Unary::Sign];

fn check_elementary_on<T: Real>(op: Unary, card: &Card) {
    check_elementary::<T>(op, &card.capacity().name, |program, points| {
        let mut batch = CardBatch::<T>::new(card, program, points.len()).unwrap();
        batch.run(&narrow(points)).unwrap();
        widen(batch.outputs.read().unwrap())
    });
}

#[test]
fn elementary_functions_are_right_to_a_few_units_in_the_last_place() {
    for (op, set) in
        ELEMENTARY.into_iter().flat_map(|op| InstructionSet::available().into_iter().map(move |set| (op, set)))
    {
        check_elementary::<f32>(op, set.name(), |program, points| on_cpu::<f32>(program, set, points, &[]).0);
        check_elementary::<f64>(op, set.name(), |program, points| on_cpu::<f64>(program, set, points, &[]).0);
    }
    check_elementary_on::<f64>(Unary::Tanh, &saltus_emulator::card());
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_card_has_the_elementary_functions_right() {
    for op in ELEMENTARY {
        check_elementary_on::<f32>(op, &Card::open(0).unwrap());
        check_elementary_on::<f64>(op, &Card::open(0).unwrap());
    }
}

#[test]
fn dependent_and_zero_rows_are_left_out_of_a_gram_solve() {
    let function =
        Function::build(&[Shape::new(4, 3)], |graph, m| vec![m[0].gram_solve(graph.row(&[9.0, 18.0, 0.0, 5.0]))]);
    let m = [1.0, 2.0, 2.0, 2.0, 4.0, 4.0, 0.0, 0.0, 0.0, 2.0, -1.0, 0.0];
    let (program, want) = (Program::new(function.clone(), 1), [1.0, 0.0, 0.0, 1.0]);
    assert_close(&reference::evaluate(&function, &m), &want, 1e-14, "reference");
    for set in InstructionSet::available() {
        assert_close(&on_cpu::<f64>(&program, set, &m, &[]).0, &want, 1e-14, set.name());
        assert_close(&on_cpu::<f32>(&program, set, &m, &[]).0, &want, 1e-6, set.name());
    }
}

#[test]
fn generated_c_matches_the_reference() {
    let (mut text, mut calls, mut want) =
        (format!("#include <stdio.h>\n{}", source::prelude::<f64>()), String::new(), Vec::new());
    for seed in 600..660 {
        let function = random_function(seed, true);
        let function = if seed % 2 == 0 { function } else { with_gradients(&function) };
        let (program, inputs) = (Program::new(function.clone(), 1), Random::new(seed).numbers(input_size(&function)));
        want.push((seed, reference::evaluate(&function, &inputs)));
        text += &source::routine::<f64>(&format!("f{seed}"), &program);
        let (size, count) = (program.lane_input_size(), program.lane_output_size());
        calls += &format!(
            "{{ static double in[] = {{{}}}, out[{count}]; f{seed}(in, in + {size}, out); fwrite(out, 8, {count}, stdout); }}\n",
            source::literals(inputs)
        );
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("all.c"), format!("{text}int main(void) {{\n{calls}}}")).unwrap();
    let mut shell = std::process::Command::new("sh");
    let ran = shell.args(["-c", "cc -std=c99 all.c -lm && ./a.out"]).current_dir(&folder).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    let mut got = ran.stdout.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes));
    for (seed, want) in want {
        assert_close(&got.by_ref().take(want.len()).collect::<Vec<_>>(), &want, 1e-12, &format!("seed {seed}"));
    }
}
