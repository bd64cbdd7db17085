//! Numbers in a card's memory.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;

use super::{Address, Card, Fault, Result};

pub struct Array<T> {
    card: Card,
    address: Address,
    len: usize,
    numbers: PhantomData<T>,
}

impl Card {
    /// An array that a kernel is to fill.
    pub fn array<T: Pod>(&self, len: usize) -> Result<Array<T>> {
        let (bytes, all) = (len.saturating_mul(size_of::<T>()), self.capacity().memory_bytes);
        if bytes > all {
            return Err(Fault::TooLarge(format!("it needs {} MB of {} MB", bytes >> 20, all >> 20)));
        }
        Ok(Array { card: self.clone(), address: self.driver.allocate(bytes.max(1))?, len, numbers: PhantomData })
    }

    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Array<T>> {
        let mut array = self.array(len)?;
        array.clear()?;
        Ok(array)
    }

    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Array<T>> {
        let mut array = self.array(values.len())?;
        array.write(values)?;
        Ok(array)
    }

    /// A copy of numbers that are on this card already, such as another library's.
    pub fn copy<T: Pod>(&self, from: Address, len: usize) -> Result<Array<T>> {
        let array = self.array(len)?;
        self.driver.copy(array.address, from, len * size_of::<T>())?;
        Ok(array)
    }
}

impl<T: Pod> Array<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn address_of(&self, index: usize) -> Address {
        self.address + (index * size_of::<T>()) as u64
    }

    pub fn clear(&mut self) -> Result<()> {
        self.card.driver.clear(self.address, self.len * size_of::<T>())
    }

    pub fn write(&mut self, values: &[T]) -> Result<()> {
        assert_eq!(values.len(), self.len);
        self.card.driver.upload(self.address, bytemuck::cast_slice(values))
    }

    /// Copies the first numbers to another library's memory on this card.
    pub fn copy_to(&self, to: Address, count: usize) -> Result<()> {
        assert!(count <= self.len);
        self.card.driver.copy(to, self.address, count * size_of::<T>())
    }

    pub fn read(&self) -> Result<Vec<T>> {
        self.read_part(0..self.len)
    }

    pub fn read_part(&self, part: Range<usize>) -> Result<Vec<T>> {
        assert!(part.end <= self.len);
        let mut values = vec![T::zeroed(); part.len()];
        self.card.driver.download(bytemuck::cast_slice_mut(&mut values), self.address_of(part.start))?;
        Ok(values)
    }
}

impl<T> Drop for Array<T> {
    fn drop(&mut self) {
        self.card.driver.free(self.address);
    }
}
