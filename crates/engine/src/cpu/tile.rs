//! A compiled program, and the memory in which one thread runs it.

use std::marker::PhantomData;
use std::sync::Arc;

use super::aligned::Aligned;
use super::instruction::Space;
use super::lower::{Code, Geometry, Plan, View, lower};
use super::{Execute, InstructionSet, Weights};
use crate::{Program, Real};

/// A program compiled for tiles of up to some number of lanes. Clones share the code.
#[derive(Clone)]
pub struct Kernel<T> {
    code: Arc<Code>,
    geometry: Geometry,
    set: InstructionSet,
    number: PhantomData<T>,
}

impl<T: Real> Kernel<T> {
    pub fn new(program: &Program, lanes: usize) -> Self {
        Self::with_instruction_set(program, lanes, InstructionSet::best())
    }

    pub(super) fn with_instruction_set(program: &Program, lanes: usize, set: InstructionSet) -> Self {
        assert!(lanes > 0);
        let geometry = Geometry { lanes, width: set.width::<T>(), number_bytes: size_of::<T>() };
        let mut code = lower(&Plan::new(program), geometry);
        // The kernels' safety rests on this check.
        for instruction in &mut code.instructions {
            let places = instruction.places(lanes, geometry.width);
            assert!(places[0].0.space != Space::Weights);
            assert!(places.iter().all(|(place, extent)| place.offset + extent <= code.sizes[place.space as usize]));
        }
        Kernel { code: Arc::new(code), geometry, set, number: PhantomData }
    }

    pub fn lanes(&self) -> usize {
        self.geometry.lanes
    }

    pub fn tile(&self) -> Tile<T> {
        Tile { kernel: self.clone(), scratch: Aligned::zeros(self.code.sizes[Space::Scratch as usize]) }
    }

    /// Lays the shared inputs out for this kernel.
    pub fn weights(&self, shared: &[T]) -> Weights<T> {
        let mut weights = Weights::new(self.clone());
        weights.update(shared);
        weights
    }

    pub(super) fn code(&self) -> &Code {
        &self.code
    }

    pub(super) fn geometry(&self) -> Geometry {
        self.geometry
    }

    pub(super) fn instruction_set(&self) -> InstructionSet {
        self.set
    }
}

/// The inputs, outputs and working memory of some lanes. Inputs keep their values from one run to the next.
pub struct Tile<T> {
    kernel: Kernel<T>,
    scratch: Aligned<T>,
}

/// Calls `visit` with the row-major index and the address of each element of a lane.
#[inline(always)]
fn for_each_element(view: &View, lane: usize, mut visit: impl FnMut(usize, usize)) {
    for row in 0..view.shape.rows {
        let start = view.place.offset + lane * view.lane + row * view.row;
        (0..view.shape.cols).for_each(|col| visit(row * view.shape.cols + col, start + col * view.col));
    }
}

impl<T: Real> Tile<T> {
    pub fn lanes(&self) -> usize {
        self.kernel.lanes()
    }

    #[inline]
    pub fn set<U: Real>(&mut self, input: usize, lane: usize, values: &[U]) {
        let (view, scratch) = (&self.kernel.code.inputs[input], &mut *self.scratch);
        debug_assert!(lane < self.kernel.lanes() && values.len() == view.shape.size());
        for_each_element(view, lane, |index, at| scratch[at] = T::of(values[index].wide()));
    }

    #[inline]
    pub fn get<U: Real>(&self, output: usize, lane: usize, values: &mut [U]) {
        self.read(&self.kernel.code.outputs[output], lane, values);
    }

    #[inline]
    pub fn get_input<U: Real>(&self, input: usize, lane: usize, values: &mut [U]) {
        self.read(&self.kernel.code.inputs[input], lane, values);
    }

    #[inline]
    fn read<U: Real>(&self, view: &View, lane: usize, values: &mut [U]) {
        let scratch = &*self.scratch;
        debug_assert!(lane < self.kernel.lanes() && values.len() == view.shape.size());
        for_each_element(view, lane, |index, at| values[index] = U::of(scratch[at].wide()));
    }

    /// A scalar output.
    #[inline]
    pub fn number(&self, output: usize, lane: usize) -> f64 {
        let view = &self.kernel.code.outputs[output];
        self.scratch[view.place.offset + lane * view.lane].wide()
    }

    /// Makes an output of every lane the next value of an input of the same shape.
    pub fn carry(&mut self, output: usize, input: usize) {
        let (from, to) = (self.kernel.code.outputs[output], self.kernel.code.inputs[input]);
        assert_eq!(from.shape, to.shape);
        let size = (from.shape.rows * from.row).max(self.lanes() * from.lane);
        self.scratch.copy_within(from.place.offset..from.place.offset + size, to.place.offset);
    }

    /// Gives lane `to` the inputs of lane `from`, to close the gap that a finished lane leaves.
    pub fn move_lane(&mut self, from: usize, to: usize) {
        let scratch = &mut *self.scratch;
        for view in &self.kernel.code.inputs {
            for_each_element(view, 0, |_, at| scratch[at + to * view.lane] = scratch[at + from * view.lane]);
        }
    }

    /// Computes the outputs of the first `lanes` lanes. Those of the rest become meaningless.
    pub fn run(&mut self, weights: &Weights<T>, lanes: usize) {
        self.run_summing(weights, lanes, &mut [], true);
    }

    pub(super) fn run_summing(&mut self, weights: &Weights<T>, lanes: usize, sums: &mut [T], first: bool) {
        assert!(Arc::ptr_eq(&self.kernel.code, &weights.kernel.code), "the weights belong to another kernel");
        let Tile { kernel, scratch } = self;
        T::execute(Execute { kernel, weights: &weights.memory, scratch, sums, lanes, first });
    }

    /// Sets all of a lane's inputs from one row.
    pub(super) fn set_all(&mut self, lane: usize, mut row: &[T]) {
        for input in 0..self.kernel.code.inputs.len() {
            let size = self.kernel.code.inputs[input].shape.size();
            self.set(input, lane, row.split_off(..size).expect("the row holds every input"));
        }
    }

    pub(super) fn get_all(&self, lane: usize, mut row: &mut [T]) {
        for (output, view) in self.kernel.code.outputs.iter().enumerate() {
            self.get(output, lane, row.split_off_mut(..view.shape.size()).expect("the row has room for every output"));
        }
    }
}
