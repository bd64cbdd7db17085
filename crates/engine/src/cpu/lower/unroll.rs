//! Joins short elementwise loops into straight lines.

use crate::cpu::instruction::{Instruction, Loops, Map, Space, Unrolled, VectorOp};

/// A loop over more vectors than this is worth its set-up.
const MOST_VECTORS: usize = 8;

pub fn unroll(instructions: &[Instruction]) -> Vec<Instruction> {
    let mut joined = Vec::new();
    for chain in instructions.chunk_by(continues_sum) {
        match (unrolled(chain), joined.last_mut()) {
            (Some(more), Some(Instruction::Line(line))) => line.extend(more),
            (Some(line), _) => joined.push(Instruction::Line(line)),
            (None, _) => joined.extend_from_slice(chain),
        }
    }
    joined
}

/// Whether the second instruction adds a product to the first one's result, in place.
fn continues_sum(first: &Instruction, second: &Instruction) -> bool {
    let (
        Instruction::Vectors(VectorOp::Map(Map::MulAdd), first),
        Instruction::Vectors(VectorOp::Map(Map::MulAdd), second),
    ) = (first, second)
    else {
        return false;
    };
    let (sum, [out, a, b, c]) = (first.operands[0], second.operands);
    let reads_sum =
        [a, b].iter().any(|factor| factor.place.space == Space::Scratch && factor.place.buffer == sum.place.buffer);
    first.counts == second.counts
        && c == sum
        && (out.place.offset, out.steps) == (sum.place.offset, sum.steps)
        && !reads_sum
}

/// A chain of instructions, vector by vector instead of instruction by instruction.
fn unrolled(chain: &[Instruction]) -> Option<Vec<Unrolled>> {
    let links = chain.iter().map(points).collect::<Option<Vec<_>>>()?;
    let more = u16::try_from(chain.len() - 1).ok()?;
    Some((0..links[0].len()).flat_map(|point| links.iter().map(move |link| Unrolled { more, ..link[point] })).collect())
}

fn points(instruction: &Instruction) -> Option<Vec<Unrolled>> {
    let Instruction::Vectors(VectorOp::Map(function), Loops { counts, operands }) = instruction else { return None };
    let [outer, middle, inner] = [counts[0].as_fixed()?, counts[1].as_fixed()?, counts[2].as_fixed()?];
    let point = |at: usize| {
        let indices = [at / (middle * inner), at / inner % middle, at % inner];
        let offsets = operands
            .map(|access| access.steps.iter().zip(indices).fold(access.place.offset, |sum, (step, k)| sum + step * k));
        let fits = offsets.iter().all(|&offset| u32::try_from(offset).is_ok());
        fits.then(|| Unrolled {
            function: *function,
            more: 0,
            spaces: operands.map(|access| access.place.space),
            offsets: offsets.map(|offset| offset as u32),
        })
    };
    (outer * middle * inner <= MOST_VECTORS).then(|| (0..outer * middle * inner).map(point).collect())?
}
