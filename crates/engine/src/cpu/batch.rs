//! Runs a program over many lanes on all threads.
//!
//! The lanes are cut into shards by their number alone. Each shard has its own sums, and those are added in order, so
//! the result has the same bits at any thread count.

use std::sync::Mutex;

use rayon::prelude::*;

use super::aligned::Aligned;
use super::instruction::Space;
use super::lower::Plan;
use super::{InstructionSet, Kernel, Tile, Weights};
use crate::{Program, Real};

pub struct Batch<T> {
    weights: Weights<T>,
    /// A tile for each thread, made when that thread first needs it.
    tiles: Vec<Mutex<Option<Tile<T>>>>,
    shard_sums: Vec<Aligned<T>>,
    input_size: usize,
    output_size: usize,
}

fn env(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |x| x.parse().unwrap())
}

impl<T: Real> Batch<T> {
    /// Compiles for runs of about `lanes` lanes. Any other number works too.
    pub fn new(program: &Program, lanes: usize) -> Self {
        Self::with_instruction_set(program, lanes, InstructionSet::best())
    }

    pub fn with_instruction_set(program: &Program, lanes: usize, set: InstructionSet) -> Self {
        let plan = Plan::new(program);
        let _ = plan.work();
        let shards = lanes.div_ceil(env("SHARD", 50)).clamp(1, 16);
        let per_shard = lanes.div_ceil(shards).max(1);
        let tile = per_shard.div_ceil(per_shard.div_ceil(env("TILE", 50)));
        let kernel = Kernel::from_plan(&plan, tile, set);
        Batch {
            shard_sums: (0..shards).map(|_| Aligned::zeros(kernel.code().sizes[Space::Sums as usize])).collect(),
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
        let (used, weights, tiles) = (shards.len(), &self.weights, &self.tiles);
        shards.into_par_iter().for_each(|(inputs, mut outputs, sums)| {
            let slot = &tiles[rayon::current_thread_index().unwrap_or(0) % tiles.len()];
            let mut slot = slot.lock().expect("no kernel has panicked");
            let tile = slot.get_or_insert_with(|| weights.kernel.tile());
            for (index, rows) in inputs.chunks(tile.lanes() * input_size).enumerate() {
                let lanes = rows.len() / input_size;
                rows.chunks(input_size).enumerate().for_each(|(lane, row)| tile.set_all(lane, row));
                tile.run_summing(weights, lanes, sums, index == 0);
                for lane in 0..lanes {
                    tile.get_all(lane, outputs.split_off_mut(..output_size).expect("the size was checked"));
                }
            }
        });
        self.add_shards(used, sums);
    }

    fn add_shards(&self, used: usize, mut sums: &mut [T]) {
        for total in &self.weights.kernel.code().totals {
            let target = sums.split_off_mut(..total.shape.size()).expect("there is room for every sum");
            for (row, target) in target.chunks_mut(total.shape.cols).enumerate() {
                target.fill(T::default());
                for part in &total.parts {
                    for shard in &self.shard_sums[..used] {
                        let source = &shard[part.place.offset + row * part.row..];
                        if part.col == 1 {
                            target.iter_mut().zip(source).for_each(|(sum, &x)| *sum += x);
                        } else {
                            target.iter_mut().zip(source.iter().step_by(part.col)).for_each(|(sum, &x)| *sum += x);
                        }
                    }
                }
            }
        }
    }
}
