//! Turns a program's nodes into statements, each of which writes a view of a buffer for all the lanes of a tile.

use saltus_graph::{Axis, Node, Op, Shape};

use super::memory::{Address, Room};
use super::{FRAGMENT, SharedLayout, Team, WARP};
use crate::dataflow::{Dataflow, Operand, Summand};
use crate::source::Strides;

/// Each time that a sum is added to, it makes a round trip to main memory. So terms wait until they have this many rows.
const FEWEST_SUMMED_ROWS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Literal(f64),
    Shared,
    Buffer(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub struct View {
    pub store: Store,
    pub at: Strides,
    /// The step between lanes, which is zero if they all have the same.
    pub lane: usize,
    pub shape: Shape,
}

impl View {
    pub fn buffer(self) -> Option<usize> {
        if let Store::Buffer(buffer) = self.store { Some(buffer) } else { None }
    }

    fn along(self, axis: Axis, start: usize, shape: Shape) -> Self {
        View { at: self.at.along(axis, start, shape), shape, ..self }
    }

    pub fn t(self) -> Self {
        View { at: self.at.transposed(), shape: self.shape.transposed(), ..self }
    }
}

#[derive(Clone, PartialEq)]
pub enum Work {
    Copy,
    Elementwise(Op),
    /// A product, each element of which this many threads share.
    Dot(usize),
    /// A product with the matrix that is packed at this place, by the tensor cores.
    Dense(usize),
    /// [`Op::GramSolve`] or [`Op::Solve`], by one thread for each lane.
    Solve(Op),
    /// Adds `aᵀ b` of each pair of operands to a sum, over the live lanes.
    AddProducts {
        is_first: bool,
    },
    /// The same with the operands themselves.
    AddValues {
        is_first: bool,
    },
}

pub struct Statement {
    pub work: Work,
    pub target: View,
    pub operands: Vec<View>,
}

impl Statement {
    /// Whether each thread makes whole elements by itself, so that several such statements can share a loop.
    pub fn is_loop(&self) -> bool {
        matches!(self.work, Work::Copy | Work::Elementwise(_) | Work::Dot(1))
    }
}

pub struct Buffer {
    pub size: usize,
    /// Inputs, outputs and sums have their places already.
    pub address: Option<Address>,
}

pub struct Statements {
    pub all: Vec<Statement>,
    pub buffers: Vec<Buffer>,
    team: Team,
}

impl Statements {
    pub fn new(flow: &Dataflow, team: Team, room: &Room, shared: &mut SharedLayout) -> Self {
        let mut this = Statements { all: Vec::new(), buffers: Vec::new(), team };
        let needed = flow.needed();
        let [inputs, outputs] = room.mailbox.map(|(address, lane)| (this.placed(address), lane));
        let mut ends = [0; 3];
        let mut next = |which: usize, shape: Shape| {
            let (store, lane) = [inputs, outputs, (Store::Shared, 0)][which];
            ends[which] += shape.size();
            View { store, at: Strides::new(ends[which] - shape.size(), shape, shape.cols), lane, shape }
        };
        let mut views: Vec<Option<View>> = Vec::new();
        for (index, node) in flow.function.nodes().iter().enumerate() {
            let args = node.args.iter().filter_map(|&arg| views[arg]).collect();
            views.push(match node.op {
                Op::Input(_) => Some(next(if index < flow.lane_inputs { 0 } else { 2 }, node.shape)),
                _ => needed[index].then(|| this.node(node, args, flow.varies[index], shared)),
            });
        }
        let view = |Operand { node, transposed }| {
            let view = views[node].expect("results are needed");
            if transposed { view.t() } else { view }
        };
        for &node in flow.lane_outputs() {
            this.push(Work::Copy, next(1, flow.node(node).shape), vec![view(Operand { node, transposed: false })]);
        }
        for ((shape, summands), &(first, _)) in flow.totals.iter().zip(&room.sums) {
            let store = this.placed(Address::Far(first));
            this.sum(View { store, at: Strides::new(0, *shape, shape.cols), lane: 0, shape: *shape }, summands, view);
        }
        this
    }

    fn placed(&mut self, address: Address) -> Store {
        self.buffers.push(Buffer { size: 0, address: Some(address) });
        Store::Buffer(self.buffers.len() - 1)
    }

    /// The steps are those at which the threads of a warp meet different banks of shared memory.
    fn allocate(&mut self, shape: Shape, varies: bool) -> View {
        let is_wide = shape.cols >= 2 * FRAGMENT;
        let row = if is_wide { (shape.cols + FRAGMENT).next_multiple_of(2 * FRAGMENT) - FRAGMENT } else { shape.cols };
        let lane = (shape.rows * row) | usize::from(!is_wide);
        self.buffers.push(Buffer { size: lane * if varies { self.team.lanes } else { 1 }, address: None });
        let store = Store::Buffer(self.buffers.len() - 1);
        View { store, at: Strides::new(0, shape, row), lane: lane * usize::from(varies), shape }
    }

    fn push(&mut self, work: Work, target: View, operands: Vec<View>) -> View {
        self.all.push(Statement { work, target, operands });
        target
    }

    fn node(&mut self, node: &Node, mut args: Vec<View>, varies: bool, shared: &mut SharedLayout) -> View {
        let shape = node.shape;
        let work = match node.op {
            Op::Input(_) | Op::Sum(_) => unreachable!("inputs come first, and sums have been rewritten"),
            Op::Constant(ref values) => {
                let (store, first) =
                    node.number().map_or_else(|| (Store::Shared, shared.constant(values)), |x| (Store::Literal(x), 0));
                return View { store, at: Strides::new(first, shape, shape.cols), lane: 0, shape };
            }
            Op::Broadcast => return View { shape, ..args[0] },
            Op::Transpose => return args[0].t(),
            Op::Slice(axis, start) => return args[0].along(axis, start, shape),
            Op::Concat(axis) => {
                let (whole, mut start) = (self.allocate(shape, varies), 0);
                for part in args {
                    self.push(Work::Copy, whole.along(axis, start, part.shape), vec![part]);
                    start += part.shape.along(axis);
                }
                return whole;
            }
            Op::Unary(_) | Op::Binary(_) | Op::Select => Work::Elementwise(node.op.clone()),
            Op::GramSolve | Op::Solve => Work::Solve(node.op.clone()),
            Op::Product
                if varies && args[1].store == Store::Shared && self.fills_fragments(shape, args[0].shape.cols) =>
            {
                let matrix = args.remove(1);
                Work::Dense(shared.pack(matrix.at, matrix.shape))
            }
            Op::Product => Work::Dot(self.sharers(shape, args[0].shape.cols, varies)),
        };
        let target = self.allocate(shape, varies);
        self.push(work, target, args)
    }

    fn fills_fragments(&self, shape: Shape, depth: usize) -> bool {
        let is_ample = shape.cols >= 2 * FRAGMENT || self.team.lanes * shape.size() >= FRAGMENT * FRAGMENT;
        is_ample && depth >= FRAGMENT / 2 && depth * shape.cols >= FRAGMENT * FRAGMENT
    }

    /// Threads that would be idle share a long sum. So do those of one long row, which they then read in order.
    fn sharers(&self, shape: Shape, depth: usize, varies: bool) -> usize {
        let elements = shape.size() * if varies { self.team.lanes } else { 1 };
        let idle = if shape.cols == 1 && depth >= 4 * WARP { WARP } else { self.team.workers() / elements };
        if depth < 2 * FRAGMENT { 1 } else { 1 << idle.min(depth / 4).clamp(1, WARP).ilog2() }
    }

    /// The same numbers in a buffer, with those of a row side by side.
    fn in_rows(&mut self, view: View) -> View {
        if view.buffer().is_some() && (view.at.steps[1] == 1 || view.shape.cols == 1) {
            return view;
        }
        let target = self.allocate(view.shape, view.lane > 0);
        self.push(Work::Copy, target, vec![view])
    }

    fn sum(&mut self, total: View, summands: &[Summand], view: impl Fn(Operand) -> View) {
        let Shape { rows, cols } = total.shape;
        // Beyond this, keeping the terms costs more memory traffic than adding to the sum.
        let enough = FEWEST_SUMMED_ROWS.max(2 * rows * cols / (rows + cols));
        let mut summands = summands.to_vec();
        summands.sort_by_key(|summand| match summand {
            Summand::Product(a, b) => (false, a.node.max(b.node)),
            Summand::Value(value) => (true, value.node),
        });
        let (mut operands, mut depth, mut is_first) = (Vec::new(), 0, true);
        for (index, &summand) in summands.iter().enumerate() {
            let work = match summand {
                Summand::Product(a, b) => {
                    operands.extend([view(a).t(), view(b)].map(|factor| self.in_rows(factor)));
                    depth += self.team.lanes * view(b).shape.rows;
                    Work::AddProducts { is_first }
                }
                Summand::Value(value) => {
                    operands.push(view(value));
                    depth += self.team.lanes;
                    Work::AddValues { is_first }
                }
            };
            if depth >= enough
                || summands.get(index + 1).map(std::mem::discriminant) != Some(std::mem::discriminant(&summand))
            {
                self.push(work, total, std::mem::take(&mut operands));
                (depth, is_first) = (0, false);
            }
        }
        if is_first {
            self.push(Work::AddValues { is_first }, total, Vec::new());
        }
    }
}
