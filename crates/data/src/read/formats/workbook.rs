//! Spreadsheets: xlsx, xls and ods.

use std::path::Path;

use calamine::{Data, Reader, Sheets};
use saltus_graph::formula::suggestion;

use super::{Content, MOST_UNPACKED, Opened, archive, damaged, measure};
use crate::ReadOptions;
use crate::read::table::unreadable;

const MOST_CELLS: usize = 100_000_000;

/// The row and the column, and the text.
type Cell = ((u32, u32), String);

type Book = Sheets<std::io::Cursor<std::sync::Arc<[u8]>>>;

/// A cell as text that reads back exactly.
fn text(cell: &Data) -> String {
    match cell {
        Data::DateTime(moment) if moment.is_duration() || moment.as_f64() < 1.0 => {
            let milliseconds = (moment.as_f64() * 86_400_000.0).round() as u64;
            format!(
                "{}:{:02}:{:06.3}",
                milliseconds / 3_600_000,
                milliseconds / 60_000 % 60,
                (milliseconds % 60_000) as f64 / 1e3
            )
        }
        Data::DateTime(moment) => match moment.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, 0) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, milli) => {
                format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{milli:03}")
            }
        },
        Data::DurationIso(text) => text.trim_start_matches("PT").trim_end_matches('S').replace(['H', 'M'], ":"),
        Data::Float(number) => format!("{number:?}").trim_end_matches(".0").to_owned(),
        Data::Bool(is_set) => u8::from(*is_set).to_string(),
        other => other.to_string().replace(['\n', '\r'], " "),
    }
}

/// The cells that are not empty, each after its row and column.
fn cells(book: &mut Book, sheet: &str) -> Result<Vec<Cell>, String> {
    let Sheets::Xlsx(book) = book else {
        let range = book.worksheet_range(sheet).map_err(damaged)?;
        let (top, left) = range.start().unwrap_or_default();
        return Ok(range
            .used_cells()
            .map(|(row, column, cell)| ((top + row as u32, left + column as u32), text(cell)))
            .collect());
    };
    // One far cell would make the whole range, with all its empty cells, too large to hold.
    let (mut cells, Ok(mut reader)) = (Vec::new(), book.worksheet_cells_reader(sheet)) else { return Ok(Vec::new()) };
    while let Some(cell) = reader.next_cell().map_err(damaged)? {
        cells.extend(
            Some((cell.get_position(), text(&cell.get_value().clone().into()))).filter(|cell| !cell.1.is_empty()),
        );
    }
    Ok(cells)
}

pub fn read(path: &Path, is_archive: bool, options: &ReadOptions) -> Result<Opened, String> {
    if is_archive {
        let (mut archive, mut allowed) = (archive(path)?, MOST_UNPACKED);
        (0..archive.len()).try_for_each(|part| measure(archive.by_index(part).map_err(damaged)?, &mut allowed))?;
    }
    let bytes = std::io::Cursor::new(std::fs::read(path).map_err(unreadable)?.into());
    let mut book: Book = calamine::open_workbook_auto_from_rs(bytes).map_err(damaged)?;
    let mut names = book.sheet_names();
    if let Some(wanted) = &options.sheet {
        let named = names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase());
        let numbered = || names.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
        names = vec![
            named
                .or_else(numbered)
                .ok_or_else(|| format!("has no sheet `{wanted}`; {}", suggestion(wanted, &names)))?
                .clone(),
        ];
    }
    let mut tables = Vec::new();
    for name in names {
        let cells = cells(&mut book, &name)?;
        // A sheet of notes is no table.
        if options.sheet.is_some()
            || cells
                .iter()
                .any(|(_, text)| text.parse::<f64>().is_ok() || crate::read::clock::looks_like_time(text.as_bytes()))
        {
            tables.push((name, cells));
        }
    }
    if tables.len() > 1 {
        let names: Vec<String> = tables.iter().take(30).map(|table| format!("`{}`", table.0)).collect();
        return Err(format!("has {} sheets of numbers: {}; choose one with --sheet", tables.len(), names.join(", ")));
    }
    let (name, mut cells) = tables.pop().ok_or("has no sheet with numbers")?;
    cells.sort_by_key(|cell| cell.0);
    let (left, mut csv, mut at) =
        (cells.iter().map(|((_, column), _)| *column).min().unwrap_or(0), String::new(), (0, 0));
    for ((row, column), text) in cells {
        let (down, across) = (row - at.0, column - left - if row > at.0 { 0 } else { at.1 });
        if csv.len() + down as usize + across as usize > 20 * MOST_CELLS {
            return Err(format!("has more than {MOST_CELLS} cells; save it as CSV"));
        }
        csv.extend(std::iter::repeat_n('\n', down as usize).chain(std::iter::repeat_n('\t', across as usize)));
        csv += &if text.parse::<f64>().is_ok() { text } else { format!("\"{}\"", text.replace('"', "\"\"")) };
        at = (row, column - left);
    }
    Ok((format!("the sheet `{name}`"), Content::Text(csv.into_bytes())))
}
