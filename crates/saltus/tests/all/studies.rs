//! What a study can say about its data, and the errors and bands that it gets back.

use std::fmt::Write;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde_json::Value;

use crate::common::{Bench, example};

const DECAY: &str = "[state]\nx = { start = 1, learn = true }\n[flow]\nx = '-k * x'\n\
    [parameters]\nk = { start = 1, learn = true, min = 0 }\n";

/// Runs of 25 rows that decay from 5 at the given rates, in a site for each rate, with noise of 0.05.
fn decays(rates: &[f64], seed: u64) -> String {
    let (mut table, mut random) = ("run,site,t,x\n".to_owned(), saltus_learn::Random::seed_from_u64(seed));
    for (run, rate) in rates.iter().enumerate() {
        for t in (0..25).map(|row| f64::from(row) / 8.0) {
            let x = 5.0 * (-rate * t).exp() + 0.05 * random.sample::<f64, _>(StandardNormal);
            writeln!(table, "{run},s{rate},{t},{x}").unwrap();
        }
    }
    table
}

fn fitted(bench: &Bench, model: &str, table: &str, options: &str) -> Value {
    bench.write("m.toml", model);
    bench.write("d.csv", table);
    bench.run(format!("fit d.csv --model m.toml --json --force {options}").trim_end()).ok().json()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn covers(estimate: &Value, truth: f64) -> bool {
    (number(&estimate["value"]) - truth).abs() < 3.5 * number(&estimate["stderr"])
}

/// A column of a table, by its name.
fn column(table: &str, name: &str) -> Vec<f64> {
    let at = table.lines().next().unwrap().split(',').position(|own| own == name).unwrap();
    table.lines().skip(1).map(|line| line.split(',').nth(at).unwrap().parse().unwrap()).collect()
}

/// The share of a column's values that lie in its band.
fn coverage(bands: &str, measured: &str, name: &str) -> f64 {
    let ([low, high], values) =
        (["low", "high"].map(|end| column(bands, &format!("{name}_{end}"))), column(measured, name));
    assert_eq!(low.len(), values.len());
    values.iter().enumerate().filter(|&(row, value)| (low[row]..=high[row]).contains(value)).count() as f64
        / values.len() as f64
}

#[test]
fn doses_give_each_subjects_clearance_and_a_half_life_with_its_error() {
    let read = |path| std::fs::read_to_string(path).unwrap();
    let (model, table) = (read(example("doses")), read(example("doses").with_extension("csv")));
    let fit = fitted(&Bench::new(), &model, &table, "--run subject");
    assert!(covers(&fit["parameters"]["absorption"], 1.4) && covers(&fit["parameters"]["volume"], 30.0));
    for (run, truth) in fit["runs"].as_array().unwrap().iter().zip([0.10, 0.14, 0.08, 0.12]) {
        let (clearance, half_life) = (&run["parameters"]["clearance"], &run["derived"]["half_life"]);
        let [own, derived] = [clearance, half_life].map(|own| number(&own["stderr"]) / number(&own["value"]));
        assert!(covers(clearance, truth) && covers(half_life, 2f64.ln() / truth) && (own / derived - 1.0).abs() < 1e-4);
    }
}

#[test]
fn runs_of_one_group_share_its_parameter() {
    let (bench, model) = (Bench::new(), DECAY.replace("min = 0", "min = 0, per = 'site'"));
    let fit = fitted(&bench, &model, &decays(&[0.5, 2.0, 0.5, 2.0], 0), "");
    let rate = |run: usize| &fit["runs"][run]["parameters"]["k"];
    assert!(rate(0)["value"] == rate(2)["value"] && covers(rate(0), 0.5) && covers(rate(3), 2.0));
    bench.write("d.csv", decays(&[0.5, 2.0], 0).replace("0,s0.5,1,", "0,s2,1,"));
    bench.refuses("fit d.csv --model m.toml --force", "site");
}

#[test]
fn several_columns_name_a_run() {
    let table = decays(&[0.7; 2], 0) + decays(&[0.8; 2], 1).split_once('\n').unwrap().1;
    let fit = fitted(&Bench::new(), DECAY, &table, "--run site,run");
    let labels: Vec<_> = fit["runs"].as_array().unwrap().iter().map(|run| run["run"].as_str().unwrap()).collect();
    assert_eq!(labels, ["s0.7/0", "s0.7/1", "s0.8/0", "s0.8/1"]);
}

#[test]
fn a_long_table_gives_what_a_wide_one_does_and_replicates_all_count() {
    let (bench, wide) = (Bench::new(), decays(&[0.7], 1));
    let rate = |table: &str, options| fitted(&bench, DECAY, table, options)["parameters"]["k"].clone();
    let rows = |row: fn(&str, &str) -> String| -> String {
        wide.lines()
            .skip(1)
            .map(|line| line.splitn(3, ',').last().unwrap().split_once(',').unwrap())
            .map(|(t, x)| row(t, x))
            .collect()
    };
    let once = rate(&wide, "");
    assert_eq!(rate(&format!("what,t,value\n{}", rows(|t, x| format!("x,{t},{x}\n"))), "--long what,value"), once);
    let doubled = fitted(
        &bench,
        &format!("{DECAY}[noise]\nx = 'constant'"),
        &format!("t,x\n{}", rows(|t, x| format!("{t},{x}\n{t},{x}\n{t},\n"))),
        "",
    );
    let shrinking = number(&once["stderr"]) / number(&doubled["parameters"]["k"]["stderr"]);
    assert!((shrinking - (48f64 / 23.0).sqrt()).abs() < 0.01, "{shrinking}");
}

#[test]
fn dates_take_the_unit_that_is_given_and_a_stretch_leaves_out_the_rest() {
    let level = |day: i32| if day < 10 { 5.0 * (-0.25 * f64::from(day)).exp() } else { 9.0 };
    let table: String = (1..20).map(|day| format!("2020-03-{day:02},{}\n", level(day))).collect();
    let fit = fitted(&Bench::new(), DECAY, &format!("date,x\n{table}"), "--time date --time-unit day --to 2020-03-09");
    assert!((number(&fit["parameters"]["k"]["value"]) - 0.25).abs() < 1e-5);
}

#[test]
fn a_known_start_stays_and_a_written_one_yields_to_the_data_with_a_word() {
    let (bench, table) = (Bench::new(), decays(&[0.7], 2));
    let with = |start| fitted(&bench, &DECAY.replace("{ start = 1, learn = true }", start), &table, "");
    let [known, right, wrong] = ["{ start = 4, learn = false }", "5", "4"].map(with);
    let start = |fit: &Value| number(&fit["runs"][0]["start"]["x"]);
    assert!(start(&known) == 4.0 && start(&right) == 5.0 && (start(&wrong) - 5.0).abs() < 0.1);
    assert!(right["refuted_starts"][0].is_null() && !wrong["refuted_starts"][0].is_null());
}

#[test]
fn a_parameter_on_its_bound_is_named_and_has_no_error() {
    let fit = fitted(&Bench::new(), &DECAY.replace("min = 0", "min = 0.9"), &decays(&[0.7], 3), "");
    assert!(fit["parameters"]["k"]["value"] == 0.9 && fit["parameters"]["k"]["stderr"].is_null());
    assert!(fit["findings"].to_string().contains("on its min"), "{}", fit["findings"]);
}

#[test]
fn values_that_cannot_be_fitted_are_refused_with_their_place() {
    let bench = Bench::new();
    bench.write("m.toml", format!("{DECAY}[noise]\nx = 'log'"));
    bench.write("negative.csv", "t,x\n0,3\n1,2\n2,-1\n3,1\n4,0.5\n");
    bench.refuses("fit negative.csv --model m.toml", "`x` at t = 2");
    bench.write("empty.csv", "t,x\n0,\n1,\n2,\n3,\n");
    bench.refuses("fit empty.csv --model m.toml", "`x`");
}

#[test]
fn bands_hold_their_share_of_fresh_measurements() {
    let (bench, fresh) = (Bench::new(), decays(&[0.7; 200], 5));
    fitted(&bench, DECAY, &decays(&[0.7; 12], 4), "");
    bench.write("fresh.csv", &fresh);
    let share = coverage(&bench.run("predict d.fit fresh.csv --bands 0.8").ok().out, &fresh, "x");
    assert!((0.74..0.87).contains(&share), "{share}");
}

#[test]
fn bands_pass_through_events_for_a_model_file_and_for_a_found_model() {
    let bench = Bench::new();
    std::fs::copy(example("ball"), bench.path("ball.toml")).unwrap();
    let mut random = saltus_learn::Random::seed_from_u64(0);
    let mut drops = |runs: usize, seed: u64| {
        let exact = bench.run(&format!("simulate ball.toml --until 3 --every 0.02 --runs {runs} --seed {seed}")).ok();
        let mut noise = || 0.01 * random.sample::<f64, _>(StandardNormal);
        let rows = exact
            .rows()
            .into_iter()
            .map(|row| format!("{},{},{},{}\n", row[0], row[1], row[2] + noise(), row[3] + noise()));
        format!("{}\n{}", exact.out.lines().next().unwrap(), rows.collect::<String>())
    };
    let (table, fresh) = (drops(20, 0), drops(40, 1));
    bench.write("d.csv", table);
    bench.write("fresh.csv", &fresh);
    let height = fresh.split(',').nth(2).unwrap();
    for fit in ["fit d.csv --model ball.toml", "fit d.csv --force"] {
        bench.run(fit).ok();
        let share = coverage(&bench.run("predict d.fit fresh.csv --bands 0.9").ok().out, &fresh, height);
        assert!((0.8..0.99).contains(&share), "{fit}: {share}");
    }
}

#[test]
fn the_model_file_of_a_fit_moves_as_the_fit_does() {
    let bench = Bench::new();
    bench.run("simulate pendulum.toml --until 3 --every 0.05 --runs 10 --out d.csv").ok();
    bench.write("start.csv", "angle,rate\n0.5,0.1\n");
    for options in ["", " --library off --steps 20"] {
        bench.run(&format!("fit d.csv --force{options}")).ok();
        let [own, written] = ["d.fit", "d.fit/model.toml"]
            .map(|model| bench.run(&format!("predict {model} start.csv --until 1 --every 0.5")).ok().out);
        for name in ["angle", "rate"] {
            let mut pairs = column(&own, name).into_iter().zip(column(&written, name));
            assert!(pairs.all(|(a, b)| (a - b).abs() < 1e-3), "{options}: {own}{written}");
        }
    }
}

#[test]
fn a_changed_byte_of_a_saved_model_is_noticed() {
    let bench = Bench::new();
    fitted(&bench, DECAY, &decays(&[0.7], 6), "");
    let mut bytes = bench.read("d.fit/model.safetensors");
    let at = bytes.windows(4).position(|own| own == b"-k *").unwrap();
    bytes[at] = b' ';
    bench.write("d.fit/model.safetensors", bytes);
    bench.refuses("predict d.fit d.csv", "checksum");
}
