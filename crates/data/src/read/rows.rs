//! Groups rows into runs, and leaves out those that cannot be used.

use std::collections::HashMap;

use super::cells::{Row, SEPARATOR, Wanted};
use super::roles::Roles;
use super::table::Table;
use super::timing::Timing;
use super::{MOST_NUMBERS, ReadOptions};
use crate::write::text_of;
use crate::{Origin, Runs};

const DAY: f64 = 86_400.0;
/// Leaving out more than this share of the rows, for one reason, would not be reading the file.
const MOST_LEFT_OUT: f64 = 0.4;
const FOOTERS: [&str; 5] = ["total", "totals", "sum", "mean", "average"];

struct Progress {
    /// With those that were left out.
    seen: usize,
    kept: usize,
    last_time: f64,
    midnights: f64,
    /// The cells of the columns that group runs.
    groups: Vec<u8>,
}

/// Rows that were left out for one reason: how many, and the first one's number and fault.
#[derive(Default)]
struct LeftOut(usize, Option<(usize, String)>);

impl LeftOut {
    fn add(&mut self, row: &Row<'_>, fault: impl FnOnce() -> String) {
        self.0 += 1;
        self.1.get_or_insert_with(|| (row.number, fault()));
    }
}

struct Gatherer<'a> {
    roles: &'a Roles,
    runs: Runs,
    progress: Vec<Progress>,
    index_of: HashMap<String, usize>,
    /// Each stretch of rows from one run: the run, and the stretch's first row.
    stretches: Vec<(usize, usize)>,
    last_label: Vec<u8>,
    incomplete: LeftOut,
    repeated: LeftOut,
    wraps_at_midnight: bool,
    is_strict: bool,
    is_partial: bool,
    timing: Timing,
}

fn cells(label: &[u8]) -> impl Iterator<Item = String> {
    label.split(|&byte| byte == SEPARATOR).map(text_of)
}

impl Gatherer<'_> {
    fn enter(&mut self, [label, groups]: [&[u8]; 2]) -> Result<usize, String> {
        if label != self.last_label || label.is_empty() {
            let parts: Vec<String> = cells(label).collect();
            if parts.iter().any(String::is_empty) {
                return Err("the run's label is missing; give every row one".to_owned());
            }
            label.clone_into(&mut self.last_label);
            let run = *self.index_of.entry(parts.join("/")).or_insert_with_key(|label| {
                self.runs.labels.push(label.clone());
                self.roles
                    .groups
                    .iter()
                    .zip(cells(groups))
                    .for_each(|((column, _), group)| self.runs.set_group(column, label, &group));
                let groups = groups.to_vec();
                self.progress.push(Progress { seen: 0, kept: 0, last_time: f64::NEG_INFINITY, midnights: 0.0, groups });
                self.progress.len() - 1
            });
            self.stretches.push((run, self.runs.times.len()));
        }
        Ok(self.stretches[self.stretches.len() - 1].0)
    }

    fn take(&mut self, row: Row<'_>) -> Result<(), String> {
        let (index, roles) = (self.enter(row.labels)?, self.roles);
        let run = &mut self.progress[index];
        if run.groups != row.labels[1] || run.seen == 0 {
            // A cell that is left empty below the first means the same.
            let mut pairs = roles.groups.iter().zip(cells(&run.groups).zip(cells(row.labels[1])));
            if let Some(((column, _), (first, now))) =
                pairs.find(|(_, (first, now))| first.is_empty() || first != now && !now.is_empty())
            {
                let (label, advice) = (
                    &self.runs.labels[index],
                    "a `per` column has one value in each run, so correct it, or add it to --run",
                );
                return Err(format!(
                    "`{column}` is `{now}` here, and `{first}` in the first row of run {label}; {advice}"
                ));
            }
        }
        let mut time = match (roles.time, roles.origin.dt) {
            (Some(_), _) => row.time + DAY * run.midnights,
            (None, Some(dt)) => run.seen as f64 * dt,
            (None, None) if run.seen == 0 => 0.0,
            (None, None) => return Err(no_time(roles)),
        };
        run.seen += 1;
        let gap = row
            .values
            .iter()
            .position(|value| value.is_nan() && !self.is_partial)
            .map(|at| roles.states[at])
            .or(roles.time.filter(|_| time.is_nan()));
        if let Some(column) = gap {
            let fault = || format!("column `{}` is empty or not a number", roles.columns[column].name);
            self.incomplete.add(&row, fault);
            return if self.is_strict { Err(format!("{}; leave that row out", fault())) } else { Ok(()) };
        }
        if self.wraps_at_midnight && time < run.last_time - 0.5 * DAY {
            (time, run.midnights) = (time + DAY, run.midnights + 1.0);
        }
        let Some(given) = self.timing.of(time) else {
            run.last_time = if run.kept == 0 && self.wraps_at_midnight { time } else { run.last_time };
            return Ok(());
        };
        if time == run.last_time {
            self.repeated.add(&row, || format!("the time {given} repeats"));
            if !self.is_partial {
                return Ok(());
            }
        } else if time < run.last_time {
            let last = run.last_time;
            return Err(format!("time goes back from {last} to {time}; {}", self.advice_on_order(&row)));
        } else if self.runs.values.len() + self.runs.times.len() > MOST_NUMBERS {
            return Err(format!("there are more than {MOST_NUMBERS} numbers; take fewer rows or --columns"));
        }
        (run.kept, run.last_time) = (run.kept + 1, time);
        self.runs.times.push(given);
        self.runs.values.extend_from_slice(row.values);
        Ok(())
    }

    /// A column that has stood still and changes here is likely to label the runs.
    #[cold]
    fn advice_on_order(&self, row: &Row<'_>) -> String {
        let (runs, roles) = (&self.runs, self.roles);
        let labels =
            (0..runs.width()).find(|&k| runs.times.len() > 1 && runs.is_constant(k) && runs.values[k] != row.values[k]);
        match labels.map(|k| roles.states[k]).or(roles.text.first().copied()) {
            _ if !roles.run.is_empty() => "sort the rows of each run by time".to_owned(),
            Some(column) => format!(
                "if `{}` tells runs apart, pass --run {}; or else sort the rows by time",
                roles.columns[column].name,
                column + 1
            ),
            None => "if a new run begins here, name its column with --run; if another column is the time, pass --time; or else sort the rows by time".to_owned(),
        }
    }
}

