//! Gives each buffer its place in scratch, reusing the most recently freed memory, which is the likeliest in cache.

use rustc_hash::FxHashMap;

use super::Geometry;
use crate::cpu::instruction::{Instruction, Space, VectorOp};

/// Makes the instructions' addresses absolute. Returns each buffer's start and the size of scratch.
pub fn plan(
    instructions: &mut [Instruction],
    sizes: &[usize],
    exposed: &[usize],
    tile: Geometry,
) -> (Vec<usize>, usize) {
    let touched: Vec<Vec<usize>> = instructions.iter_mut().map(|instruction| buffers(instruction, tile)).collect();
    let mut last_use = vec![0; sizes.len()];
    for (index, buffers) in touched.iter().enumerate() {
        buffers.iter().for_each(|&buffer| last_use[buffer] = index);
    }
    let (mut starts, mut end) = (vec![None; sizes.len()], 0);
    let mut grow = |size: usize| {
        end += size;
        end - size
    };
    for &buffer in exposed {
        starts[buffer].get_or_insert_with(|| grow(sizes[buffer]));
        last_use[buffer] = usize::MAX;
    }
    let mut free: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for (index, buffers) in touched.iter().enumerate() {
        let fits =
            |&(out, arg): &(usize, usize)| starts[out].is_none() && last_use[arg] == index && sizes[arg] == sizes[out];
        let overwritten = in_place_candidates(&instructions[index]).into_iter().find(fits);
        if let Some((out, arg)) = overwritten {
            starts[out] = starts[arg];
        }
        for &buffer in buffers {
            let size = sizes[buffer];
            starts[buffer].get_or_insert_with(|| free.entry(size).or_default().pop().unwrap_or_else(|| grow(size)));
        }
        for &buffer in buffers {
            if last_use[buffer] == index && overwritten.is_none_or(|(_, arg)| arg != buffer) {
                free.entry(sizes[buffer]).or_default().extend(starts[buffer]);
            }
        }
    }
    let starts: Vec<usize> = starts.into_iter().map(Option::unwrap_or_default).collect();
    for (place, _) in instructions.iter_mut().flat_map(|instruction| instruction.places(tile.lanes, tile.width)) {
        if place.space == Space::Scratch {
            place.offset += starts[place.buffer];
        }
    }
    (starts, end)
}

fn buffers(instruction: &mut Instruction, tile: Geometry) -> Vec<usize> {
    let places = instruction.places(tile.lanes, tile.width).into_iter();
    let mut buffers: Vec<usize> =
        places.filter(|(at, _)| at.space == Space::Scratch).map(|(at, _)| at.buffer).collect();
    buffers.sort_unstable();
    buffers.dedup();
    buffers
}

/// Pairs of the output's buffer and one that it could overwrite, since each vector is read only where it is written.
fn in_place_candidates(instruction: &Instruction) -> Vec<(usize, usize)> {
    let Instruction::Vectors(op, loops) = instruction else { return Vec::new() };
    let [out, args @ ..] = &loops.operands;
    let in_scratch = || args.iter().filter(|arg| arg.place.space == Space::Scratch);
    let aligned = |buffer: usize| {
        let mut reads = in_scratch().filter(|arg| arg.place.buffer == buffer);
        buffer != out.place.buffer && reads.all(|arg| arg.steps == out.steps && arg.place.offset == out.place.offset)
    };
    let is_elementwise = !matches!(op, VectorOp::Contract { .. });
    // Last first, so that a multiply-add overwrites its addend and a chain of them stays in one place.
    let buffers = in_scratch().rev().map(|arg| arg.place.buffer);
    buffers.filter(|&buffer| is_elementwise && aligned(buffer)).map(|buffer| (out.place.buffer, buffer)).collect()
}
