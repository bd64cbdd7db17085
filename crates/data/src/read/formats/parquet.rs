//! Parquet files of flat columns.

use std::path::Path;

use parquet::basic::{LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::{Content, Opened, damaged, too_large};
use crate::read::MOST_NUMBERS;
use crate::read::table::unreadable;
use crate::{Frame, Series};

/// Adds a chunk's values, with `missing` where it has none.
fn append<T: DataType, U: Clone>(
    mut reader: ColumnReaderImpl<T>,
    rows: usize,
    to: &mut Vec<U>,
    missing: U,
    convert: impl Fn(T::T) -> U,
) -> Result<(), String> {
    let (mut levels, mut values, end) = (Vec::new(), Vec::new(), to.len() + rows);
    reader.read_records(rows, Some(&mut levels), None, &mut values).map_err(damaged)?;
    let mut values = values.into_iter().map(convert);
    to.extend(
        (0..rows).map_while(|row| if levels.get(row) == Some(&0) { Some(missing.clone()) } else { values.next() }),
    );
    if to.len() == end { Ok(()) } else { Err(damaged("a column is cut short")) }
}

pub fn read(path: &Path) -> Result<Opened, String> {
    let file = SerializedFileReader::new(std::fs::File::open(path).map_err(unreadable)?).map_err(damaged)?;
    let (schema, groups) = (file.metadata().file_metadata().schema_descr(), file.metadata().row_groups());
    let rows = groups.iter().fold(0_usize, |rows, group| rows.saturating_add(group.num_rows() as usize));
    if rows.saturating_mul(schema.num_columns()) > MOST_NUMBERS {
        return Err(too_large());
    }
    let mut columns = Vec::new();
    let flat = schema
        .columns()
        .iter()
        .enumerate()
        .filter(|(_, column)| column.max_rep_level() == 0 && column.max_def_level() <= 1);
    for (index, column) in flat.filter(|(_, column)| !column.name().starts_with("__index_level")) {
        let tick = match column.logical_type_ref() {
            Some(LogicalType::Date) => Some(86_400_000_000_000),
            Some(LogicalType::Timestamp(stamp)) => Some(match stamp.unit {
                TimeUnit::MILLIS => 1_000_000,
                TimeUnit::MICROS => 1000,
                TimeUnit::NANOS => 1,
            }),
            _ => None,
        };
        let (scale, mut numbers, mut moments, mut texts) =
            (10_f64.powi(column.type_scale().max(0)), Vec::new(), Vec::new(), Vec::new());
        for (group, own) in groups.iter().enumerate() {
            let (reader, rows) = (
                file.get_row_group(group).and_then(|group| group.get_column_reader(index)).map_err(damaged)?,
                own.num_rows() as usize,
            );
            match (reader, tick) {
                (ColumnReader::Int64ColumnReader(reader), Some(tick)) => {
                    append(reader, rows, &mut moments, i64::MIN, |ticks| ticks.saturating_mul(tick))
                }
                (ColumnReader::Int32ColumnReader(reader), Some(tick)) => {
                    append(reader, rows, &mut moments, i64::MIN, |ticks| tick.saturating_mul(ticks.into()))
                }
                (ColumnReader::Int96ColumnReader(reader), _) => {
                    append(reader, rows, &mut moments, i64::MIN, |moment| moment.to_nanos())
                }
                (ColumnReader::DoubleColumnReader(reader), _) => {
                    append(reader, rows, &mut numbers, f64::NAN, |value| value)
                }
                (ColumnReader::FloatColumnReader(reader), _) => append(reader, rows, &mut numbers, f64::NAN, f64::from),
                (ColumnReader::Int64ColumnReader(reader), _) => {
                    append(reader, rows, &mut numbers, f64::NAN, |value| value as f64 / scale)
                }
                (ColumnReader::Int32ColumnReader(reader), _) => {
                    append(reader, rows, &mut numbers, f64::NAN, |value| f64::from(value) / scale)
                }
                (ColumnReader::BoolColumnReader(reader), _) => append(reader, rows, &mut numbers, f64::NAN, f64::from),
                (ColumnReader::ByteArrayColumnReader(reader), _) => {
                    append(reader, rows, &mut texts, String::new(), |text| {
                        String::from_utf8_lossy(text.data()).into_owned()
                    })
                }
                (ColumnReader::FixedLenByteArrayColumnReader(_), _) => Err(format!(
                    "its column `{}` is of a fixed-width type that is not read; save it as doubles",
                    column.name()
                )),
            }?;
        }
        let series = match () {
            () if !moments.is_empty() => Series::Moments(Box::new(move |row| moments[row])),
            () if !texts.is_empty() => Series::Text(texts),
            () => Series::Numbers(Box::new(move |row| numbers[row])),
        };
        columns.push((column.name().to_owned(), series));
    }
    Ok(("Parquet".to_owned(), Content::Frames(vec![Frame { rows, columns }], None)))
}
