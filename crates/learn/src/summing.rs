//! A program's sums over a batch of samples, on the CPU or on a card.

use saltus_engine::cuda::{Array, Card, CardBatch, Result};
use saltus_engine::{Batch, Program, Real};

pub enum Summing<T> {
    Cpu(Box<Batch<T>>),
    /// With room for the weights.
    Card(Box<CardBatch<T>>, Array<T>),
}

impl<T: Real> Summing<T> {
    pub fn new(card: Option<&Card>, program: &Program, samples: usize) -> Result<Self> {
        Ok(match card {
            None => Summing::Cpu(Box::new(Batch::new(program, samples))),
            Some(card) => {
                Summing::Card(Box::new(CardBatch::new(card, program, samples)?), card.array(program.shared_size())?)
            }
        })
    }

    pub fn run(&mut self, weights: &[T], samples: &[T], sums: &mut [T]) -> Result<()> {
        match self {
            Summing::Cpu(batch) => {
                batch.share(weights);
                batch.run(samples, &mut [], sums);
            }
            Summing::Card(batch, own) => {
                own.write(weights)?;
                batch.share(own)?;
                batch.run(samples)?;
                sums.copy_from_slice(&batch.sums.read()?);
            }
        }
        Ok(())
    }
}
