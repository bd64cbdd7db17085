//! Reads delimited text as runs.

mod dialect;
mod events;
mod header;
mod roles;
mod rows;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

pub use dialect::{Decimal, parse_time};
pub use events::read_events;

use crate::{Column, Error, Origin, Runs};
use dialect::Dialect;

/// How much of a file decides how it is read.
const SAMPLE_BYTES: u64 = 1 << 18;

/// What a file leaves open. A column is a name, in any letter case, or a number from 1.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The time column. By default, one named `t` or `time`.
    pub time: Option<String>,
    /// The time between rows, for a file with no time column.
    pub dt: Option<f64>,
    /// The column that tells runs apart. By default, one named `run`.
    pub run: Option<String>,
    /// The state's columns. By default, all the others.
    pub columns: Vec<String>,
    /// Lines to ignore at the top.
    pub skip: Option<usize>,
    pub decimal: Option<Decimal>,
    /// What to read where the options above are silent.
    pub expected: Option<Expected>,
}

/// The columns that a model needs, and how its training data was read.
#[derive(Clone, Debug)]
pub struct Expected {
    pub columns: Vec<Column>,
    /// How many of the first columns a file may lack.
    pub optional: usize,
    pub origin: Origin,
}

/// Reads the files, each of which holds one run or several.
pub fn read<P: AsRef<Path>>(paths: &[P], options: &ReadOptions) -> Result<Runs, Error> {
    if options.dt.is_some_and(|dt| !(dt > 0.0 && dt.is_finite())) {
        return Err(Error("--dt must be a positive number".to_owned()));
    }
    let (mut all, mut options) = (None::<Runs>, options.clone());
    let (mut files, mut is_led) = (Vec::new(), true);
    for (file, path) in paths.iter().map(AsRef::as_ref).enumerate() {
        let runs = read_file(path, &options, is_led).map_err(|fault| Error(format!("{}: {fault}", path.display())))?;
        files.extend(runs.iter().map(|_| (file, runs.origin.run.is_some())));
        match &mut all {
            Some(all) => runs.iter().for_each(|run| all.push_computed(run.label, run.times, run.values)),
            None => {
                let origin = options.expected.take().map(|expected| expected.origin);
                is_led = origin.is_some();
                options.expected = Some(Expected {
                    columns: runs.columns.clone(),
                    optional: 0,
                    origin: origin.unwrap_or_else(|| Origin { time: runs.origin.time.clone(), ..Origin::default() }),
                });
                all = Some(runs);
            }
        }
    }
    let mut all = all.ok_or_else(|| Error("there is no data; name a file".to_owned()))?;
    let clash = all.labels.iter().collect::<HashSet<_>>().len() < all.len();
    for (label, (file, is_labelled)) in all.labels.iter_mut().zip(files).filter(|_| clash) {
        *label = if is_labelled { format!("{file}:{label}") } else { file.to_string() };
    }
    Ok(all)
}

/// A file, with how it is laid out.
struct Table {
    dialect: Dialect,
    header: header::Header,
    text: Box<dyn Read>,
}

impl Table {
    fn open(path: &Path, options: &ReadOptions) -> Result<Self, String> {
        let unreadable = |error: io::Error| format!("cannot be read: {error}; check the path");
        let file = File::open(path).map_err(unreadable)?;
        let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut sample = Vec::new();
        text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(unreadable)?;
        if sample.contains(&0) {
            return Err("is not a text table; save it as CSV in UTF-8".to_owned());
        }
        let is_whole = sample.len() < SAMPLE_BYTES as usize;
        let (dialect, top) = Dialect::sniff(&sample, is_whole, options)?;
        let header = header::find(&top, dialect)?;
        Ok(Table { dialect, header, text: Box::new(io::Cursor::new(sample).chain(text)) })
    }
}

/// Unless a model leads the choice of columns, a later file must have no more of them than the first.
fn read_file(path: &Path, options: &ReadOptions, is_led: bool) -> Result<Runs, String> {
    let Table { dialect, header, text } = Table::open(path, options)?;
    let roles = roles::assign(&header, options)?;
    if let Some(own) =
        (!is_led).then(|| roles::assign(&header, &ReadOptions { expected: None, ..options.clone() }).ok()).flatten()
        && let Some(&extra) = own.states.iter().find(|state| !roles.states.contains(state))
    {
        return Err(format!(
            "has a column `{}` that the first file lacks; list the --columns",
            own.columns[extra].name
        ));
    }
    rows::read(dialect.records(text), dialect, &header, roles)
}
