//! Builds loop nests with as few and as long loops as their operands allow.

use crate::cpu::instruction::{Access, Count, Loops};

/// Loops that write the first of `operands` from the rest.
pub fn nest(mut counts: [Count; 3], operands: &[Access], lanes: usize) -> Loops {
    let mut operands: [Access; 4] = std::array::from_fn(|index| *operands.get(index).unwrap_or(&operands[0]));
    // A loop that carries on where another ends joins it.
    for (outer, inner) in [(1, 2), (0, 2), (0, 1)] {
        let Some(length) = counts[inner].as_fixed() else { continue };
        if length == 1 {
            operands.iter_mut().for_each(|access| access.steps[inner] = access.steps[outer]);
        }
        if operands.iter().all(|access| access.steps[outer] == length * access.steps[inner]) {
            (counts[inner], counts[outer]) = (counts[outer].times(length), Count::ONE);
        }
    }
    // A short innermost loop spends its time starting, so a longer one takes its place.
    const SHORT: usize = 8;
    let longest = (0..3).max_by_key(|&level| counts[level].at(lanes)).expect("there are three loops");
    if counts[2].at(lanes) < SHORT {
        counts.swap(longest, 2);
        operands.iter_mut().for_each(|access| access.steps.swap(longest, 2));
    }
    Loops { counts, operands }
}
