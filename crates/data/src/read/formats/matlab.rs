//! MATLAB files of versions 5 to 7. A cell or an element of a struct array is a run, and a field is a variable.

use std::path::Path;

use matrw::{MatVariable, MatlabType};

use super::arrays::{Variable, frames, matrices};
use super::{MOST_UNPACKED, Opened, damaged, measure};
use crate::ReadOptions;
use crate::read::table::unreadable;

fn numbers(values: &MatlabType) -> Vec<f64> {
    macro_rules! widened {
        ($($kind:ident)*) => {
            match values {
                $(MatlabType::$kind(values) => values.iter().map(|&value| value as f64).collect(),)*
                MatlabType::F64(values) => values.clone(),
                _ => Vec::new(),
            }
        };
    }
    widened!(U8 I8 U16 I16 U32 I32 U64 I64 F32)
}

fn gather(name: &str, variable: &MatVariable, all: &mut Vec<Variable>) {
    match variable {
        MatVariable::NumericArray(array) if !array.is_complex() => {
            let runs = matrices(numbers(&array.value), &array.dim, true);
            match all.iter_mut().find(|known| known.name == name) {
                Some(known) => known.runs.extend(runs),
                None => all.push(Variable { name: name.to_owned(), runs }),
            }
        }
        MatVariable::CellArray(cells) => cells.value.iter().for_each(|cell| gather(name, cell, all)),
        MatVariable::StructureArray(elements) => elements.value.iter().for_each(|element| gather(name, element, all)),
        MatVariable::Structure(fields) => {
            fields.value.iter().for_each(|(field, value)| gather(&format!("{name}.{field}"), value, all))
        }
        _ => {}
    }
}

/// After its header, a file is elements that each begin with a type and a length.
fn check_packing(bytes: &[u8]) -> Result<(), String> {
    const PACKED: u32 = 15;
    let (mut rest, mut allowed) = (bytes.get(128..).unwrap_or_default(), MOST_UNPACKED);
    while let ([kind, length, ..], _) = rest.as_chunks() {
        let [kind, length] =
            [*kind, *length].map(if bytes[126] == b'I' { u32::from_le_bytes } else { u32::from_be_bytes });
        let (element, after) = rest[8..].split_at_checked(length as usize).ok_or_else(|| damaged("it is cut short"))?;
        if kind == PACKED {
            measure(flate2::read::ZlibDecoder::new(element), &mut allowed)?;
        }
        rest = after;
    }
    Ok(())
}

pub fn read(path: &Path, options: &ReadOptions) -> Result<Opened, String> {
    let (mut bytes, mut all) = (std::fs::read(path).map_err(unreadable)?, Vec::new());
    check_packing(&bytes)?;
    // The library expects MATLAB's own wording of the banner, and SciPy's differs by this comma.
    if bytes.starts_with(b"MATLAB 5.0 MAT-file ") {
        bytes.splice(19..21.min(bytes.len()), *b", ");
    }
    let file = matrw::load_matfile_from_u8(&bytes).map_err(|_| damaged("MATLAB's tables and objects are not read"))?;
    file.iter().for_each(|(name, variable)| gather(name, variable, &mut all));
    Ok(("MATLAB arrays".to_owned(), frames(all, |rows, columns| columns > rows, options)?))
}
