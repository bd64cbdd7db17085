//! Reads a table of event times.

use std::collections::HashMap;
use std::path::Path;

use super::dialect::Line;
use super::roles::{could_be_time, plain};
use super::{ReadOptions, Table};
use crate::write::text_of;
use crate::{Column, Error, Events, Origin, find_column};

/// Numbers names in the order in which they are met.
#[derive(Default)]
struct Numbering(Vec<String>, HashMap<Vec<u8>, usize>);

impl Numbering {
    fn of(&mut self, cell: &[u8]) -> usize {
        self.1.get(cell).copied().unwrap_or_else(|| {
            self.0.push(text_of(cell));
            *self.1.entry(cell.to_owned()).or_insert(self.0.len() - 1)
        })
    }
}

/// Reads files of event times, each of one run or several. Of the options, `dt` and `columns` do not apply.
pub fn read_events<P: AsRef<Path>>(
    paths: &[P],
    options: &ReadOptions,
    mark: Option<&str>,
    window: Option<[f64; 2]>,
) -> Result<Events, Error> {
    let (mut runs, mut marks, mut origin) = (Vec::new(), Numbering::default(), None);
    for (file, path) in paths.iter().map(AsRef::as_ref).enumerate() {
        let at = |fault: String| Error(format!("{}: {fault}", path.display()));
        let (own, found) = read_file(path, options, mark, window, &mut marks).map_err(at)?;
        if origin.get_or_insert_with(|| found.clone()).mark.is_some() != found.mark.is_some() {
            return Err(
                at("has marks, or lacks them, unlike the first file; name their column with --mark".to_owned()),
            );
        }
        let label = |label: String| match (paths.len(), &found.run) {
            (1, _) => label,
            (_, Some(_)) => format!("{file}:{label}"),
            (_, None) => file.to_string(),
        };
        runs.extend(own.into_iter().map(|(own, events)| (label(own), events)));
    }
    // In sorted order, the marks' numbers do not depend on that of the rows.
    let mut names = marks.0.clone();
    names.sort();
    let places: Vec<usize> = marks.0.iter().map(|name| names.partition_point(|other| other < name)).collect();
    runs.iter_mut()
        .flat_map(|(_, events)| events)
        .for_each(|(_, mark)| *mark = places.get(*mark).copied().unwrap_or(0));
    Ok(Events { origin: origin.unwrap_or_default(), ..Events::new(runs, names, window)? })
}

type Labelled = Vec<(String, Vec<(f64, usize)>)>;

fn read_file(
    path: &Path,
    options: &ReadOptions,
    mark: Option<&str>,
    window: Option<[f64; 2]>,
    marks: &mut Numbering,
) -> Result<(Labelled, Origin), String> {
    let Table { dialect, header, text } = Table::open(path, options)?;
    let (columns, known) = (Column::all(&header.names), options.expected.as_ref().map(|expected| &expected.origin));
    let find = |option: &str, given: Option<&str>, remembered: Option<&String>, names: &[&str]| {
        let named =
            given.map(|name| find_column(&columns, name).map_err(|fault| format!("{option}: {fault}"))).transpose()?;
        let remembered = || columns.iter().position(|column| Some(&column.name) == remembered);
        Ok::<_, String>(
            named
                .or_else(remembered)
                .or_else(|| columns.iter().position(|column| names.contains(&plain(&column.name).as_str()))),
        )
    };
    let run = find("--run", options.run.as_deref(), known.and_then(|known| known.run.as_ref()), &["run"])?;
    let mark = find("--mark", mark, known.and_then(|known| known.mark.as_ref()), &["mark", "event"])?;
    let free = (0..columns.len()).filter(|&index| ![run, mark].contains(&Some(index)) && header.filled[index]);
    let time = match find("--time", options.time.as_deref(), known.and_then(|known| known.time.as_ref()), &[])? {
        Some(time) => time,
        None => recognise_time(&columns, free.collect())?,
    };
    // A lone column is the time, whatever it is called.
    let mark = mark.filter(|&mark| mark != time);
    let (mut labels, mut runs, mut line, mut records) =
        (Numbering::default(), Vec::new(), Line::default(), dialect.records(text));
    while records.next(&mut line)? {
        if line.number < header.first_data_line || line.is_comment() {
            continue;
        }
        let at = |fault: String| format!("line {}: {fault}", line.number);
        header.check_width(&line).map_err(at)?;
        let text = |column: usize| {
            Some(line.cell(column))
                .filter(|cell| !cell.is_empty())
                .ok_or_else(|| at(format!("column `{}` is empty; fill it in, or remove the row", columns[column].name)))
        };
        let cell = text(time)?;
        let when = dialect.time(cell).ok_or_else(|| {
            at(format!(
                "`{}` in column `{}` is not a time; correct it, or choose another --time",
                text_of(cell).escape_debug(),
                columns[time].name
            ))
        })?;
        if let Some([from, to]) = window.filter(|[from, to]| from < to && !(from..=to).contains(&&when)) {
            return Err(at(format!("the event at {when} is outside the window from {from} to {to}; widen --window")));
        }
        let number = labels.of(run.map_or(Ok(&b"0"[..]), text)?);
        runs.resize(labels.0.len(), Vec::new());
        runs[number].push((when, mark.map(text).transpose()?.map_or(0, |cell| marks.of(cell))));
    }
    let name = |column: Option<usize>| column.map(|column| columns[column].name.clone());
    Ok((
        labels.0.into_iter().zip(runs).collect(),
        Origin { time: name(Some(time)), dt: None, run: name(run), mark: name(mark) },
    ))
}

fn recognise_time(columns: &[Column], free: Vec<usize>) -> Result<usize, String> {
    let is_time = |&index: &usize| {
        could_be_time(&columns[index].name) || ["date", "times"].contains(&plain(&columns[index].name).as_str())
    };
    let named: Vec<usize> = free.iter().copied().filter(is_time).collect();
    match (&named[..], &free[..]) {
        (&[only], _) | (_, &[only]) => Ok(only),
        _ if columns.len() == 1 => Ok(0),
        _ => {
            let names = if named.is_empty() { free } else { named }
                .into_iter()
                .take(20)
                .map(|index| columns[index].name.as_str());
            Err(format!(
                "the events' times could be in any of {}; choose with --time",
                names.collect::<Vec<_>>().join(", ")
            ))
        }
    }
}
