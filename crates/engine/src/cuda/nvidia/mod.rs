//! NVIDIA's driver. All work goes to the default stream of the card's primary context, which PyTorch uses too.

mod cache;
mod libraries;
mod nvrtc;

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};
use cudarc::driver::{CudaContext, DriverError, result};

pub use libraries::search_packages_in;
pub use nvrtc::Compiler;

use super::{Address, Capacity, Driver, Fault, Grid, Module, Result};
use cache::Cache;

/// Volta's threads were the first that can wait for each other within a warp.
const OLDEST_CAPABILITY: i32 = 70;
/// Freed memory is kept for the next array up to this share of the card's, since taking it anew is slow.
const KEPT_SHARE: usize = 16;

pub struct Nvidia {
    context: Arc<CudaContext>,
    capacity: Capacity,
    compiler: Compiler,
    has_pool: bool,
}

impl From<DriverError> for Fault {
    fn from(error: DriverError) -> Self {
        let words = error.error_string().map_or("an unknown error".into(), |words| words.to_string_lossy());
        match error.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Fault::TooLarge("the driver has none left".to_owned()),
            code => Fault::Other(format!("the CUDA driver reports: {words} ({code:?}); --device cpu does without it")),
        }
    }
}

impl Nvidia {
    /// With a `capability` below the card's own, it runs the code that such a card would.
    pub fn open(ordinal: usize, capability: Option<i32>) -> Result<Self> {
        // SAFETY: this only tries to load the driver's library. Without it, any other call would panic.
        if !unsafe { sys::is_culib_present() } {
            return Err("no CUDA driver was found (libcuda); install NVIDIA's, or pass --device cpu".to_owned().into());
        }
        let context =
            CudaContext::new(ordinal).map_err(|error| format!("no CUDA card can be used: {}", Fault::from(error)))?;
        let ((major, minor), name) = (context.compute_capability()?, context.name()?);
        let own = 10 * major + minor;
        if own < OLDEST_CAPABILITY {
            return Err(
                format!("{name} has compute capability {major}.{minor}, and 7.0 is needed; pass --device cpu").into()
            );
        }
        let has = |attribute| context.attribute(attribute).map(|value| value as usize);
        let (mut version, has_pool) = (0, has(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0);
        // SAFETY: the device is the context's, and the pointers are to live integers of the types in cuda.h.
        let memory_bytes = unsafe {
            sys::cuDriverGetVersion(&mut version).result()?;
            let bytes = result::device::total_mem(context.cu_device())?;
            if has_pool {
                let (pool, mut kept) =
                    (result::device::get_default_mem_pool(context.cu_device())?, (bytes / KEPT_SHARE) as u64);
                let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
                result::mem_pool::set_attribute(pool, threshold, (&raw mut kept).cast())?;
            }
            bytes
        };
        let cache_bytes = has(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?;
        let capacity = Capacity {
            name,
            processors: has(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            warps: has(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)? / (128 * 32),
            // Two blocks then fit, and leave some of the cache.
            near_bytes: 2 * cache_bytes / 5,
            cache_bytes,
            memory_bytes,
        };
        let compiler = Compiler::find(own, capability.unwrap_or(own), [version / 1000, version % 1000 / 10])?;
        Ok(Nvidia { context, capacity, compiler, has_pool })
    }

    fn call<R>(&self, call: impl FnOnce() -> std::result::Result<R, DriverError>) -> Result<R> {
        within(&self.context, call)
    }
}

/// Makes calls of the driver in a card's context, and leaves the thread's own as it was, for another library's sake.
fn within<R>(context: &CudaContext, call: impl FnOnce() -> std::result::Result<R, DriverError>) -> Result<R> {
    // SAFETY: the context is alive, and what is pushed is popped.
    unsafe {
        sys::cuCtxPushCurrent_v2(context.cu_ctx()).result()?;
        let result = call();
        sys::cuCtxPopCurrent_v2(&mut null_mut()).result()?;
        Ok(result?)
    }
}

// The driver refuses or faults on a card's address that is wrong, so only the host's pointers are a matter of safety.
impl Driver for Nvidia {
    fn capacity(&self) -> &Capacity {
        &self.capacity
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        // SAFETY: the memory is never read by the host as anything but bytes.
        self.call(|| unsafe {
            if self.has_pool { result::malloc_async(null_mut(), bytes) } else { result::malloc_sync(bytes) }
        })
    }

    fn free(&self, address: Address) {
        // SAFETY: it takes no pointer of the host's. After a fault there is nothing left to free.
        _ = self.call(|| unsafe {
            if self.has_pool { result::free_async(address, null_mut()) } else { result::free_sync(address) }
        });
    }

    fn clear(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: it takes no pointer of the host's.
        self.call(|| unsafe { result::memset_d8_async(address, 0, bytes, null_mut()) })
    }

    fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        // SAFETY: memory that is not pinned has been read when the call returns.
        self.call(|| unsafe { result::memcpy_htod_async(to, from, null_mut()) })
    }

    fn download(&self, to: &mut [u8], from: Address) -> Result<()> {
        // SAFETY: it writes the slice's length, and has done so when it returns.
        self.call(|| unsafe { result::memcpy_dtoh_sync(to, from) })
    }

    fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: it takes no pointer of the host's.
        self.call(|| unsafe { result::memcpy_dtod_async(to, from, bytes, null_mut()) })
    }

    fn load(&self, source: &str) -> Result<Arc<dyn Module>> {
        // SAFETY: the code is NVRTC's, whole, as the cache has checked.
        let load = |code: &[u8]| self.call(|| unsafe { result::module::load_data(code.as_ptr().cast()) });
        let (cache, key) = (Cache::of_user(), (source, self.compiler.version, &self.compiler.target));
        let module = match cache.get(key).and_then(|code| load(&code).ok()) {
            Some(module) => module,
            None => {
                let code = self.compiler.compile(source)?;
                cache.put(key, &code);
                load(&code)?
            }
        };
        Ok(Arc::new(Loaded { context: self.context.clone(), module: module as usize, kernels: Mutex::default() }))
    }

    fn is_idle(&self) -> Result<bool> {
        // SAFETY: the default stream always exists.
        self.call(|| match unsafe { sys::cuStreamQuery(null_mut()) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            code => code.result().map(|()| true),
        })
    }

    fn raise(&self, flag: Address) -> Result<()> {
        // A copy needs no multiprocessor, all of which may be taken.
        self.call(|| {
            let stream = result::stream::create(result::stream::StreamKind::NonBlocking)?;
            // SAFETY: the byte is static, and the stream is destroyed last.
            unsafe {
                result::memcpy_htod_async(flag, &[1_u8], stream)?;
                result::stream::destroy(stream)
            }
        })
    }
}

/// The driver's handles are kept as numbers, since any thread may use them.
struct Loaded {
    context: Arc<CudaContext>,
    module: usize,
    kernels: Mutex<HashMap<String, usize>>,
}

impl Loaded {
    fn kernel(&self, name: &str, near_bytes: usize) -> std::result::Result<usize, DriverError> {
        let mut kernels = self.kernels.lock().expect("no thread has panicked");
        if let Some(&kernel) = kernels.get(name) {
            return Ok(kernel);
        }
        let most_near = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the module is loaded for as long as this lives.
        let kernel = unsafe {
            let kernel = result::module::get_function(self.module as _, CString::new(name).expect("it has no zero"))?;
            result::function::set_function_attribute(kernel, most_near, near_bytes as i32)?;
            kernel as usize
        };
        kernels.insert(name.to_owned(), kernel);
        Ok(kernel)
    }
}

impl Module for Loaded {
    fn launch(&self, kernel: &str, Grid { blocks, threads, near_bytes }: Grid, words: &[u64]) -> Result<()> {
        let [blocks, threads] = [blocks, threads].map(|count| (count as u32, 1, 1));
        // The driver reads as many bytes as the kernel's argument has, which are at most 4,096.
        let mut argument = [0; 512];
        argument[..words.len()].copy_from_slice(words);
        let arguments = &mut [argument.as_mut_ptr().cast::<c_void>()];
        within(&self.context, || {
            let kernel = self.kernel(kernel, near_bytes)?;
            // SAFETY: the kernel is of this module, and has one argument.
            unsafe { result::launch_kernel(kernel as _, blocks, threads, near_bytes as u32, null_mut(), arguments) }
        })
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        _ = within(&self.context, || {
            result::ctx::synchronize()?;
            // SAFETY: its launches have ended, and nothing else has the handle.
            unsafe { result::module::unload(self.module as _) }
        });
    }
}
