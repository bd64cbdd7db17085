//! Programs on a card, with the kernels that call them and the memory that they work in.

use std::sync::Arc;

use super::tile::{SharedLayout, Tiled, WARP};
use super::{Array, Card, Grid, Module, Result};
use crate::source::{prelude, routine};
use crate::{Program, Real};

/// With a matrix of this many weights, a lane is too much work for one thread.
const LAYER: usize = 64;
/// The threads in a block of a kernel on whole arrays.
const THREADS: usize = 256;
/// The blocks of one warp that a multiprocessor is given.
const LONE_WARPS: usize = 16;

/// What every source for a card begins with.
pub fn header<T: Real>() -> String {
    prelude::<T>() + include_str!("card.cu")
}

impl Grid {
    /// A thread for each of `count` numbers, for a kernel that is declared with 256 of them.
    pub fn over(count: usize) -> Self {
        Grid { blocks: count.div_ceil(THREADS).max(1), threads: THREADS, near_bytes: 0 }
    }
}

pub struct Kernels<T> {
    card: Card,
    module: Arc<dyn Module>,
    /// The most blocks that are launched, and then those that last were.
    grid: Grid,
    blocks: usize,
    block_lanes: usize,
    far_size: usize,
    far: Array<T>,
    sum_places: Array<u32>,
    shared: Array<T>,
    inputs: usize,
    /// For tiles: where each shared number comes from, and the constants among them.
    layout: Option<(Array<u32>, Array<T>)>,
}

impl<T: Real> Kernels<T> {
    /// Each program becomes a [`routine`] of its name. They have the same shared inputs and the same sums, and those
    /// that come first are run first. `kernels` follows them and `lanes.cu` in the source. It is tuned for about
    /// `lanes` lanes, and any other number works too.
    pub fn new(card: &Card, programs: Vec<(String, Program)>, kernels: &str, lanes: usize) -> Result<Self> {
        let (names, programs): (Vec<String>, Vec<Program>) = programs.into_iter().unzip();
        let (capacity, first) = (card.capacity(), &programs[0]);
        let mut source = format!("{}{}#define SUMS {}\n", header::<T>(), include_str!("arrays.cu"), first.sum_size());
        let has_layers = first.function.input_shapes()[first.lane_inputs..].iter().any(|shape| shape.size() >= LAYER);
        let (grid, block_lanes, far_size, sum_places, shared) = if has_layers {
            let Tiled { text, team, near, far, sums, shared } = Tiled::new::<T>(&programs, lanes, capacity);
            source.extend([&text, include_str!("lanes.cu")]);
            source.extend(names.iter().zip(&programs).enumerate().map(|(number, (name, program))| {
                let (takes, gives) = (program.lane_input_size(), program.lane_output_size());
                format!("HELPER void {name}(const double *in, const real *, double *out) {{ ask<{takes}, {gives}>({number}, in, out); }}\n")
            }));
            let blocks = capacity.processors * team.neighbours;
            (
                Grid { blocks, threads: team.workers() + WARP, near_bytes: near * size_of::<T>() },
                team.lanes,
                far,
                sums,
                Some(shared),
            )
        } else {
            source += include_str!("lanes.cu");
            source.extend(names.iter().zip(&programs).map(|(name, program)| routine::<T>(name, program)));
            let grid = Grid { blocks: capacity.processors * LONE_WARPS, threads: WARP, near_bytes: 0 };
            let sums = (0..first.sum_size() as u32).collect();
            (grid, WARP, first.sum_size(), sums, None)
        };
        let upload = |SharedLayout { origins, constants, .. }| -> Result<_> {
            Ok((card.upload(&origins)?, card.upload(&constants.into_iter().map(T::of).collect::<Vec<_>>())?))
        };
        // Fewer blocks take the lanes in more turns.
        let room = capacity.memory_bytes / 4 / size_of::<T>() / far_size.max(1);
        Ok(Kernels {
            card: card.clone(),
            module: card.load(&(source + kernels))?,
            grid: Grid { blocks: grid.blocks.min(room).max(1), ..grid },
            blocks: 0,
            inputs: first.shared_size(),
            block_lanes,
            far_size,
            far: card.array(0)?,
            sum_places: card.upload(&sum_places)?,
            shared: card.array(shared.as_ref().map_or(0, |shared| shared.origins.len()))?,
            layout: shared.map(upload).transpose()?,
        })
    }

    /// Takes the shared inputs for the launches that follow. Programs without networks can be given several sets, and
    /// each call of a routine its own.
    pub fn share(&mut self, given: &Array<T>) -> Result<()> {
        let Some((origins, constants)) = &self.layout else {
            return self.card.copy(given.address(), given.len()).map(|copy| self.shared = copy);
        };
        assert_eq!(given.len(), self.inputs);
        let arrays = [given.address(), constants.address(), origins.address(), self.shared.address()];
        let counts = [self.shared.len(), given.len()].map(|count| count as u64);
        self.module.launch("gather", Grid::over(self.shared.len()), &[&counts[..], &arrays].concat())
    }

    /// Starts a kernel whose argument is a `Lanes` and then the words.
    pub fn launch(&mut self, kernel: &str, lanes: usize, words: &[u64]) -> Result<()> {
        self.blocks = lanes.div_ceil(self.block_lanes).clamp(1, self.grid.blocks);
        if self.far.len() < self.blocks * self.far_size {
            self.far = self.card.array(self.blocks * self.far_size)?;
        }
        let words = [&[lanes as u64, self.shared.address(), self.far.address()], words].concat();
        self.module.launch(kernel, Grid { blocks: self.blocks, ..self.grid }, &words)
    }

    /// Writes the sums of the last launch. `verdict` gets the first, and then a one if the square of any is not finite.
    pub fn total(&self, totals: &mut Array<T>, verdict: &mut Array<f64>) -> Result<()> {
        assert!(totals.len() == self.sum_places.len() && verdict.len() == 2);
        let width = totals.len().next_power_of_two().min(2 * WARP);
        let counts = [totals.len(), width, self.blocks, self.far_size].map(|count| count as u64);
        let arrays = [self.far.address(), self.sum_places.address(), totals.address(), verdict.address()];
        self.module.launch("total", Grid::over(totals.len().div_ceil(width) * THREADS), &[counts, arrays].concat())
    }
}