pub fn read(table: Table<'_>, roles: &Roles, options: &ReadOptions) -> Result<Runs, String> {
    let groups: Vec<usize> = roles.groups.iter().map(|(_, column)| *column).collect();
    let is_partial = options.expected.as_ref().is_some_and(|expected| expected.is_partial);
    let wanted = Wanted { time: roles.time, is_relative: true, labels: [&roles.run, &groups], numbers: &roles.states };
    let (parser, place, mut runs) =
        (table.parser(&wanted, options), table.place(), Runs::of(roles.state_columns.clone()));
    let idle = roles
        .idle
        .iter()
        .filter(|&&column| Some(column) != parser.date)
        .map(|&column| format!("`{}`", roles.columns[column].name));
    let idle = idle.take(20).collect::<Vec<_>>().join(", ");
    runs.notes.extend((!idle.is_empty()).then(|| format!("left out, as they hold no measurements: {idle}")));
    let garbled = roles.state_columns.iter().find(|column| column.name.contains(char::REPLACEMENT_CHARACTER));
    runs.notes.extend(
        garbled.map(|column| {
            format!("`{}` is not in UTF-8; save the file in that encoding to keep the name", column.name)
        }),
    );
    let timing = Timing::new(&table, &parser, options)?;
    runs.form = table.form.clone() + &timing.in_words();
    let mut all = Gatherer {
        roles,
        runs: Runs { origin: Origin { time_unit: timing.unit, ..roles.origin.clone() }, ..runs },
        progress: Vec::new(),
        index_of: HashMap::new(),
        stretches: Vec::new(),
        last_label: Vec::new(),
        incomplete: LeftOut::default(),
        repeated: LeftOut::default(),
        wraps_at_midnight: parser.wraps_at_midnight(),
        is_strict: options.is_strict,
        is_partial,
        timing,
    };
    let notes = table.scan(&parser, |row| all.take(row))?;
    all.runs.notes.extend(notes);
    let Gatherer { mut runs, mut progress, stretches, incomplete, mut repeated, .. } = all;
    if let Some((number, fault)) = repeated.1.take_if(|_| is_partial) {
        runs.notes.push(format!("{place} {number}: {fault}; {} such rows count as replicates", repeated.0));
    }
    let seen: usize = progress.iter().map(|run| run.seen).sum();
    for (LeftOut(count, first), advice) in [
        (incomplete, "leave the column out with --columns, or fill it in"),
        (repeated, "name the runs' column with --run or, if the clock is coarse, give --dt and --columns"),
    ] {
        let Some((number, fault)) = first else { continue };
        if count as f64 > MOST_LEFT_OUT * seen as f64 {
            return Err(format!("{place} {number}: {fault}, and {count} of the {seen} rows are like it; {advice}"));
        }
        runs.notes.push(format!("{place} {number}: {fault}; {count} such rows of {seen} were left out"));
    }
    // Among runs of several rows, a last one of a single row and such a name is a spreadsheet's footer.
    if let ([others @ .., last], Some(label)) = (&mut progress[..], runs.labels.last())
        && FOOTERS.contains(&label.to_lowercase().as_str())
        && last.kept == 1
        && stretches.last().is_some_and(|stretch| stretch.0 == others.len())
        && others.iter().any(|run| run.kept > 1)
    {
        runs.notes.push(format!("the last row, `{label}`, was left out"));
        last.kept = 0;
        runs.times.pop();
        runs.values.truncate(runs.times.len() * runs.width());
    }
    progress.iter().for_each(|run| runs.bounds.push(runs.bounds[runs.bounds.len() - 1] + run.kept));
    if stretches.len() > progress.len() {
        runs.times = gathered(&runs.times, 1, &stretches, &runs.bounds);
        runs.values = gathered(&runs.values, runs.width(), &stretches, &runs.bounds);
    }
    let mut lengths = progress.iter();
    runs.labels.retain(|_| lengths.next().is_some_and(|run| run.kept > 0));
    runs.bounds.dedup();
    match (0..runs.width())
        .find(|&column| runs.values.iter().skip(column).step_by(runs.width()).all(|cell| cell.is_nan()))
    {
        _ if runs.is_empty() && (options.from.is_some() || options.to.is_some()) => {
            Err("has no rows from --from to --to".to_owned())
        }
        _ if runs.is_empty() => Err("holds no rows of numbers".to_owned()),
        Some(column) => Err(format!(
            "column `{}` has no values; fill it in, or leave it out with --columns",
            runs.columns[column].name
        )),
        None => Ok(runs),
    }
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
fn no_time(roles: &Roles) -> String {
    let names: Vec<&str> = roles.columns.iter().take(20).map(|column| column.name.as_str()).collect();
    format!(
        "has no column named `t` or `time` among {}; name it with --time, or give the rows' spacing with --dt",
        names.join(", ")
    )
}
