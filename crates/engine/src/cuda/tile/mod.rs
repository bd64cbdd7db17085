//! Programs as source text for a block of threads that takes a tile of lanes through them together.
//!
//! [`statements`] turns nodes into work on buffers, [`schedule`] puts that into phases between barriers, [`memory`]
//! gives the buffers their places, and [`text`] writes it all out.

mod memory;
mod schedule;
mod shared;
mod statements;
mod text;

use saltus_graph::Op;

pub use shared::SharedLayout;

use super::Capacity;
use crate::dataflow::Dataflow;
use crate::{Program, Real};
use memory::Room;
use statements::Statements;
use text::Text;

pub const WARP: usize = 32;
/// The tensor cores' product has this many rows of output and of depth, and twice as many columns.
const FRAGMENT: usize = 8;

/// The shape of a block.
#[derive(Clone, Copy)]
pub struct Team {
    /// At most a warp, as one warp keeps their books.
    pub lanes: usize,
    /// Warps that compute.
    pub warps: usize,
    /// Blocks that share a multiprocessor.
    pub neighbours: usize,
}

impl Team {
    /// For about `lanes` lanes in all.
    fn new(flows: &[Dataflow], lanes: usize, capacity: &Capacity) -> Self {
        /// With more numbers in a node than this, a tile has work for all its threads and outgrows shared memory.
        const AMPLE: usize = 4096;
        let formed: Vec<_> = (flows.iter())
            .flat_map(|flow| flow.function.nodes().iter().zip(&flow.varies).zip(flow.needed()))
            .filter_map(|((node, &varies), is_needed)| (varies && is_needed).then_some(node))
            .collect();
        let largest = formed.iter().map(|node| node.shape.size()).max().unwrap_or(1);
        let widest = formed.iter().filter(|node| node.op == Op::Product).map(|node| node.shape.cols).max();
        let columns = widest.unwrap_or(1).div_ceil(2 * FRAGMENT);
        let most = 1 << (AMPLE / largest).clamp(1, WARP).ilog2();
        let own = lanes.div_ceil(capacity.processors).next_power_of_two().min(most);
        let neighbours = if lanes.div_ceil(own) > capacity.processors { 2 } else { 1 };
        let most = capacity.warps / neighbours;
        // As few warps as take the widest layer in the same number of turns.
        let for_layers = columns.div_ceil(columns.div_ceil(most));
        let warps = if columns > most / 2 { for_layers } else { (own * largest).div_ceil(WARP).clamp(most / 4, most) };
        Team { lanes: own, warps: warps.max(1), neighbours }
    }

    pub fn workers(self) -> usize {
        self.warps * WARP
    }
}

/// Programs with the same shared inputs. They have the same sums too.
pub struct Tiled {
    /// Defines `run_program`, which takes a program's number.
    pub text: String,
    pub team: Team,
    /// The numbers that a block has in shared memory, and in the card's main memory.
    pub near: usize,
    pub far: usize,
    /// Where each of a block's sums is among the latter.
    pub sums: Vec<u32>,
    pub shared: SharedLayout,
}

impl Tiled {
    pub fn new<T: Real>(programs: &[Program], lanes: usize, capacity: &Capacity) -> Self {
        let flows: Vec<Dataflow> = programs.iter().map(Dataflow::new).collect();
        let team = Team::new(&flows, lanes, capacity);
        let mut shared = SharedLayout::new::<T>(programs[0].shared_size());
        let mut room = Room::new(programs, team.lanes, capacity.near_bytes / size_of::<T>());
        let lowered: Vec<_> = (flows.iter())
            .map(|flow| {
                let statements = Statements::new(flow, team, &room, &mut shared);
                let phases = schedule::phases(&statements);
                let addresses = room.place(&statements, &phases);
                (statements, phases, addresses)
            })
            .collect();
        let cached = capacity.cache_bytes.saturating_sub(team.neighbours * room.near * size_of::<T>());
        let mut text = Text::<T>::new(team, shared.cached_below(cached / size_of::<T>()));
        for (statements, phases, addresses) in &lowered {
            text.program(statements, phases, addresses);
        }
        Tiled { text: text.finish(&room), team, near: room.near, far: room.far, sums: room.sum_places(), shared }
    }
}
