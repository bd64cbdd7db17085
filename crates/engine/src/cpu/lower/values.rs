//! Tracks where each node's value is, and converts it to another form when an instruction asks for one.

use rustc_hash::FxHashMap;

use saltus_graph::{Function, Op, Shape};

use super::nest::nest;
use super::{Code, Form, Geometry, Placement, Plan, Source, Total, View, memory};
use crate::cpu::instruction::{Count, Instruction, Map, Place, ScalarOp, Space, VectorOp};
use crate::dataflow::Operand;

pub struct Values<'p> {
    pub plan: &'p Plan,
    pub geometry: Geometry,
    pub instructions: Vec<Instruction>,
    /// The factors of each matrix that has been solved with, by whether it was a Gram solve.
    pub factors: FxHashMap<(usize, bool), View>,
    /// Each varying node as it was computed.
    first: FxHashMap<usize, (Form, View)>,
    forms: FxHashMap<(Operand, Form), View>,
    buffers: Vec<usize>,
    /// Buffers that the tile's user reads or writes.
    exposed: Vec<usize>,
    sizes: [usize; 3],
    placements: Vec<Placement>,
    prelude: Vec<usize>,
}

impl<'p> Values<'p> {
    pub fn new(plan: &'p Plan, geometry: Geometry) -> Self {
        Values {
            plan,
            geometry,
            instructions: Vec::new(),
            factors: FxHashMap::default(),
            first: FxHashMap::default(),
            forms: FxHashMap::default(),
            buffers: Vec::new(),
            exposed: Vec::new(),
            sizes: [0; 3],
            placements: Vec::new(),
            prelude: Vec::new(),
        }
    }

    /// The form in which elementwise work on this shape is done. It does not depend on the number of lanes, so
    /// neither does the order of any sum.
    pub fn natural_form(&self, shape: Shape) -> Form {
        if self.plan.is_wide(shape.cols) { Form::Wide } else { Form::Lanes }
    }

    pub fn allocate(&mut self, space: Space, shape: Shape, form: Form) -> View {
        let place = Place { space, buffer: self.buffers.len(), offset: self.sizes[space as usize] };
        let (view, size) = self.geometry.lay_out(place, shape, form, space == Space::Scratch);
        match space {
            Space::Scratch => self.buffers.push(size),
            _ => self.sizes[space as usize] += size,
        }
        view
    }

    /// Makes room for a node's value.
    pub fn define(&mut self, node: usize, form: Form) -> View {
        let view = self.allocate(Space::Scratch, self.plan.node(node).shape, form);
        self.define_as(node, form, view);
        view
    }

    pub fn define_as(&mut self, node: usize, form: Form, view: View) {
        self.first.insert(node, (form, view));
        self.forms.insert((self.plan.operand(node), form), view);
    }

    pub fn define_input(&mut self, node: usize) -> View {
        let view = self.define(node, self.natural_form(self.plan.node(node).shape));
        self.exposed.push(view.place.buffer);
        view
    }

    pub fn output(&mut self, node: usize) -> View {
        let view = self.any(self.plan.operand(node));
        if view.place.space == Space::Scratch {
            self.exposed.push(view.place.buffer);
            return view;
        }
        let own = self.allocate(Space::Scratch, view.shape, Form::Lanes);
        self.scalars(ScalarOp::Copy, &[own, view]);
        self.exposed.push(own.place.buffer);
        own
    }

    /// A form that the operand has already, if there is one.
    pub fn present_form(&self, operand: Operand) -> Form {
        self.first.get(&operand.node).filter(|_| !operand.transposed).map_or(Form::Lanes, |&(form, _)| form)
    }

    /// The operand as it was computed, for reading one number at a time.
    pub fn any(&mut self, operand: Operand) -> View {
        match self.first.get(&operand.node) {
            Some(&(_, view)) if operand.transposed => view.t(),
            Some(&(_, view)) => view,
            None => self.get(operand, Form::Wide),
        }
    }

