//! Runs generated source on an NVIDIA card, a thread to a lane. Its libraries are loaded only when one is asked for.

mod nvrtc;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use cudarc::driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

pub use nvrtc::Compiler;

/// Lanes go their own ways, so small blocks waste least.
const BLOCK: u32 = 32;

/// What can run a source's kernel `lanes(int count, const double *input, double *output)`, with a thread for each lane.
pub trait Launcher: Send + Sync + std::fmt::Debug {
    /// Gives the output, which starts as zeros. The kernel must stay within the two buffers.
    fn launch(&self, source: &str, lanes: usize, input: &[f64], output_size: usize) -> Result<Vec<f64>, String>;
}

pub struct Card {
    context: Arc<CudaContext>,
    compiler: Compiler,
    capability: i32,
}

impl std::fmt::Debug for Card {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Card of capability {}", self.capability)
    }
}

fn fault(error: DriverError) -> String {
    format!("the CUDA driver reports {:?}", error.0)
}

impl Card {
    pub fn open() -> Result<Self, String> {
        // SAFETY: this only tries to load the driver's library. Without it, any other call would panic.
        if !unsafe { cudarc::driver::sys::is_culib_present() } {
            return Err("no CUDA driver was found (libcuda); install NVIDIA's, or pass --device cpu".to_owned());
        }
        let context = CudaContext::new(0)
            .map_err(|error| format!("no CUDA card can be used: {}; pass --device cpu", fault(error)))?;
        let (major, minor) = context.compute_capability().map_err(fault)?;
        Ok(Card { context, compiler: Compiler::find()?, capability: 10 * major + minor })
    }

    /// From the user's cache if it is there. A cache that cannot be written only costs time.
    fn compiled(&self, source: &str) -> Result<Vec<u8>, String> {
        let mut hasher = DefaultHasher::new();
        (source, self.capability, self.compiler.version).hash(&mut hasher);
        let cache = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let (folder, name) = (cache.map(|cache| cache.join("saltus")), format!("{:016x}.cubin", hasher.finish()));
        if let Some(code) = folder.as_ref().and_then(|folder| std::fs::read(folder.join(&name)).ok()) {
            return Ok(code);
        }
        let code = self.compiler.compile(source, self.capability)?;
        let keep = |folder: PathBuf| {
            let mut file =
                std::fs::create_dir_all(&folder).and_then(|()| tempfile::NamedTempFile::new_in(&folder)).ok()?;
            file.write_all(&code).ok()?;
            file.persist(folder.join(name)).ok()
        };
        folder.and_then(keep);
        Ok(code)
    }
}

impl Launcher for Card {
    fn launch(&self, source: &str, lanes: usize, input: &[f64], output_size: usize) -> Result<Vec<f64>, String> {
        let module = self.context.load_module(Ptx::from_binary(self.compiled(source)?)).map_err(fault)?;
        let (kernel, stream, count) =
            (module.load_function("lanes").map_err(fault)?, self.context.default_stream(), lanes as i32);
        let too_large = |error| {
            format!(
                "the work does not fit the card's memory ({}); take fewer rows in a run, or pass --device cpu",
                fault(error)
            )
        };
        let (input, mut output) =
            (stream.clone_htod(input).map_err(too_large)?, stream.alloc_zeros::<f64>(output_size).map_err(too_large)?);
        let shape = LaunchConfig {
            grid_dim: ((lanes as u32).div_ceil(BLOCK), 1, 1),
            block_dim: (BLOCK, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the kernel takes these three arguments and stays within the buffers, as this trait requires.
        unsafe { stream.launch_builder(&kernel).arg(&count).arg(&input).arg(&mut output).launch(shape) }
            .map_err(too_large)?;
        stream.clone_dtoh(&output).map_err(fault)
    }
}
