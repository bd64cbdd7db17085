//! Reads tables as runs, or as events.

mod cells;
mod clock;
mod dialect;
mod events;
mod formats;
mod frame;
mod header;
mod long;
mod roles;
mod rows;
mod table;
mod text;
mod timing;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use clock::{DateOrder, parse_time};
pub use dialect::Decimal;
pub use events::read_events;
pub use frame::{Frame, Series};
pub use timing::TimeUnit;

use crate::{Column, Error, Origin, Runs};
use table::Table;

const MOST_COLUMNS: usize = 10_000;
/// Data is held in memory, and this many numbers are 8 GB.
const MOST_NUMBERS: usize = 1_000_000_000;

/// Where a table comes from.
pub enum Source<'a> {
    File(PathBuf),
    /// Under a name for messages. Each frame is a run, unless a column tells the runs apart.
    Memory(&'a str, Vec<Frame<'a>>),
}

impl<'a> Source<'a> {
    pub fn files(paths: &[impl AsRef<Path>]) -> Vec<Self> {
        paths.iter().map(|path| Source::File(path.as_ref().to_owned())).collect()
    }

    /// Opens the table for some work. Faults and notes get its name.
    fn with_table<T>(
        self,
        options: &ReadOptions,
        work: impl FnOnce(Table<'a>, &str) -> Result<T, String>,
    ) -> Result<T, Error> {
        let (name, table) = match self {
            Source::File(path) => (path.display().to_string(), Table::open(&path, options)),
            Source::Memory(name, frames) => (name.to_owned(), Table::of_frames(frames)),
        };
        table.and_then(|table| work(table, &name)).map_err(|fault| Error(format!("{name}: {fault}")))
    }
}

/// What a file leaves open. A column is a name, in any letter case, or a number from 1.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The time column. By default, one named `t` or `time`.
    pub time: Option<String>,
    /// The time between rows, for a file with no time column.
    pub dt: Option<f64>,
    /// The column that tells runs apart, or several with commas between them. By default, one named `run`.
    pub run: Option<String>,
    /// For a table with a row for each measurement: the column that says what was measured, a comma, and that with the number.
    pub long: Option<String>,
    /// The first and the last time to read: each a number, or a date that is written as the file's are.
    pub from: Option<String>,
    pub to: Option<String>,
    /// What dates and clock times become. By default, seconds.
    pub time_unit: Option<TimeUnit>,
    /// The state's columns. By default, all the others.
    pub columns: Vec<String>,
    /// Lines to ignore at the top.
    pub skip: Option<usize>,
    pub decimal: Option<Decimal>,
    pub dates: Option<DateOrder>,
    /// A workbook's sheet, by name or by number from 1.
    pub sheet: Option<String>,
    /// The arrays to take from a NumPy or MATLAB file. By default, all.
    pub variable: Vec<String>,
    /// Whether a missing value is a fault. Otherwise its row is left out.
    pub is_strict: bool,
    /// What to read where the options above are silent.
    pub expected: Option<Expected>,
}

/// The columns that a model needs, and how its training data was read.
#[derive(Clone, Debug, Default)]
pub struct Expected {
    pub columns: Vec<Column>,
    /// How many of the first columns a file may lack.
    pub optional: usize,
    pub origin: Origin,
    /// Whether rows with missing cells, and those that repeat a time, are kept.
    pub is_partial: bool,
    /// The columns that group runs, where a file has them.
    pub groups: Vec<String>,
}

impl ReadOptions {
    fn known(&self) -> Option<&Origin> {
        self.expected.as_ref().map(|expected| &expected.origin)
    }

    fn time_unit(&self) -> Option<TimeUnit> {
        self.time_unit.or_else(|| self.known()?.time_unit)
    }
}

/// Reads tables, each of which holds one run or several.
pub fn read(sources: Vec<Source<'_>>, options: &ReadOptions) -> Result<Runs, Error> {
    if options.dt.is_some_and(|dt| !(dt > 0.0 && dt.is_finite())) {
        return Err(Error("--dt must be a positive number".to_owned()));
    }
    let (mut all, mut options) = (None::<Runs>, options.clone());
    let (mut files, mut is_led) = (Vec::new(), true);
    for (file, source) in sources.into_iter().enumerate() {
        let mut runs = source.with_table(&options, |table, name| read_table(table, name, &options, is_led))?;
        let is_labelled = runs.origin.run.is_some() || runs.len() > 1;
        let groups_of = |label: &str| {
            runs.groups
                .keys()
                .filter_map(|column| Some((column.clone(), runs.group(column, label)?.to_owned())))
                .collect::<Vec<_>>()
        };
        files.extend(runs.iter().map(|run| (file, is_labelled, groups_of(run.label))));
        match &mut all {
            Some(all) => {
                runs.iter().for_each(|run| all.push_computed(run.label, run.times, run.values));
                all.notes.append(&mut runs.notes);
            }
            None => {
                is_led = options.expected.is_some();
                let alike = || Expected {
                    origin: Origin { time: runs.origin.time.clone(), ..Origin::default() },
                    ..Expected::default()
                };
                options.expected = Some(Expected {
                    columns: runs.columns.clone(),
                    optional: 0,
                    ..options.expected.take().unwrap_or_else(alike)
                });
                all = Some(runs);
            }
        }
    }
    let mut all = all.ok_or_else(|| Error("there is no data; name a file".to_owned()))?;
    let clash = all.labels.iter().collect::<HashSet<_>>().len() < all.len();
    all.groups.clear();
    for (run, (file, is_labelled, groups)) in files.into_iter().enumerate() {
        if clash {
            all.labels[run] = if is_labelled { format!("{file}:{}", all.labels[run]) } else { file.to_string() };
        }
        let label = all.labels[run].clone();
        groups.iter().for_each(|(column, group)| all.set_group(column, &label, group));
    }
    Ok(all)
}

/// Unless a model leads the choice of columns, a later file must have no more of them than the first.
fn read_table(table: Table<'_>, name: &str, options: &ReadOptions, is_led: bool) -> Result<Runs, String> {
    let known = options.known().and_then(|origin| origin.long.clone());
    let known = known.filter(|long| roles::find_several(&table.columns, "", long).is_ok());
    if let Some(long) = options.long.clone().or(known) {
        let (wide, left, notes) = long::widen(table, &long, options)?;
        let mut runs =
            read_table(wide, name, &left, is_led).map_err(|fault| format!("with a row for each time: {fault}"))?;
        runs.notes.extend(notes.into_iter().map(|note| format!("{name}: {note}")));
        (runs.origin.long, runs.origin.time_unit) = (Some(long), options.time_unit());
        return Ok(runs);
    }
    let roles = roles::assign(&table, options)?;
    if let Some(own) =
        (!is_led).then(|| roles::assign(&table, &ReadOptions { expected: None, ..options.clone() }).ok()).flatten()
        && let Some(&extra) = own.states.iter().find(|state| !roles.states.contains(state))
    {
        return Err(format!(
            "has a column `{}` that the first file lacks; list the --columns",
            own.columns[extra].name
        ));
    }
    let mut runs = rows::read(table, &roles, options)?;
    runs.notes.iter_mut().for_each(|note| note.insert_str(0, &format!("{name}: ")));
    Ok(runs)
}
