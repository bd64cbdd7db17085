//! Cotangents, kept as sums of structured terms for as long as the structure saves work.

use crate::{Axis, Shape, Var};

/// The matrix `leftᵀ right`, from two rows.
///
/// A Jacobian with K rows that is only projected on has a cotangent of two such terms. Carrying them back through the
/// network costs two rows of work instead of K.
#[derive(Clone, Copy)]
pub struct Outer<'g> {
    pub left: Var<'g>,
    pub right: Var<'g>,
}

#[derive(Default)]
pub struct Cotangent<'g> {
    dense: Option<Var<'g>>,
    outers: Vec<Outer<'g>>,
    /// Blocks with zeros around them, by axis and first index.
    blocks: Vec<(Axis, usize, Var<'g>)>,
}

impl<'g> Cotangent<'g> {
    pub fn add(&mut self, term: Var<'g>) {
        self.dense = Some(self.dense.map_or(term, |sum| sum + term));
    }

    pub fn add_outer(&mut self, term: Outer<'g>) {
        if term.left.shape().cols == 1 {
            self.add(term.left * term.right);
        } else if let Some(same) = self.outers.iter_mut().find(|outer| outer.left == term.left) {
            same.right = same.right + term.right;
        } else {
            self.outers.push(term);
        }
    }

    pub fn add_block(&mut self, axis: Axis, start: usize, term: Var<'g>) {
        self.blocks.push((axis, start, term));
    }

    /// Removes the outer products, unless there are more than `most`.
    pub fn take_outers(&mut self, most: usize) -> Vec<Outer<'g>> {
        if self.outers.len() <= most { std::mem::take(&mut self.outers) } else { Vec::new() }
    }

    /// The sum of the terms, or nothing if there are none.
    pub fn total(mut self, shape: Shape) -> Option<Var<'g>> {
        for outer in std::mem::take(&mut self.outers) {
            self.add(outer.left.t().dot(outer.right));
        }
        self.blocks.sort_by_key(|&(_, start, _)| start);
        while let Some(&(axis, _, first)) = self.blocks.first() {
            // One pass lays side by side all the blocks that do not overlap.
            let (mut parts, mut end) = (Vec::new(), 0);
            let gap = |length: usize| (length > 0).then(|| first.graph.zeros(shape.with(axis, length)));
            self.blocks.retain(|&(along, start, block)| {
                let fits = along == axis && start >= end;
                if fits {
                    parts.extend(gap(start - end).into_iter().chain([block]));
                    end = start + block.shape().along(axis);
                }
                !fits
            });
            parts.extend(gap(shape.along(axis) - end));
            self.add(Var::concat(axis, &parts));
        }
        self.dense
    }
}
