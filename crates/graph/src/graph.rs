//! The arena that holds nodes, each distinct one once.

use std::cell::RefCell;
use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Node, Number, Op, Shape};

/// A growing set of nodes. A node's operands always come before it.
#[derive(Default)]
pub struct Graph {
    nodes: RefCell<Vec<Node>>,
    known: RefCell<FxHashMap<Node, usize>>,
}

/// A node of a [`Graph`]. Arithmetic on it adds nodes.
#[derive(Clone, Copy)]
pub struct Var<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) id: usize,
}

impl Graph {
    pub fn new() -> Self {
        Self::default()
    }

    /// A new independent variable.
    pub fn input(&self, shape: Shape) -> Var<'_> {
        let unique = self.nodes.borrow().len();
        self.insert(Op::Input(unique), &[], shape)
    }

    pub fn inputs(&self, shapes: &[Shape]) -> Vec<Var<'_>> {
        shapes.iter().map(|&shape| self.input(shape)).collect()
    }

    pub fn number(&self, value: f64) -> Var<'_> {
        self.insert(Op::Constant([Number(value)].into()), &[], Shape::SCALAR)
    }

    pub fn zeros(&self, shape: Shape) -> Var<'_> {
        self.number(0.0).broadcast(shape)
    }

    /// A constant matrix from row-major values.
    pub fn constant(&self, shape: Shape, values: &[f64]) -> Var<'_> {
        assert_eq!(shape.size(), values.len());
        if values.iter().all(|&value| value == values[0]) {
            return self.number(values[0]).broadcast(shape);
        }
        self.insert(Op::Constant(values.iter().copied().map(Number).collect()), &[], shape)
    }

    pub fn row(&self, values: &[f64]) -> Var<'_> {
        self.constant(Shape::row(values.len()), values)
    }

    pub fn identity(&self, size: usize) -> Var<'_> {
        let values: Vec<f64> = (0..size * size).map(|at| f64::from(at % (size + 1) == 0)).collect();
        self.constant(Shape::new(size, size), &values)
    }

    pub(crate) fn insert(&self, op: Op, args: &[Var<'_>], shape: Shape) -> Var<'_> {
        assert!(args.iter().all(|arg| std::ptr::eq(arg.graph, self)), "operands belong to another graph");
        assert!(shape.size() > 0, "a matrix cannot be empty");
        let node = Node { op, args: args.iter().map(|arg| arg.id).collect(), shape };
        let id = *self.known.borrow_mut().entry(node).or_insert_with_key(|node| {
            let mut nodes = self.nodes.borrow_mut();
            nodes.push(node.clone());
            nodes.len() - 1
        });
        Var { graph: self, id }
    }
}

impl<'g> Var<'g> {
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    pub fn shape(self) -> Shape {
        self.graph.nodes.borrow()[self.id].shape
    }

    pub fn op(self) -> Op {
        self.graph.nodes.borrow()[self.id].op.clone()
    }

    pub fn args(self) -> Vec<Var<'g>> {
        self.graph.nodes.borrow()[self.id].args.iter().map(|&id| Var { id, ..self }).collect()
    }

    pub fn arg(self, index: usize) -> Var<'g> {
        Var { id: self.graph.nodes.borrow()[self.id].args[index], ..self }
    }

    /// The value, if every element is the same constant.
    pub fn as_number(self) -> Option<f64> {
        self.graph.nodes.borrow()[self.unrepeated().id].number()
    }

    /// This node without a broadcast around it.
    pub(crate) fn unrepeated(self) -> Var<'g> {
        if self.op() == Op::Broadcast { self.arg(0) } else { self }
    }

    /// The nodes that `roots` are computed from, themselves included, operands first.
    pub fn ancestors(roots: &[Var<'g>]) -> Vec<Var<'g>> {
        let Some(root) = roots.first() else { return Vec::new() };
        let (nodes, mut seen, mut found) = (root.graph.nodes.borrow(), FxHashSet::default(), Vec::new());
        let mut pending: Vec<usize> = roots.iter().map(|var| var.id).collect();
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                found.push(Var { id, ..*root });
                pending.extend(&nodes[id].args);
            }
        }
        found.sort_unstable_by_key(|var| var.id);
        found
    }
}

impl PartialEq for Var<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl fmt::Debug for Var<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{} {:?}", self.id, self.graph.nodes.borrow()[self.id])
    }
}
