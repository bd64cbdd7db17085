//! What the kernels run: loops over strided memory.

use saltus_graph::{Shape, Unary};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Weights,
    Scratch,
    Sums,
}

/// An address. Until memory is planned, one in scratch is relative to its `buffer`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub space: Space,
    pub buffer: usize,
    pub offset: usize,
}

impl Place {
    pub fn plus(self, offset: usize) -> Self {
        Place { offset: self.offset + offset, ..self }
    }
}

/// An operand of three nested loops, with its step in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub place: Place,
    pub steps: [usize; 3],
}

/// A loop's length, which may grow with the number of lanes in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    fixed: usize,
    per_lane: usize,
}

impl Count {
    pub const ONE: Count = Count::fixed(1);

    pub const fn fixed(count: usize) -> Self {
        Count { fixed: count, per_lane: 0 }
    }

    pub const fn per_lane(count: usize) -> Self {
        Count { fixed: 0, per_lane: count }
    }

    #[inline(always)]
    pub fn at(self, lanes: usize) -> usize {
        self.fixed + self.per_lane * lanes
    }

    pub fn as_fixed(self) -> Option<usize> {
        (self.per_lane == 0).then_some(self.fixed)
    }

    pub fn times(self, factor: usize) -> Self {
        Count { fixed: self.fixed * factor, per_lane: self.per_lane * factor }
    }
}

/// Three nested loops that write the first operand from up to three others. Unused operands repeat the first.
#[derive(Clone, Debug)]
pub struct Loops {
    pub counts: [Count; 3],
    pub operands: [Access; 4],
}

impl Loops {
    /// The operands' places at every point of the loops, in order.
    pub fn points(&self, lanes: usize) -> impl Iterator<Item = [Place; 4]> {
        let [outer, middle, inner] = self.counts.map(|count| count.at(lanes));
        (0..outer * middle * inner).map(move |at| {
            let indices = [at / (middle * inner), at / inner % middle, at % inner];
            self.operands.map(|access| {
                access.steps.iter().zip(indices).fold(access.place, |place, (step, k)| place.plus(step * k))
            })
        })
    }
}

/// An elementwise function of whole vectors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Map {
    Copy,
    Neg,
    Abs,
    Sign,
    Sqrt,
    Exp,
    Tanh,
    OneMinusSquare,
    Add,
    Sub,
    Mul,
    Div,
    Less,
    Select,
    /// a b + c
    MulAdd,
    /// c − a b
    MulSubFrom,
    /// a (1 − b²)
    Damp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VectorOp {
    Map(Map),
    /// The sum of a b over `depth` further steps of each.
    Contract {
        depth: usize,
        steps: [usize; 2],
    },
}

/// A function of one vector of each operand, the first being the output.
#[derive(Clone, Copy, Debug)]
pub struct Unrolled {
    pub function: Map,
    /// For a multiply-add: how many of the following add their products to it, while it stays in a register.
    pub more: u16,
    pub spaces: [Space; 4],
    pub offsets: [u32; 4],
}

/// A function of single numbers.
#[derive(Clone, Copy, Debug)]
pub enum ScalarOp {
    Copy,
    /// Fills a vector with the number.
    Splat,
    Unary(Unary),
    Pow,
}

/// One product among those that a [`Gemm`] adds up. Numbers of `a` multiply vectors of `b`.
#[derive(Clone, Debug)]
pub struct Term {
    pub a: Place,
    pub a_row: usize,
    pub a_step: usize,
    pub b: Place,
    /// Nothing if `b` is packed: its panels lie one after another, each with its rows side by side.
    pub b_step: Option<usize>,
}

/// `out = activation(bias + Σ a b)`. In [`Space::Sums`] it adds to what is there.
#[derive(Clone, Debug)]
pub struct Gemm {
    pub out: Place,
    pub out_row: usize,
    pub rows: Count,
    pub vectors: usize,
    pub depth: Count,
    pub terms: Vec<Term>,
    pub bias: Option<Place>,
    pub tanh: bool,
}

