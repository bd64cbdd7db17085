//! Exported C against Saltus's own solver.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::common::{Bench, example, is_close};

fn compile(folder: &Path, source: &str, flags: &[&str]) {
    std::fs::write(folder.join("model.c"), source).unwrap();
    let mut cc = Command::new("cc");
    let built =
        cc.args(["-std=c99", "model.c", "-o", "model", "-lm"]).args(flags).current_dir(folder).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
}

/// Compares the exported program with `predict` on the first run of a table, which has all the model's columns.
fn exported_agrees(bench: &Bench, model: &str, table: &str, inputs: usize) -> String {
    bench.run(&format!("export {model} --out exported.c --force")).ok();
    let flags = ["-DSALTUS_MAIN", "-pedantic", "-Wall", "-Werror", "-Wno-unused", "-fsanitize=address,undefined"];
    compile(&bench.path(""), &String::from_utf8(bench.read("exported.c")).unwrap(), &flags);
    let first_run = |rows: Vec<Vec<f64>>| rows.into_iter().filter(|row| row[0] == 0.0).map(|row| row[1..].to_vec());
    let want: Vec<_> = first_run(bench.run(&format!("predict {model} {table} --given 1")).ok().rows()).collect();
    let given = first_run(crate::common::rows(&String::from_utf8(bench.read(table)).unwrap()));
    let schedule = given.flat_map(|row| [&row[..1], &row[row.len() - inputs..]].concat());
    bench.write("given", want[0][1..].iter().copied().chain(schedule).map(|x| format!("{x:e} ")).collect::<String>());
    let given = Stdio::from(std::fs::File::open(bench.path("given")).unwrap());
    let ran = Command::new(bench.path("model")).stdin(given).env("ASAN_OPTIONS", "detect_leaks=0").output().unwrap();
    let [out, err] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(
        ran.status.success() && is_close(&crate::common::rows(&format!("\n{out}")).concat(), &want.concat()),
        "{model}: {err}"
    );
    err
}

#[test]
fn exported_c_predicts_as_saltus_does() {
    let bench = Bench::new();
    std::fs::copy(example("ball"), bench.path("ball.toml")).unwrap();
    bench.run("simulate ball.toml --until 6 --every 0.02 --runs 8 --out drops.csv").ok();
    bench.run("fit drops.csv").ok();
    assert!(exported_agrees(&bench, "drops.fit", "drops.csv", 0).contains(",event1"));

    bench.run("simulate pendulum.toml --until 3 --every 0.05 --runs 8 --out swings.csv").ok();
    bench.run("fit swings.csv --library off --steps 20 --width 8 --invariants 1").ok();
    exported_agrees(&bench, "swings.fit", "swings.csv", 0);

    let driven = "state.x = 0\ninputs = { a = 'linear', b = 'hold' }\nflow.x = 'a - b * x'\n\
        [[events]]\nname = '*/ \"??/\\'\nwhen = 'x - 1'\nset.x = 0";
    bench.write("driven.toml", driven);
    bench.write("driven.csv", "run,t,x,a,b\n0,0,0,1,0\n0,1,0,3,1\n0,1.5,0,2,0\n0,3,0,0,0\n");
    assert!(exported_agrees(&bench, "driven.toml", "driven.csv", 2).contains(",*/ \"??/\\\n"));
}
