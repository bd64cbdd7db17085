//! NumPy's npy and npz.

use std::io::{BufReader, Read};
use std::path::Path;

use npyz::{DType, NpyHeader, TypeChar, TypeStr};

use super::arrays::{Variable, frames, matrices};
use super::{Opened, damaged, too_large};
use crate::ReadOptions;
use crate::read::MOST_NUMBERS;
use crate::read::table::unreadable;

/// The number in some bytes, if their type is that of a real one.
fn decoder(kind: &TypeStr) -> Option<impl Fn(&[u8]) -> f64> {
    let (size, is_big) = (kind.num_bytes().filter(|&size| size <= 8)?, kind.endianness() == npyz::Endianness::Big);
    let from_bits: fn(u64, usize) -> f64 = match (kind.type_char(), size) {
        (TypeChar::Float, 8) => |bits, _| f64::from_bits(bits),
        (TypeChar::Float, 4) => |bits, _| f32::from_bits(bits as u32).into(),
        (TypeChar::Int, _) => |bits, size| ((bits << (64 - 8 * size)) as i64 >> (64 - 8 * size)) as f64,
        (TypeChar::Uint | TypeChar::Bool, _) => |bits, _| bits as f64,
        _ => return None,
    };
    let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
    Some(move |bytes: &[u8]| {
        from_bits(if is_big { bytes[..size].iter().fold(0, push) } else { bytes[..size].iter().rfold(0, push) }, size)
    })
}

/// One variable, or one for each field of a record. The library reads only types that are known beforehand.
fn variables(name: &str, mut file: impl Read) -> Result<Vec<Variable>, String> {
    let header = NpyHeader::from_reader(&mut file).map_err(damaged)?;
    let count = header.shape().iter().try_fold(1_u64, |count, &length| count.checked_mul(length));
    let (count, kind) =
        (count.filter(|&count| count <= MOST_NUMBERS as u64).ok_or_else(too_large)? as usize, header.dtype());
    let Some(size) = kind.num_bytes().filter(|&size| size > 0) else { return Ok(Vec::new()) };
    let fields = match kind {
        DType::Record(fields) => fields
            .into_iter()
            .map(|field| (format!("{name}.{}", field.name).trim_start_matches('.').to_owned(), field.dtype))
            .collect(),
        plain => vec![(name.to_owned(), plain)],
    };
    let mut bytes = Vec::new();
    file.take((count as u64).saturating_mul(size as u64).min(super::MOST_UNPACKED * 2))
        .read_to_end(&mut bytes)
        .map_err(damaged)?;
    if bytes.len() / size < count {
        return Err(damaged("it is cut short"));
    }
    let (shape, mut offset): (Vec<usize>, _) = (header.shape().iter().map(|&length| length as usize).collect(), 0);
    let variable = |(name, kind): (String, DType)| {
        let start = offset;
        offset += kind.num_bytes()?;
        let DType::Plain(kind) = kind else { return None };
        let decode = decoder(&kind)?;
        let values = bytes.chunks(size).map(|record| decode(&record[start..])).collect();
        Some(Variable { name, runs: matrices(values, &shape, header.order() == npyz::Order::Fortran) })
    };
    Ok(fields.into_iter().filter_map(variable).collect())
}

/// Rows are times, unless they are very few beside the columns.
fn is_turned(rows: usize, columns: usize) -> bool {
    columns > 100.max(10 * rows)
}

pub fn single(path: &Path, options: &ReadOptions) -> Result<Opened, String> {
    let file = BufReader::new(std::fs::File::open(path).map_err(unreadable)?);
    Ok(("a NumPy array".to_owned(), frames(variables("", file)?, is_turned, options)?))
}

pub fn archive(path: &Path, options: &ReadOptions) -> Result<Opened, String> {
    let (mut archive, mut all) = (super::archive(path)?, Vec::new());
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let (name, size) = (part.name().map_err(damaged)?.trim_end_matches(".npy").to_owned(), part.size());
        all.extend(variables(&name, part.take(size))?);
    }
    Ok(("NumPy arrays".to_owned(), frames(all, is_turned, options)?))
}