    pub fn get(&mut self, operand: Operand, form: Form) -> View {
        if let Some(&view) = self.forms.get(&(operand, form)) {
            return view;
        }
        let view = match form {
            Form::Lanes if !self.plan.varies[operand.node] => self.get(operand, Form::Splat),
            Form::Lanes | Form::Splat if operand.transposed => self.get(operand.t(), form).t(),
            _ if !self.plan.varies[operand.node] => self.place_shared(operand, form),
            _ => {
                let (from, to) = (self.any(operand), self.allocate(Space::Scratch, self.plan.shape(operand), form));
                self.scalars(if form == Form::Splat { ScalarOp::Splat } else { ScalarOp::Copy }, &[to, from]);
                to
            }
        };
        self.forms.insert((operand, form), view);
        view
    }

    /// A shared one, to sum with.
    pub fn one(&mut self) -> View {
        self.place(Source::Constant(vec![1.0]), false, Shape::SCALAR, Form::Wide)
    }

    fn place_shared(&mut self, operand: Operand, form: Form) -> View {
        let size = |nodes: &[usize]| nodes.iter().map(|&node| self.plan.node(node).shape.size()).sum();
        let node = self.plan.node(operand.node);
        let repeated = node.args.first().filter(|_| node.op == Op::Broadcast).and_then(|&x| self.plan.node(x).number());
        let source = match (&node.op, repeated) {
            (Op::Input(input), _) => Source::Input(size(&Vec::from_iter(self.plan.lane_inputs..*input))),
            (Op::Constant(values), _) => Source::Constant(values.iter().map(|value| value.0).collect()),
            (_, Some(value)) => Source::Constant(vec![value; node.shape.size()]),
            _ => {
                let start = size(&self.prelude);
                self.prelude.push(operand.node);
                Source::Prelude(start)
            }
        };
        self.place(source, operand.transposed, self.plan.shape(operand), form)
    }

    fn place(&mut self, source: Source, transposed: bool, shape: Shape, form: Form) -> View {
        let view = self.allocate(Space::Weights, shape, form);
        self.placements.push(Placement { source, transposed, form, view });
        view
    }

    /// Writes the first view from the others, number by number.
    pub fn scalars(&mut self, op: ScalarOp, views: &[View]) {
        let Shape { rows, cols } = views[0].shape;
        let counts = [Count::per_lane(1), Count::fixed(rows), Count::fixed(cols)];
        let operands: Vec<_> = views.iter().map(|view| view.by_element()).collect();
        self.instructions.push(Instruction::Scalars(op, nest(counts, &operands, self.geometry.lanes)));
    }

    /// Writes the first view from the others, vector by vector.
    pub fn vectors(&mut self, op: VectorOp, views: &[View], form: Form) {
        let counts = self.geometry.vector_counts(views[0].shape, form);
        let operands: Vec<_> = views.iter().map(|&view| self.geometry.by_vector(view, form)).collect();
        self.instructions.push(Instruction::Vectors(op, nest(counts, &operands, self.geometry.lanes)));
    }

    pub fn copy_vectors(&mut self, to: View, from: View, form: Form) {
        self.vectors(VectorOp::Map(Map::Copy), &[to, from], form);
    }

    pub fn finish(mut self, mut inputs: Vec<View>, mut outputs: Vec<View>, totals: Vec<Total>) -> Code {
        let (starts, end) = memory::plan(&mut self.instructions, &self.buffers, &self.exposed, self.geometry);
        inputs.iter_mut().chain(&mut outputs).for_each(|view| view.place.offset += starts[view.place.buffer]);
        // A slice of a wide row is read in whole vectors, the last of which may reach past its buffer.
        self.sizes[Space::Scratch as usize] = end + self.geometry.width;
        let prelude = (!self.prelude.is_empty()).then(|| self.prelude_function());
        let Values { instructions, sizes, placements, .. } = self;
        Code { instructions, sizes, inputs, outputs, prelude, placements, totals }
    }

    fn prelude_function(&self) -> Function {
        let (function, lane_inputs) = (&self.plan.function, self.plan.lane_inputs);
        let shapes = function.input_shapes();
        Function::build(&shapes[lane_inputs..], |graph, shared| {
            let inputs = [graph.inputs(&shapes[..lane_inputs]), shared.to_vec()].concat();
            let values = function.replay(&inputs, |node, args| graph.apply(&node.op, args, node.shape));
            self.prelude.iter().map(|&node| values[node]).collect()
        })
    }
}
