//! Parses the rows, and groups them into runs.

use std::collections::HashMap;
use std::io::Read;

use super::dialect::{Decimal, Dialect, Line, Records};
use super::header::Header;
use super::roles::Roles;
use crate::Runs;
use crate::write::text_of;

struct Progress {
    rows: usize,
    last_time: f64,
}

pub fn read(mut records: Records<impl Read>, dialect: Dialect, header: &Header, roles: Roles) -> Result<Runs, String> {
    let mut runs = Runs { origin: roles.origin.clone(), ..Runs::of(roles.state_columns.clone()) };
    let (mut progress, mut index_of) = (Vec::<Progress>::new(), HashMap::new());
    // Each stretch of rows from one run: the run, and the stretch's first row.
    let mut stretches: Vec<(usize, usize)> = Vec::new();
    let (mut line, mut last_label) = (Line::default(), Vec::new());
    while records.next(&mut line)? {
        let is_labelled_row = roles.run == Some(0) && line.width == header.names.len();
        if line.number < header.first_data_line || line.is_comment() && !is_labelled_row {
            continue;
        }
        let at = |fault: String| format!("line {}: {fault}", line.number);
        header.check_width(&line).map_err(at)?;
        let label = roles.run.map_or(&b"0"[..], |column| line.cell(column));
        if label.is_empty() {
            return Err(at("the run's label is missing; give every row one".to_owned()));
        }
        if label != last_label {
            label.clone_into(&mut last_label);
            let run = *index_of.entry(text_of(label)).or_insert_with_key(|label| {
                runs.labels.push(label.clone());
                progress.push(Progress { rows: 0, last_time: f64::NEG_INFINITY });
                progress.len() - 1
            });
            stretches.push((run, runs.times.len()));
        }
        let run = &mut progress[stretches[stretches.len() - 1].0];
        let number = |column: usize| match dialect.decimal.parse(line.cell(column)) {
            Some(number) if number.is_finite() => Ok(number),
            _ => Err(at(cell_fault(line.cell(column), column, &roles))),
        };
        let time = match (roles.time, roles.origin.dt) {
            (Some(column), _) => number(column)?,
            (None, Some(dt)) => run.rows as f64 * dt,
            (None, None) if run.rows == 0 => 0.0,
            (None, None) => return Err(no_time(&roles)),
        };
        if time <= run.last_time {
            return Err(at(order_fault(time, run.last_time, &roles)));
        }
        *run = Progress { rows: run.rows + 1, last_time: time };
        runs.times.push(time);
        for &column in &roles.states {
            runs.values.push(number(column)?);
        }
    }
    progress.iter().for_each(|run| runs.bounds.push(runs.bounds[runs.bounds.len() - 1] + run.rows));
    if stretches.len() > progress.len() {
        runs.times = gathered(&runs.times, 1, &stretches, &runs.bounds);
        runs.values = gathered(&runs.values, runs.width(), &stretches, &runs.bounds);
    }
    Ok(runs)
}

/// Puts the rows of each run together, for a file that interleaves them.
fn gathered(values: &[f64], width: usize, stretches: &[(usize, usize)], bounds: &[usize]) -> Vec<f64> {
    let (mut sorted, mut next) = (vec![0.0; values.len()], bounds.to_vec());
    for (index, &(run, start)) in stretches.iter().enumerate() {
        let end = stretches.get(index + 1).map_or(values.len() / width, |&(_, start)| start);
        sorted[next[run] * width..][..(end - start) * width].copy_from_slice(&values[start * width..end * width]);
        next[run] += end - start;
    }
    sorted
}

#[cold]
fn cell_fault(cell: &[u8], column: usize, roles: &Roles) -> String {
    let (text, name) = (text_of(cell).chars().take(40).collect::<String>(), &roles.columns[column].name);
    let advice = if text.is_empty() {
        return format!("column `{name}` is empty; fill it in, remove the row, or leave the column out with --columns");
    } else if Decimal::Point.parse(cell).is_some_and(|number| !number.is_finite()) {
        "correct it or remove the row"
    } else if text.chars().all(|c| c.is_ascii_digit() || "+-,. '".contains(c)) && text.contains([',', '.']) {
        "use one decimal mark throughout (see --decimal) and no thousands separators"
    } else if roles.time == Some(column) {
        "times must be plain numbers, such as seconds; --skip passes over lines above the table"
    } else {
        "correct it, or leave the column out with --columns (or name it with --run)"
    };
    format!("`{}` in column `{name}` is not a finite number; {advice}", text.escape_debug())
}

#[cold]
fn order_fault(time: f64, last: f64, roles: &Roles) -> String {
    let fault =
        if time == last { format!("the time {time} repeats") } else { format!("time goes back from {last} to {time}") };
    let advice =
        if roles.run.is_some() { "within a run" } else { "or, if a new run begins here, name its column with --run" };
    format!("{fault}; times must rise {advice}")
}

#[cold]
fn no_time(roles: &Roles) -> String {
    let names: Vec<&str> = roles.columns.iter().take(20).map(|column| column.name.as_str()).collect();
    format!(
        "has no column named `t` or `time` among {}; name it with --time, or give the rows' spacing with --dt",
        names.join(", ")
    )
}
