//! Turns a table with a row for each measurement into one with a row for each time.

use std::collections::HashMap;

use super::cells::{SEPARATOR, Wanted};
use super::frame::{Frame, Series};
use super::table::Table;
use super::{MOST_COLUMNS, ReadOptions, roles};
use crate::Column;
use crate::write::text_of;

/// One measurement.
struct Entry {
    run: usize,
    time: f64,
    name: usize,
    /// The cells of the other columns of text.
    texts: Vec<String>,
    /// The value, and then those of the other columns of numbers.
    numbers: Vec<f64>,
}

fn number_of(known: &mut Vec<String>, index: &mut HashMap<String, usize>, text: String) -> usize {
    *index.entry(text).or_insert_with_key(|text| {
        known.push(text.clone());
        known.len() - 1
    })
}

/// The entries of each row. A name that comes again at one time is a replicate, and goes to the next row.
fn rows(entries: &[Entry], names: usize) -> Vec<Vec<&Entry>> {
    let of_time = |alike: &'_ [Entry]| -> Vec<Vec<usize>> {
        let (mut seen, mut rows) = (vec![0; names], Vec::new());
        for (index, entry) in alike.iter().enumerate() {
            seen[entry.name] += 1;
            rows.resize(rows.len().max(seen[entry.name]), Vec::new());
            rows[seen[entry.name] - 1].push(index);
        }
        rows
    };
    let times = entries.chunk_by(|a, b| (a.run, a.time) == (b.run, b.time));
    times.flat_map(|alike| of_time(alike).into_iter().map(|row| row.into_iter().map(|k| &alike[k]).collect())).collect()
}

/// The wide table, and the options that are left for reading it. `long` names the two columns.
pub fn widen(
    table: Table<'_>,
    long: &str,
    options: &ReadOptions,
) -> Result<(Table<'static>, ReadOptions, Vec<String>), String> {
    let [name, value] = roles::find_several(&table.columns, "--long", long)?[..] else {
        return Err("--long takes two columns: that which says what was measured, and that with the number".to_owned());
    };
    let run = roles::run_columns(&table, options, &[name, value])?;
    let time = roles::time_column(&table, options, &[name, value])?;
    let time = time.ok_or("has no column named `t` or `time`, which --long needs; name it with --time")?;
    let is_other = |k: &usize| ![name, value, time].contains(k) && !run.contains(k) && table.header.is_filled(*k);
    let (numeric, text): (Vec<usize>, Vec<usize>) =
        (0..table.columns.len()).filter(is_other).partition(|&k| table.header.is_numeric[k]);
    let (numbers, labels) = ([&[value], &numeric[..]].concat(), [&[name], &text[..]].concat());
    let wanted = Wanted { time: Some(time), is_relative: true, labels: [&run, &labels], numbers: &numbers };
    let (parser, columns) = (table.parser(&wanted, options), table.columns.clone());
    let timing = super::timing::Timing::new(&table, &parser, options)?;
    let ([mut runs, mut names], [mut run_index, mut name_index]) = ([vec![], vec![]], [HashMap::new(), HashMap::new()]);
    let mut entries = Vec::new();
    let notes = table.scan(&parser, |row| {
        let mut texts: Vec<String> = row.labels[1].split(|&byte| byte == SEPARATOR).map(text_of).collect();
        if texts[0].is_empty() || row.time.is_nan() {
            let empty = &columns[if texts[0].is_empty() { name } else { time }].name;
            return Err(format!("column `{empty}` has no value; give it one or remove the row"));
        }
        if names.len() > MOST_COLUMNS {
            return Err(format!("column `{}` has over {MOST_COLUMNS} names; check --long", columns[name].name));
        }
        let run = number_of(&mut runs, &mut run_index, String::from_utf8_lossy(row.labels[0]).into_owned());
        let name = number_of(&mut names, &mut name_index, texts.remove(0));
        entries.extend(timing.of(row.time).map(|time| Entry { run, time, name, texts, numbers: row.values.to_vec() }));
        Ok(())
    })?;
    entries.sort_by(|a, b| a.run.cmp(&b.run).then(a.time.total_cmp(&b.time)));
    let rows = rows(&entries, names.len());

    let of_numbers = |cell: &dyn Fn(&[&Entry]) -> Option<f64>| {
        let cells: Vec<f64> = rows.iter().map(|row| cell(row).unwrap_or(f64::NAN)).collect();
        Series::Numbers(Box::new(move |row| cells[row]))
    };
    let of_name =
        |name: usize, k: usize| of_numbers(&|row| Some(row.iter().find(|entry| entry.name == name)?.numbers[k]));
    let mut wide = vec![(columns[time].name.clone(), of_numbers(&|row| Some(row[0].time)))];
    // Frames that are runs by themselves have no column to say so.
    let run_names: Vec<String> =
        if run.is_empty() { vec!["run".to_owned()] } else { run.iter().map(|&k| columns[k].name.clone()).collect() };
    for (part, name) in run_names.iter().enumerate() {
        let cell =
            |row: &Vec<&Entry>| runs[row[0].run].split(char::from(SEPARATOR)).nth(part).unwrap_or_default().to_owned();
        wide.push((name.clone(), Series::Text(rows.iter().map(cell).collect())));
    }
    wide.extend(names.iter().enumerate().map(|(name, text)| (text.clone(), of_name(name, 0))));
    for (k, &column) in text
        .iter()
        .enumerate()
        .filter(|(k, _)| rows.iter().all(|row| row.iter().all(|own| own.texts[*k] == row[0].texts[*k])))
    {
        wide.push((
            columns[column].name.clone(),
            Series::Text(rows.iter().map(|row| row[0].texts[k].clone()).collect()),
        ));
    }
    let is_wanted = |name: &String| {
        options.expected.iter().flat_map(|own| &own.columns).any(|own| own.find_in(&Column::all(&[name])).is_ok())
    };
    for (k, &column) in (1..).zip(&numeric) {
        let present =
            |row: &[&Entry]| row.iter().map(|entry| entry.numbers[k]).filter(|cell| !cell.is_nan()).collect::<Vec<_>>();
        if rows.iter().all(|row| present(row).windows(2).all(|two| two[0] == two[1])) {
            wide.push((columns[column].name.clone(), of_numbers(&|row| present(row).first().copied())));
        }
        // One that belongs to each measurement, as its error does, is there under each name.
        let each = names.iter().enumerate().map(|(name, text)| (format!("{text}_{}", columns[column].name), name));
        wide.extend(each.filter(|(text, _)| is_wanted(text)).map(|(text, name)| (text, of_name(name, k))));
    }
    let (time, run) = (Some(columns[time].name.clone()), Some(run_names.join(",")));
    let mut options = ReadOptions { time, run, long: None, from: None, to: None, time_unit: None, ..options.clone() };
    options.expected.iter_mut().for_each(|own| own.origin = Default::default());
    Ok((Table::of_frames(vec![Frame { rows: rows.len(), columns: wide }])?, options, notes))
}
