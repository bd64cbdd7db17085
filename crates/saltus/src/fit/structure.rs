//! Pairs positions with velocities, and estimates the velocities that were not measured.

use saltus_data::{Column, Runs, find_column};
use saltus_learn::{Base, Pair, Smoother, Split, find_velocities};

use crate::{Error, FitOptions, Order, Result};

pub struct Structure {
    pub pairs: Vec<Pair>,
    pub smoother: Option<Smoother>,
    /// Columns that are constant, or positions that barely move.
    pub still: Vec<usize>,
}

impl Structure {
    /// Adds a column to `data` for each velocity that has to be estimated.
    pub fn complete(data: &mut Runs, split: &Split, options: &FitOptions) -> Result<Self> {
        let (mut pairs, unpaired) = measured_pairs(data, split, options)?;
        let is_paired = |column: usize| pairs.iter().any(|pair| pair.position == column || pair.velocity == column);
        let mut still: Vec<usize> =
            (0..data.width()).filter(|&column| data.is_constant(column) && !is_paired(column)).collect();
        if unpaired.is_empty() {
            return Ok(Structure { pairs, smoother: None, still });
        }
        let (smoother, quiet) =
            Smoother::choose(data, &unpaired, options.positions.is_empty() && options.base == Base::Node);
        let velocity = |&Pair { position, .. }: &Pair| {
            let mut name = format!("v_{}", data.columns()[position].symbol);
            while data.columns().iter().any(|column| column.symbol == name) {
                name.insert(0, 'v');
            }
            Column { symbol: name.clone(), name }
        };
        let columns = smoother.pairs.iter().map(velocity).collect();
        smoother.complete(data, columns);
        pairs.extend(&smoother.pairs);
        still.retain(|column| !quiet.contains(column));
        still.extend(quiet);
        Ok(Structure { pairs, smoother: (!smoother.pairs.is_empty()).then_some(smoother), still })
    }
}

/// The pairs among the data's columns, and the positions that have no velocity there.
fn measured_pairs(data: &Runs, split: &Split, options: &FitOptions) -> Result<(Vec<Pair>, Vec<usize>)> {
    let find = |option: &str, names: &[String]| {
        let one =
            |name: &String| find_column(data.columns(), name).map_err(|fault| Error(format!("{option}: {fault}")));
        names.iter().map(one).collect::<Result<Vec<usize>>>()
    };
    let (listed, velocities) = (find("--positions", &options.positions)?, find("--velocities", &options.velocities)?);
    let zipped = |positions: &[usize], velocities: &[usize]| {
        positions.iter().zip(velocities).map(|(&position, &velocity)| Pair { position, velocity }).collect()
    };
    if !velocities.is_empty() {
        return Ok((zipped(&listed, &velocities), Vec::new()));
    }
    let all: Vec<usize> = (0..data.width()).collect();
    let mut pairs = find_velocities(data, &split.training, options.base == Base::Hnn);
    if !listed.is_empty() || options.order == Order::Second {
        pairs.retain(|pair| listed.is_empty() || listed.contains(&pair.position) && !listed.contains(&pair.velocity));
        let mut unpaired = if listed.is_empty() { all } else { listed };
        unpaired.retain(|&column| !pairs.iter().any(|pair| pair.position == column || pair.velocity == column));
        return Ok((pairs, unpaired));
    }
    let (first_half, second_half) = all.split_at(data.width() / 2);
    match options.base {
        Base::Node => Ok((Vec::new(), Vec::new())),
        Base::Hnn if 2 * pairs.len() == data.width() => Ok((pairs, Vec::new())),
        Base::Hnn => Ok((zipped(first_half, second_half), Vec::new())),
    }
}
