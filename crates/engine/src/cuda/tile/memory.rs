//! Gives buffers their places. Small and short-lived ones are near, in shared memory, and the rest far, in main memory.

use super::statements::Statements;
use crate::Program;

/// Far buffers then begin on a sector of the cache.
const ALIGNMENT: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Address {
    Near(usize),
    Far(usize),
}

/// A block's memory, in numbers. Each part begins with what all programs have in the same place.
pub struct Room {
    /// The lanes' inputs and their outputs, each with the step between lanes.
    pub mailbox: [(Address, usize); 2],
    /// The far place and the size of each summed output.
    pub sums: Vec<(usize, usize)>,
    pub near: usize,
    pub far: usize,
    reserved: [usize; 2],
    most_near: usize,
}

#[derive(Clone, Copy)]
struct Life {
    buffer: usize,
    size: usize,
    first: usize,
    last: usize,
}

/// Each life's place, by first fit from `floor` on, and the end of the last.
fn fit(lives: &[Life], floor: usize) -> (Vec<(usize, usize)>, usize) {
    let mut lives = lives.to_vec();
    lives.sort_by_key(|life| (life.first, std::cmp::Reverse(life.last)));
    let (mut taken, mut places, mut end) = (Vec::<(usize, Life)>::new(), Vec::new(), floor);
    for life in lives {
        taken.retain(|(_, other)| other.last >= life.first);
        let (mut place, mut index) = (floor, 0);
        while let Some(&(start, other)) = taken.get(index).filter(|(start, _)| *start < place + life.size) {
            (place, index) = (start + other.size, index + 1);
        }
        taken.insert(index, (place, life));
        places.push((life.buffer, place));
        end = end.max(place + life.size);
    }
    (places, end)
}

impl Room {
    pub fn new(programs: &[Program], lanes: usize, most_near: usize) -> Self {
        let mut ends = [0; 2];
        let mut take = |part: usize, size: usize| {
            let first = ends[part];
            ends[part] += size.next_multiple_of(ALIGNMENT);
            first
        };
        let shapes = programs[0].function.output_shapes().split_off(programs[0].lane_outputs);
        let sums = shapes.iter().map(|shape| (take(1, shape.size()), shape.size())).collect();
        let steps = [Program::lane_input_size, Program::lane_output_size]
            .map(|size| programs.iter().map(size).max().unwrap_or(0) | 1);
        let is_near = 2 * lanes * (steps[0] + steps[1]) <= most_near;
        let mailbox = steps.map(|step| match is_near {
            true => (Address::Near(take(0, lanes * step)), step),
            false => (Address::Far(take(1, lanes * step)), step),
        });
        Room { mailbox, sums, near: ends[0], far: ends[1], reserved: ends, most_near }
    }

    /// Each buffer's address. One that is read only in the phase that writes it stays in registers, and has none.
    pub fn place(&mut self, statements: &Statements, phases: &[usize]) -> Vec<Option<Address>> {
        let life = |(buffer, own): (usize, &super::statements::Buffer)| Life {
            buffer,
            size: own.size.next_multiple_of(ALIGNMENT),
            first: usize::MAX,
            last: 0,
        };
        let mut lives: Vec<Life> = statements.buffers.iter().enumerate().map(life).collect();
        for (statement, &phase) in statements.all.iter().zip(phases) {
            for buffer in statement.operands.iter().chain([&statement.target]).filter_map(|view| view.buffer()) {
                (lives[buffer].first, lives[buffer].last) =
                    (lives[buffer].first.min(phase), lives[buffer].last.max(phase));
            }
        }
        let mut addresses: Vec<_> = statements.buffers.iter().map(|buffer| buffer.address).collect();
        lives.retain(|life| addresses[life.buffer].is_none() && life.first < life.last);
        lives.sort_by_key(|life| (life.size > self.most_near / 2, life.size * (life.last - life.first)));
        let counts: Vec<usize> = (1..=lives.len()).collect();
        let (near, far) =
            lives.split_at(counts.partition_point(|&count| fit(&lives[..count], self.reserved[0]).1 <= self.most_near));
        let [(near, near_end), (far, far_end)] = [fit(near, self.reserved[0]), fit(far, self.reserved[1])];
        near.into_iter().for_each(|(buffer, place)| addresses[buffer] = Some(Address::Near(place)));
        far.into_iter().for_each(|(buffer, place)| addresses[buffer] = Some(Address::Far(place)));
        (self.near, self.far) = (self.near.max(near_end), self.far.max(far_end));
        addresses
    }

    pub fn sum_places(&self) -> Vec<u32> {
        self.sums.iter().flat_map(|&(first, size)| first as u32..(first + size) as u32).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_that_live_at_once_do_not_overlap_and_dead_ones_are_reused() {
        let life = |buffer: usize| Life {
            buffer,
            size: 8 + buffer * 7 % 40,
            first: buffer / 3,
            last: buffer / 3 + buffer % 5,
        };
        let lives: Vec<Life> = (0..200).map(life).collect();
        let (places, end) = fit(&lives, 16);
        for (&(a, a_at), &(b, b_at)) in places.iter().flat_map(|a| places.iter().map(move |b| (a, b))) {
            let meet = a != b && lives[a].first <= lives[b].last && lives[b].first <= lives[a].last;
            assert!(a_at >= 16 && (!meet || a_at + lives[a].size <= b_at || b_at + lives[b].size <= a_at));
        }
        assert!(end < lives.iter().map(|life| life.size).sum::<usize>() / 8);
    }
}
