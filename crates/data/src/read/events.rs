//! Reads a table of event times.

use std::collections::HashMap;

use super::cells::Wanted;
use super::roles::{calendars, could_be_time, plain};
use super::table::Table;
use super::{ReadOptions, Source};
use crate::write::text_of;
use crate::{Error, Events, Origin, find_column};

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
pub fn read_events(
    sources: Vec<Source<'_>>,
    options: &ReadOptions,
    mark: Option<&str>,
    window: Option<[f64; 2]>,
) -> Result<Events, Error> {
    let (mut runs, mut marks, mut origin) = (Vec::new(), Numbering::default(), None);
    let (count, mut notes) = (sources.len(), Vec::new());
    for (file, source) in sources.into_iter().enumerate() {
        let (own, found) = source.with_table(options, |table, name| {
            let (own, found, left_out) = read_table(table, options, mark, window, &mut marks)?;
            notes.extend(left_out.iter().map(|note| format!("{name}: {note}")));
            if origin.get_or_insert_with(|| found.clone()).mark.is_some() != found.mark.is_some() {
                return Err("has marks, or lacks them, unlike the first file; name their column with --mark".to_owned());
            }
            Ok((own, found))
        })?;
        let is_labelled = found.run.is_some() || own.len() > 1;
        let label = |label: String| match (count, is_labelled) {
            (1, _) => label,
            (_, true) => format!("{file}:{label}"),
            (_, false) => file.to_string(),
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
    Ok(Events { origin: origin.unwrap_or_default(), notes, ..Events::new(runs, names, window)? })
}

type Labelled = Vec<(String, Vec<(f64, usize)>)>;

fn read_table(
    table: Table<'_>,
    options: &ReadOptions,
    mark: Option<&str>,
    window: Option<[f64; 2]>,
    marks: &mut Numbering,
) -> Result<(Labelled, Origin, Vec<String>), String> {
    let (columns, known) = (table.columns.clone(), options.expected.as_ref().map(|expected| &expected.origin));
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
    let free = (0..columns.len()).filter(|&index| ![run, mark].contains(&Some(index)) && table.header.is_filled(index));
    let time = match find("--time", options.time.as_deref(), known.and_then(|known| known.time.as_ref()), &[])? {
        Some(time) => time,
        None => recognise_time(&table, free.collect())?,
    };
    // A lone column is the time, whatever it is called.
    let mark = mark.filter(|&mark| mark != time);
    let wanted =
        Wanted { time: Some(time), is_relative: false, labels: [run.as_slice(), mark.as_slice()], numbers: &[] };
    let (parser, mut labels, mut runs) = (table.parser(&wanted, options), Numbering::default(), Vec::new());
    // A run in which nothing happened counts too, if it is known how long it was watched.
    for frame in (0..table.frame_count()).filter(|_| run.is_none() && window.is_some()) {
        labels.of(frame.to_string().as_bytes());
        runs.push(Vec::new());
    }
    let notes = table.scan(&parser, |row| {
        let gaps = [(Some(time), row.time.is_nan()), (run, row.labels[0].is_empty()), (mark, row.labels[1].is_empty())];
        if let Some(column) = gaps.into_iter().find_map(|(column, is_empty)| column.filter(|_| is_empty)) {
            return Err(format!(
                "column `{}` is empty or not a number; fill it in, or remove the row",
                columns[column].name
            ));
        }
        if let Some([from, to]) = window.filter(|&[from, to]| from < to && !(from..=to).contains(&row.time)) {
            return Err(format!("the event at {} is outside the window from {from} to {to}; widen --window", row.time));
        }
        let number = labels.of(row.labels[0]);
        runs.resize(labels.0.len(), Vec::new());
        runs[number].push((row.time, mark.map_or(0, |_| marks.of(row.labels[1]))));
        Ok(())
    })?;
    let name = |column: Option<usize>| column.map(|column| columns[column].name.clone());
    Ok((
        labels.0.into_iter().zip(runs).collect(),
        Origin { time: name(Some(time)), run: name(run), mark: name(mark), ..Default::default() },
        notes,
    ))
}

fn recognise_time(table: &Table<'_>, free: Vec<usize>) -> Result<usize, String> {
    let (columns, calendars) = (&table.columns, calendars(table, &free));
    let is_time = |&index: &usize| {
        could_be_time(&columns[index].name) || ["date", "times"].contains(&plain(&columns[index].name).as_str())
    };
    let is_number = |&index: &usize| table.header.is_numeric[index] && !table.holds_moments(index);
    let named: Vec<usize> =
        calendars.into_iter().chain(free.iter().copied().filter(is_number).filter(is_time)).collect();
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
