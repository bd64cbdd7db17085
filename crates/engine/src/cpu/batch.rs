//! Runs a program over many lanes on all threads.
//!
//! The lanes are cut into shards by their number alone. Each shard has its own sums, and those are added in order, so
//! the result has the same bits at any thread count.

use std::sync::Mutex;

use rayon::prelude::*;

use super::{InstructionSet, Kernel, Sums, TILE_LANES, Tile, Weights};
use crate::{Program, Real};

/// More shards would keep more threads busy, but each has sums of its own to be added.
const MOST_SHARDS: usize = 16;

pub struct Batch<T> {
    weights: Weights<T>,
    /// A tile for each thread, made when that thread first needs it.
    tiles: Vec<Mutex<Option<Tile<T>>>>,
    shard_sums: Vec<Sums<T>>,
    input_size: usize,
    output_size: usize,
}

impl<T: Real> Batch<T> {
    /// Compiles for runs of about `lanes` lanes. Any other number works too.
    pub fn new(program: &Program, lanes: usize) -> Self {
        Self::with_instruction_set(program, lanes, InstructionSet::best())
    }

    pub fn with_instruction_set(program: &Program, lanes: usize, set: InstructionSet) -> Self {
        // A power of two divides evenly among the usual numbers of threads.
        let shards = lanes.div_ceil(TILE_LANES).next_power_of_two().min(MOST_SHARDS);
        let per_shard = lanes.div_ceil(shards).max(1);
        let kernel = Kernel::with_instruction_set(program, per_shard.div_ceil(per_shard.div_ceil(TILE_LANES)), set);
        Batch {
            shard_sums: (0..shards).map(|_| kernel.sums()).collect(),
            weights: Weights::new(kernel),
            tiles: (0..rayon::current_num_threads()).map(|_| Mutex::default()).collect(),
            input_size: program.lane_input_size(),
            output_size: program.lane_output_size(),
        }
    }

    /// Takes the shared inputs for the runs that follow.
    pub fn share(&mut self, shared: &[T]) {
        self.weights.update(shared);
    }

    /// Reads a row of `inputs` and writes a row of `outputs` for each lane, and writes the summed outputs to `sums`.
    pub fn run(&mut self, inputs: &[T], outputs: &mut [T], sums: &mut [T]) {
        let (input_size, output_size) = (self.input_size, self.output_size);
        let lanes = inputs.len() / input_size;
        assert!(inputs.len() == lanes * input_size && outputs.len() == lanes * output_size);
        let per_shard = lanes.div_ceil(self.shard_sums.len()).max(1);
        let mut outputs = outputs.chunks_mut((per_shard * output_size).max(1));
        let shards = inputs.chunks(per_shard * input_size).zip(&mut self.shard_sums);
        let shards: Vec<_> = shards.map(|(inputs, sums)| (inputs, outputs.next().unwrap_or_default(), sums)).collect();
        let (weights, tiles) = (&self.weights, &self.tiles);
        shards.into_par_iter().for_each(|(inputs, mut outputs, sums)| {
            let slot = &tiles[rayon::current_thread_index().unwrap_or(0) % tiles.len()];
            let mut slot = slot.lock().expect("no kernel has panicked");
            let tile = slot.get_or_insert_with(|| weights.kernel.tile());
            for rows in inputs.chunks(tile.lanes() * input_size) {
                let lanes = rows.len() / input_size;
                rows.chunks(input_size).enumerate().for_each(|(lane, row)| tile.set(lane, row));
                tile.run(weights, lanes, sums);
                for lane in 0..lanes {
                    tile.get(lane, outputs.split_off_mut(..output_size).expect("the size was checked"));
                }
            }
        });
        self.weights.kernel.drain(&mut self.shard_sums, sums);
    }
}