/// Half of a linear solve. Operands step by row, by column and by vector of lanes.
#[derive(Clone, Debug)]
pub struct Linear {
    pub vectors: usize,
    /// What is written, the factors, and what is read.
    pub operands: [Access; 3],
    pub shapes: [Shape; 3],
}

#[derive(Clone, Copy, Debug)]
pub enum LinearOp {
    /// Writes the orthogonal rows of a matrix, and its triangular factor with the diagonal inverted.
    GramFactor,
    GramSolve,
    /// Writes the LU factors of a matrix's transpose, over a last row of pivots.
    LuFactor,
    LuSolve,
}

#[derive(Clone, Debug)]
pub enum Instruction {
    Vectors(VectorOp, Loops),
    Scalars(ScalarOp, Loops),
    Gemm(Gemm),
    /// Made from loops after their bounds have been checked.
    Line(Vec<Unrolled>),
    Linear(LinearOp, Linear),
}

/// The column panels of a product `vectors` wide, as first vector and width. They differ in width by one at most.
#[inline(always)]
pub fn panels(vectors: usize, vector_bytes: usize) -> impl Iterator<Item = (usize, usize)> {
    let count = vectors.div_ceil(widest_panel(vector_bytes));
    let (narrow, wider) = (vectors / count, vectors % count);
    (0..count).map(move |panel| (panel * narrow + panel.min(wider), narrow + usize::from(panel < wider)))
}

/// AVX-512 and NEON have 32 registers for a panel's running sums, and the others 16.
pub const fn widest_panel(vector_bytes: usize) -> usize {
    if vector_bytes == 64 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

impl Instruction {
    /// Each address with how many numbers from it on a full tile can touch.
    pub fn places(&mut self, lanes: usize, width: usize) -> Vec<(&mut Place, usize)> {
        fn span(access: &mut Access, counts: [usize; 3], last: usize) -> (&mut Place, usize) {
            let reach: usize = counts.iter().zip(access.steps).map(|(count, step)| (count - 1) * step).sum();
            (&mut access.place, reach + last)
        }
        let (loops, lasts) = match self {
            Instruction::Vectors(VectorOp::Contract { depth, steps }, loops) => {
                let [a, b] = steps.map(|step| (*depth - 1) * step + width);
                (loops, [width, a, b, width])
            }
            Instruction::Vectors(_, loops) => (loops, [width; 4]),
            Instruction::Scalars(ScalarOp::Splat, loops) => (loops, [width, 1, 1, 1]),
            Instruction::Scalars(_, loops) => (loops, [1; 4]),
            Instruction::Line(_) => unreachable!("unrolling comes last"),
            Instruction::Gemm(gemm) => return gemm.places(lanes, width),
            Instruction::Linear(_, Linear { vectors, operands, shapes }) => {
                let counts = shapes.map(|shape| [shape.rows, shape.cols, *vectors]);
                return operands.iter_mut().zip(counts).map(|(access, counts)| span(access, counts, width)).collect();
            }
        };
        let counts = loops.counts.map(|count| count.at(lanes));
        loops.operands.iter_mut().zip(lasts).map(|(access, last)| span(access, counts, last)).collect()
    }
}

impl Gemm {
    fn places(&mut self, lanes: usize, width: usize) -> Vec<(&mut Place, usize)> {
        let (last_row, last_step, row) = (self.rows.at(lanes) - 1, self.depth.at(lanes) - 1, self.vectors * width);
        let mut places = vec![(&mut self.out, last_row * self.out_row + row)];
        places.extend(self.bias.as_mut().map(|bias| (bias, row)));
        for term in &mut self.terms {
            places.push((&mut term.a, last_row * term.a_row + last_step * term.a_step + 1));
            places.push((&mut term.b, last_step * term.b_step.unwrap_or(row) + row));
        }
        places
    }
}
