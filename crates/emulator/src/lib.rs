//! A card for tests. The C++ compiler builds its kernels, and their threads take turns on the processor.
//!
//! Fresh memory is full of NaN, and the threads change their order at each barrier, so that reading what was never
//! written, or a missing barrier, gives a wrong result.

#![allow(unsafe_code, reason = "it binds the compiled kernels")]

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use libloading::Library;
use saltus_engine::cuda::{Address, Capacity, Card, Driver, Fault, Grid, Module, Result};

/// A small one, so that lanes must wait their turn and buffers outgrow shared memory.
pub fn card() -> Card {
    card_with(1 << 30)
}

pub fn card_with(memory_bytes: usize) -> Card {
    let (name, near_bytes) = ("the emulator".to_owned(), 1 << 13);
    let capacity = Capacity { name, processors: 2, warps: 4, near_bytes, cache_bytes: 3 * near_bytes, memory_bytes };
    Card::new(Emulator { capacity, blocks: Mutex::default() })
}

#[derive(Clone)]
#[repr(align(64))]
struct Line(#[allow(dead_code, reason = "kernels read it")] [u8; 64]);

struct Emulator {
    capacity: Capacity,
    /// By address, each with its length in bytes.
    blocks: Mutex<BTreeMap<Address, (Vec<Line>, usize)>>,
}

impl Emulator {
    /// A pointer to bytes that lie within one block.
    fn checked(&self, address: Address, bytes: usize) -> *mut u8 {
        let blocks = self.blocks.lock().unwrap();
        let (&first, &(_, length)) = blocks.range(..=address).next_back().expect("the address is the card's");
        assert!((address - first) as usize + bytes <= length, "a copy runs past its array");
        address as *mut u8
    }
}

impl Driver for Emulator {
    fn capacity(&self) -> &Capacity {
        &self.capacity
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        let mut blocks = self.blocks.lock().unwrap();
        if bytes + blocks.values().map(|block| block.1).sum::<usize>() > self.capacity.memory_bytes {
            return Err(Fault::TooLarge("the emulator has none left".to_owned()));
        }
        let mut lines = vec![Line([0xff; 64]); bytes / 64 + 2];
        let address = lines.as_mut_ptr() as Address;
        blocks.insert(address, (lines, bytes));
        Ok(address)
    }

    fn free(&self, address: Address) {
        let (lines, bytes) = self.blocks.lock().unwrap().remove(&address).expect("it was allocated");
        let mut beyond = lines[bytes / 64..].iter().flat_map(|line| line.0).skip(bytes % 64);
        assert!(beyond.all(|byte| byte == 0xff), "a kernel wrote past its array");
    }

    fn clear(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: the bytes are checked.
        unsafe { self.checked(address, bytes).write_bytes(0, bytes) };
        Ok(())
    }

    fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        // SAFETY: the bytes are checked.
        unsafe { self.checked(to, from.len()).copy_from(from.as_ptr(), from.len()) };
        Ok(())
    }

    fn download(&self, to: &mut [u8], from: Address) -> Result<()> {
        // SAFETY: the bytes are checked.
        unsafe { self.checked(from, to.len()).copy_to(to.as_mut_ptr(), to.len()) };
        Ok(())
    }

    fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: either may be a test's own array, which stands in for a tensor on the card and is large enough.
        unsafe { (from as *const u8).copy_to(to as *mut u8, bytes) };
        Ok(())
    }

    fn load(&self, source: &str) -> Result<Arc<dyn Module>> {
        let folder = tempfile::tempdir().unwrap();
        let (text, library) = (folder.path().join("kernels.cpp"), folder.path().join("kernels.so"));
        let (first, rest) = source.split_once('\n').expect("the first line says what `real` is");
        std::fs::write(&text, [first, include_str!("threads.h"), rest].join("\n")).unwrap();
        let mut compiler = Command::new("c++");
        let built = compiler
            .args(["-w", "-std=c++11", "-shared", "-fPIC", "-fno-exceptions", "-o"])
            .args([&library, &text])
            .output();
        let built = built.expect("there is a C++ compiler");
        assert!(built.status.success(), "{:.3000}", String::from_utf8_lossy(&built.stderr));
        // SAFETY: the library has no initialisers.
        Ok(Arc::new(Built(Mutex::new(unsafe { Library::new(library) }.unwrap()))))
    }

    fn is_idle(&self) -> Result<bool> {
        Ok(true)
    }

    fn raise(&self, flag: Address) -> Result<()> {
        self.upload(flag, &[1])
    }
}

/// It has static state, and so runs one launch at a time.
struct Built(Mutex<Library>);

impl Module for Built {
    fn launch(&self, kernel: &str, grid: Grid, words: &[u64]) -> Result<()> {
        type Launch = unsafe extern "C" fn(*const u64, usize, usize, usize, usize) -> bool;
        let library = self.0.lock().unwrap();
        // SAFETY: `KERNEL` gives it this signature. It reads the words only if they are as many as it takes.
        let is_sound = unsafe {
            library.get::<Launch>(kernel).unwrap()(
                words.as_ptr(),
                words.len(),
                grid.blocks,
                grid.threads,
                grid.near_bytes,
            )
        };
        assert!(is_sound, "`{kernel}` has other arguments, writes past its shared memory, or waits for ever");
        Ok(())
    }
}
