//! Holds every instruction set and type to the reference interpreter.

mod common;

use common::{Random, assert_close, input_size, random_function};
use saltus_engine::{Batch, InstructionSet, Kernel, Program, Real, reference, source};
use saltus_graph::{Function, Shape, Unary, reverse};

/// Each lane's outputs, and the sums.
fn on_cpu<T: Real>(program: &Program, set: InstructionSet, rows: &[f64], shared: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let narrow = |values: &[f64]| values.iter().map(|&x| T::of(x)).collect::<Vec<T>>();
    let widen = |values: Vec<T>| values.into_iter().map(T::wide).collect();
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

fn check(function: &Function, lane_outputs: usize, seed: u64) {
    let program = Program::new(function.clone(), 1).summing_from(lane_outputs);
    let mut random = Random::new(seed);
    let lanes = random.pick(&[1, 2, 7, 19, 70]);
    let rows = random.numbers(lanes * program.lane_input_size());
    let shared = random.numbers(input_size(function) - program.lane_input_size());
    let (mut outputs, mut sums) = (Vec::new(), vec![0.0; program.sum_size()]);
    for row in rows.chunks(program.lane_input_size()) {
        let all = reference::evaluate(function, &[row, &shared].concat());
        let (own, summed) = all.split_at(program.lane_output_size());
        outputs.extend(own);
        sums.iter_mut().zip(summed).for_each(|(sum, x)| *sum += x);
    }
    for set in InstructionSet::available() {
        let results = [
            (on_cpu::<f64>(&program, set, &rows, &shared), 1e-12),
            (on_cpu::<f32>(&program, set, &rows, &shared), 5e-4),
        ];
        for ((got_outputs, got_sums), tolerance) in results {
            let context = format!("seed {seed}, {}, tolerance {tolerance}", set.name());
            assert_close(&got_outputs, &outputs, tolerance, &context);
            assert_close(&got_sums, &sums, tolerance, &context);
        }
    }
}

fn with_gradients(function: &Function) -> Function {
    Function::build(&function.input_shapes(), |graph, inputs| {
        let seeds: Vec<_> = function.call(graph, inputs).into_iter().map(|output| (output, output.cos())).collect();
        reverse(&seeds, inputs)
    })
}

#[test]
fn random_graphs_match_the_reference() {
    for seed in 0..300 {
        check(&random_function(seed, true), 3, seed);
    }
}

#[test]
fn summed_gradients_of_random_graphs_match_the_reference() {
    for seed in 300..500 {
        check(&with_gradients(&random_function(seed, true)), 1, seed);
    }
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

fn check_elementary<T: Real>(op: Unary, smallest_normal: f64) {
    let program = Program::new(Function::build(&[Shape::SCALAR], |_, x| vec![x[0].unary(op)]), 1);
    let mut points = vec![0.0, f64::INFINITY, f64::NAN, 1e30, 88.5, 89.0, 709.5, 710.0, 745.0, 1e-30];
    points.extend((0..6000).map(|step| 1e-9 * 1.0047_f64.powi(step)));
    let points: Vec<f64> = points.iter().flat_map(|&x| [T::of(x).wide(), -T::of(x).wide()]).collect();
    for set in InstructionSet::available() {
        for (got, &x) in on_cpu::<T>(&program, set, &points, &[]).0.into_iter().zip(&points) {
            let want = T::of(op.apply(x)).wide();
            let close = (got - want).abs() <= 4.0 * T::EPSILON * want.abs().max(smallest_normal) && want.is_finite();
            assert!(close || got == want || got.is_nan() && want.is_nan(), "{op:?}({x}) is {got} on {}", set.name());
        }
    }
}

#[test]
fn elementary_functions_are_right_to_a_few_units_in_the_last_place() {
    for op in [Unary::Tanh, Unary::Exp, Unary::Log, Unary::Sin, Unary::Cos, Unary::Sign] {
        check_elementary::<f32>(op, f32::MIN_POSITIVE.into());
        check_elementary::<f64>(op, f64::MIN_POSITIVE);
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
        (format!("#include <stdio.h>\n{}", source::PRELUDE), String::new(), Vec::new());
    for seed in 600..660 {
        let function = random_function(seed, true);
        let function = if seed % 2 == 0 { function } else { with_gradients(&function) };
        let (program, inputs) = (Program::new(function.clone(), 1), Random::new(seed).numbers(input_size(&function)));
        want.push((seed, reference::evaluate(&function, &inputs)));
        text += &source::routine(&format!("f{seed}"), &program);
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
