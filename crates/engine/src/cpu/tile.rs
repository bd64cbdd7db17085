//! A compiled program, and the memory in which one thread runs it.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::aligned::Aligned;
use super::instruction::{Instruction, Place, Space};
use super::kernels::Native;
use super::lower::{Code, Geometry, Plan, View, lower, unroll};
use super::{Execute, InstructionSet, Sums, Weights};
use crate::{Program, Real};

/// A program compiled for tiles of up to some number of lanes. Clones share the code.
#[derive(Clone)]
pub struct Kernel<T> {
    code: Arc<Code>,
    tuned: Arc<Tuned>,
    geometry: Geometry,
    set: InstructionSet,
    number: PhantomData<T>,
}

/// Machine code takes some milliseconds to make, which is about what this many runs of one lane lose without it.
const RUNS_BEFORE_NATIVE: usize = 4096;

/// Faster forms of the code's instructions.
struct Tuned {
    unrolled: Vec<Instruction>,
    lone_runs: AtomicUsize,
    native: OnceLock<Option<Native>>,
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
        let tuned =
            Tuned { unrolled: unroll(&code.instructions), lone_runs: AtomicUsize::new(0), native: OnceLock::new() };
        Kernel { code: Arc::new(code), tuned: Arc::new(tuned), geometry, set, number: PhantomData }
    }

    pub fn lanes(&self) -> usize {
        self.geometry.lanes
    }

    pub fn tile(&self) -> Tile<T> {
        Tile {
            inputs: addresses(&self.code.inputs),
            outputs: addresses(&self.code.outputs),
            kernel: self.clone(),
            scratch: Aligned::zeros(self.code.sizes[Space::Scratch as usize]),
        }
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

    pub(super) fn unrolled(&self) -> &[Instruction] {
        &self.tuned.unrolled
    }

    /// Machine code for a run of this many lanes, if it is one and the kernel has often run so.
    pub(super) fn native(&self, lanes: usize) -> Option<&Native> {
        let Tuned { lone_runs, native, .. } = &*self.tuned;
        if lanes > 1 || native.get().is_none() && lone_runs.fetch_add(1, Ordering::Relaxed) < RUNS_BEFORE_NATIVE {
            return None;
        }
        let compile = || {
            let outputs = addresses(&self.code.outputs).into_iter().map(|(offset, _)| Place {
                space: Space::Scratch,
                buffer: 0,
                offset,
            });
            // The portable kernels do not fuse multiplication and addition, and addresses must fit 32 bits.
            let suits =
                !matches!(self.set, InstructionSet::Portable(_)) && self.code.sizes.iter().all(|&size| size < 1 << 27);
            suits.then(|| Native::compile::<T>(&self.code.instructions, outputs)).flatten()
        };
        native.get_or_init(compile).as_ref()
    }

    pub(super) fn geometry(&self) -> Geometry {
        self.geometry
    }

    pub(super) fn instruction_set(&self) -> InstructionSet {
        self.set
    }
}

/// The inputs, outputs and working memory of some lanes.
pub struct Tile<T> {
    kernel: Kernel<T>,
    scratch: Aligned<T>,
    /// For each number of a lane's inputs and of its outputs, its address in the first lane and its step between lanes.
    inputs: Vec<(usize, usize)>,
    outputs: Vec<(usize, usize)>,
}

fn addresses(views: &[View]) -> Vec<(usize, usize)> {
    let of = |&View { place, shape, lane, row, col }: &View| {
        (0..shape.size()).map(move |at| (place.offset + at / shape.cols * row + at % shape.cols * col, lane))
    };
    views.iter().flat_map(of).collect()
}

impl<T: Real> Tile<T> {
    pub fn lanes(&self) -> usize {
        self.kernel.lanes()
    }

    /// Sets a lane's inputs, which are row-major and one after another.
    #[inline]
    pub fn set<U: Real>(&mut self, lane: usize, values: &[U]) {
        assert!(lane < self.lanes() && values.len() == self.inputs.len());
        let scratch = &mut *self.scratch;
        self.inputs.iter().zip(values).for_each(|(&(at, step), value)| scratch[at + lane * step] = T::of(value.wide()));
    }

    #[inline]
    pub fn get<U: Real>(&self, lane: usize, values: &mut [U]) {
        assert!(lane < self.lanes() && values.len() == self.outputs.len());
        let scratch = &*self.scratch;
        self.outputs
            .iter()
            .zip(values)
            .for_each(|(&(at, step), value)| *value = U::of(scratch[at + lane * step].wide()));
    }

    /// Computes the outputs of the first `lanes` lanes, and adds to the sums.
    pub fn run(&mut self, weights: &Weights<T>, lanes: usize, sums: &mut Sums<T>) {
        assert!(Arc::ptr_eq(&self.kernel.code, &weights.kernel.code), "the weights belong to another kernel");
        let (Tile { kernel, scratch, .. }, first) = (self, std::mem::take(&mut sums.is_empty));
        T::execute(Execute { kernel, weights: &weights.memory, scratch, sums: &mut sums.memory, lanes, first });
    }
}
