//! NVIDIA's run-time compiler, of CUDA 12 or 13, wherever it has been installed.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::process::Command;
use std::ptr::{null, null_mut};

use libloading::Library;

type Handle = *mut c_void;

pub struct Compiler {
    library: Library,
    /// The library looks for this one by name, and finds it only if it is loaded or on the loader's path.
    _built_ins: Vec<Library>,
    pub version: [c_int; 2],
}

/// Where a toolkit, conda or pip's NVIDIA packages put libraries.
fn folders() -> Vec<PathBuf> {
    let roots = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let toolkits = roots
        .chain([PathBuf::from("/usr/local/cuda")])
        .flat_map(|root| ["lib64", "lib", "bin"].map(|folder| root.join(folder)));
    // With -P, a folder named `nvidia` in the working one is not taken for the package.
    let asked =
        Command::new("python3").args(["-P", "-c", "import nvidia; print(*nvidia.__path__, sep='\\n')"]).output();
    let packages = asked.map_or(String::new(), |output| String::from_utf8_lossy(&output.stdout).into_owned());
    let wheels = packages.lines().flat_map(|root| {
        ["cu13/lib", "cuda_nvrtc/lib", "cuda_nvrtc/bin"].map(|folder| PathBuf::from(root).join(folder))
    });
    toolkits.chain(wheels).collect()
}

fn load(path: impl Into<PathBuf>) -> Option<Library> {
    // SAFETY: these are NVIDIA's own libraries, whose initialisers have no preconditions.
    unsafe { Library::new(path.into()) }.ok()
}

impl Compiler {
    pub fn find() -> Result<Self, String> {
        const NAMES: [&str; 4] = ["libnvrtc.so.12", "libnvrtc.so.13", "nvrtc64_120_0.dll", "nvrtc64_130_0.dll"];
        let within = |folder: PathBuf| {
            let library = NAMES.iter().find_map(|name| load(folder.join(name)))?;
            let beside = folder
                .read_dir()
                .ok()?
                .flatten()
                .filter(|entry| entry.file_name().to_string_lossy().contains("nvrtc-builtins."));
            Some((library, beside.filter_map(|entry| load(entry.path())).collect()))
        };
        let missing =
            "NVRTC, NVIDIA's run-time compiler, was not found; `pip install nvidia-cuda-nvrtc-cu12`, or set CUDA_HOME";
        let on_path = NAMES.iter().find_map(load).map(|library| (library, Vec::new()));
        let (library, _built_ins) = on_path.or_else(|| folders().into_iter().find_map(within)).ok_or(missing)?;
        let mut compiler = Compiler { library, _built_ins, version: [0; 2] };
        let [mut major, mut minor] = [0; 2];
        // SAFETY: this is the signature in nvrtc.h, and both pointers are to live integers.
        unsafe {
            compiler.function::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion")?(
                &mut major, &mut minor,
            )
        };
        compiler.version = [major, minor];
        Ok(compiler)
    }

    /// `F` must be the type of the function of that name.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller vouches for the type, and the library outlives every use of the pointer.
        unsafe { self.library.get::<F>(name) }
            .map(|symbol| *symbol)
            .map_err(|error| format!("NVRTC lacks {name}: {error}"))
    }

    /// What a live program has under a name, such as its `CUBIN`.
    unsafe fn fetch(&self, program: Handle, what: &str) -> Result<Vec<u8>, String> {
        let mut size = 0;
        // SAFETY: each such pair has these signatures in nvrtc.h, and the second writes as much as the first says.
        unsafe {
            self.function::<unsafe extern "C" fn(Handle, *mut usize) -> c_int>(&format!("nvrtcGet{what}Size"))?(
                program, &mut size,
            );
            let mut bytes = vec![0; size];
            self.function::<unsafe extern "C" fn(Handle, *mut u8) -> c_int>(&format!("nvrtcGet{what}"))?(
                program,
                bytes.as_mut_ptr(),
            );
            Ok(bytes)
        }
    }

    /// Machine code for a card of some compute capability, such as 90.
    pub fn compile(&self, source: &str, capability: i32) -> Result<Vec<u8>, String> {
        type Texts = *const *const c_char;
        type Create = unsafe extern "C" fn(*mut Handle, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int;
        let [source, option] = [source.to_owned(), format!("--gpu-architecture=sm_{capability}")]
            .map(|text| CString::new(text).expect("it has no zero"));
        let mut program = null_mut();
        // SAFETY: the signatures are those of nvrtc.h, the strings end in zero, and the program is destroyed last.
        unsafe {
            if self.function::<Create>("nvrtcCreateProgram")?(&mut program, source.as_ptr(), null(), 0, null(), null())
                != 0
            {
                return Err("NVRTC cannot begin to compile; it may be out of memory".to_owned());
            }
            let compile =
                self.function::<unsafe extern "C" fn(Handle, c_int, Texts) -> c_int>("nvrtcCompileProgram")?;
            let result = match compile(program, 1, &option.as_ptr()) {
                0 => self.fetch(program, "CUBIN"),
                _ => self
                    .fetch(program, "ProgramLog")
                    .and_then(|log| Err(format!("NVRTC refuses the kernel: {}", String::from_utf8_lossy(&log)))),
            };
            self.function::<unsafe extern "C" fn(*mut Handle) -> c_int>("nvrtcDestroyProgram")?(&mut program);
            result
        }
    }
}
