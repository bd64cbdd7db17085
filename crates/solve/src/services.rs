//! Runs the programs that lanes ask for, a tile at a time, and compiles each when it is first needed.

use std::collections::BTreeMap;
use std::sync::Mutex;

use saltus_engine::{Kernel, Real, Sums, TILE_LANES, Tile, Weights};

use crate::hybrid::Regime;
use crate::programs::{Problem, Role};

/// Up to this many lanes run in a narrower tile, so that a lone trajectory does not pay for a full one.
const FEW_LANES: usize = 8;

/// A program, by the number of its regime in [`Regimes`].
pub type Need = (usize, Role);

/// The kernels of all threads, each with the size of a lane's outputs.
pub type Kernels<T> = Mutex<BTreeMap<(Regime, Role, usize), (Kernel<T>, usize)>>;

/// The regimes that a thread has met. The first is the free, explicit one.
pub struct Regimes(Vec<Regime>);

impl Regimes {
    pub fn all(&self) -> &[Regime] {
        &self.0
    }

    pub fn get(&self, number: usize) -> &Regime {
        &self.0[number]
    }

    /// The number of a regime after a change.
    pub fn changed(&mut self, number: usize, change: impl FnOnce(&mut Regime)) -> usize {
        let mut regime = self.0[number].clone();
        change(&mut regime);
        regime.held.sort_unstable();
        self.0.iter().position(|known| *known == regime).unwrap_or_else(|| {
            self.0.push(regime);
            self.0.len() - 1
        })
    }
}

/// Something that is advanced by one program after another.
pub trait Client {
    fn need(&self) -> Option<Need>;

    fn write_inputs(&self, inputs: &mut Vec<f64>);

    fn take_outputs(&mut self, outputs: &[f64], regimes: &mut Regimes);
}

struct Slot<T> {
    need: Need,
    kernel: Kernel<T>,
    weights: Weights<T>,
    tile: Tile<T>,
    sums: Sums<T>,
    outputs: Vec<f64>,
}

/// One thread's tiles.
pub struct Services<T> {
    pub regimes: Regimes,
    slots: Vec<Slot<T>>,
}

pub struct Shared<'s, T> {
    pub problem: &'s Problem,
    pub kernels: &'s Kernels<T>,
    pub weights: &'s [T],
}

impl<T: Real> Services<T> {
    pub fn new() -> Self {
        Services { regimes: Regimes(vec![Regime::default()]), slots: Vec::new() }
    }

    pub fn set_weights(&mut self, weights: &[T]) {
        self.slots.iter_mut().for_each(|slot| slot.weights.update(weights));
    }

    /// Serves the clients until none has a need. `between` is called now and then.
    pub fn serve<C: Client>(&mut self, shared: &Shared<'_, T>, clients: &mut [C], mut between: impl FnMut(&mut C)) {
        let mut waiting: Vec<(Need, usize)> =
            clients.iter().zip(0..).filter_map(|(client, k)| Some((client.need()?, k))).collect();
        let mut inputs = Vec::new();
        while !waiting.is_empty() {
            if !waiting.is_sorted_by_key(|&((regime, role), _)| (role, regime)) {
                waiting.sort_by_key(|&((regime, role), _)| (role, regime));
            }
            // Steps wait until nothing else does, so that they fill their tiles.
            let others = waiting.partition_point(|((_, role), _)| !matches!(role, Role::Attempt { .. }));
            let served = if others > 0 { others } else { waiting.len() };
            for alike in waiting[..served].chunk_by(|a, b| a.0 == b.0) {
                for chunk in alike.chunks(alike.len().div_ceil(alike.len().div_ceil(TILE_LANES))) {
                    let slot =
                        self.slot(shared, chunk[0].0, if chunk.len() <= FEW_LANES { FEW_LANES } else { TILE_LANES });
                    let slot = &mut self.slots[slot];
                    for (lane, &(_, client)) in chunk.iter().enumerate() {
                        inputs.clear();
                        clients[client].write_inputs(&mut inputs);
                        slot.tile.set(lane, &inputs);
                    }
                    slot.tile.run(&slot.weights, chunk.len(), &mut slot.sums);
                    for (lane, &(_, client)) in chunk.iter().enumerate() {
                        slot.tile.get(lane, &mut slot.outputs);
                        clients[client].take_outputs(&slot.outputs, &mut self.regimes);
                        between(&mut clients[client]);
                    }
                }
            }
            waiting.retain_mut(|(need, client)| clients[*client].need().map(|next| *need = next).is_some());
        }
    }

    fn slot(&mut self, shared: &Shared<'_, T>, need: Need, lanes: usize) -> usize {
        self.slots.iter().position(|slot| slot.need == need && slot.kernel.lanes() == lanes).unwrap_or_else(|| {
            let regime = self.regimes.get(need.0);
            let compile = || {
                let program = shared.problem.program(regime, need.1);
                (Kernel::new(&program, lanes), program.lane_output_size())
            };
            let mut kernels = shared.kernels.lock().expect("no compilation has panicked");
            let (kernel, outputs) = kernels.entry((regime.clone(), need.1, lanes)).or_insert_with(compile).clone();
            // Packing may lend this thread to other work, which may want the lock.
            drop(kernels);
            let (weights, tile, sums) =
                (kernel.weights(&shared.weights[shared.problem.own_parameters()..]), kernel.tile(), kernel.sums());
            self.slots.push(Slot { need, kernel, weights, tile, sums, outputs: vec![0.0; outputs] });
            self.slots.len() - 1
        })
    }

    /// Takes the weights' gradient that reverse links have summed. The order of adding does not depend on which
    /// programs this thread happened to meet first.
    pub fn drain_gradient(&mut self, size: usize) -> Vec<f64> {
        let mut slots: Vec<_> = self.slots.iter_mut().filter(|slot| matches!(slot.need.1, Role::Reverse(_))).collect();
        slots.sort_by_key(|slot| (self.regimes.get(slot.need.0), slot.need.1, slot.kernel.lanes()));
        let (mut gradient, mut part) = (vec![0.0; size], vec![T::default(); size]);
        for slot in slots {
            slot.kernel.drain(std::slice::from_mut(&mut slot.sums), &mut part);
            gradient.iter_mut().zip(&part).for_each(|(sum, part)| *sum += part.wide());
        }
        gradient
    }
}
