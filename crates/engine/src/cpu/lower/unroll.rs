//! Joins short elementwise loops into straight lines.

use crate::cpu::instruction::{Instruction, Map, Place, Space, Unrolled, VectorOp};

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
    let Instruction::Vectors(VectorOp::Map(function), loops) = instruction else { return None };
    let vectors: usize = loops.counts.iter().map(|count| count.as_fixed()).product::<Option<_>>()?;
    let point = |places: [Place; 4]| {
        let fits = places.iter().all(|place| u32::try_from(place.offset).is_ok());
        fits.then(|| Unrolled {
            function: *function,
            more: 0,
            spaces: places.map(|place| place.space),
            offsets: places.map(|place| place.offset as u32),
        })
    };
    (vectors <= MOST_VECTORS).then(|| loops.points(1).map(point).collect())?
}
