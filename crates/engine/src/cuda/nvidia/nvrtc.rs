//! NVIDIA's run-time compiler, of CUDA 12 or 13, wherever it has been installed.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use libloading::Library;

use super::libraries::{Installation, installations};

type Handle = *mut c_void;
/// The major and the minor number.
type Version = [c_int; 2];

/// What is made for a compute capability, such as 90.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Target {
    MachineCode(i32),
    /// The driver turns it into machine code, for that card or any later one.
    Ptx(i32),
}

pub struct Compiler {
    library: Library,
    _built_ins: Vec<Library>,
    pub version: Version,
    pub target: Target,
}

/// What an NVRTC that knows some capabilities can make for a card, with the instructions of `most` and no later ones.
/// A driver takes machine code from any NVRTC up to its own major version, and PTX from none that is newer than itself.
fn target(known: &[i32], card: i32, most: i32, nvrtc: Version, driver: Version) -> Option<Target> {
    match known.iter().copied().filter(|&capability| capability <= most).max()? {
        best if best / 10 == card / 10 && nvrtc[0] <= driver[0] => Some(Target::MachineCode(best)),
        best => (nvrtc <= driver).then_some(Target::Ptx(best)),
    }
}

fn load(path: PathBuf) -> Option<Library> {
    // SAFETY: these are NVIDIA's own libraries, whose initialisers have no preconditions.
    unsafe { Library::new(path) }.ok()
}

impl Compiler {
    /// The first that can make machine code for the card, or else the first that can make PTX.
    pub fn find(card: i32, most: i32, driver: Version) -> Result<Self, String> {
        let (mut second_best, mut unfit) = (None, Vec::new());
        for (compiler, known) in installations().filter_map(Self::open) {
            match target(&known, card, most, compiler.version, driver) {
                Some(target @ Target::MachineCode(_)) => return Ok(Compiler { target, ..compiler }),
                Some(target) => second_best = second_best.or(Some(Compiler { target, ..compiler })),
                None => unfit.push(format!("{}.{}", compiler.version[0], compiler.version[1])),
            }
        }
        unfit.dedup();
        // CUDA 13 has dropped the cards before Turing.
        let package = if driver[0] < 13 || card < 75 { "nvidia-cuda-nvrtc-cu12" } else { "nvidia-cuda-nvrtc" };
        let cause = match &unfit[..] {
            [] => "NVRTC, NVIDIA's run-time compiler, was not found".to_owned(),
            _ => format!(
                "NVRTC {} cannot compile for compute capability {}.{} under a driver of CUDA {}.{}",
                unfit.join(" and "),
                card / 10,
                card % 10,
                driver[0],
                driver[1]
            ),
        };
        second_best.ok_or(format!("{cause}; `pip install {package}`, or set CUDA_HOME"))
    }

    /// With the capabilities that it knows.
    fn open((library, built_ins): Installation) -> Option<(Self, Vec<i32>)> {
        let (library, _built_ins) = (load(library)?, built_ins.into_iter().filter_map(load).collect());
        let compiler = Compiler { library, _built_ins, version: [0; 2], target: Target::Ptx(0) };
        let [mut major, mut minor, mut count] = [0; 3];
        // SAFETY: these are the signatures in nvrtc.h, and the last call writes as many numbers as the one before says.
        let known = unsafe {
            type Numbers = unsafe extern "C" fn(*mut c_int) -> c_int;
            compiler.function::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion").ok()?(
                &mut major, &mut minor,
            );
            compiler.function::<Numbers>("nvrtcGetNumSupportedArchs").ok()?(&mut count);
            let mut known = vec![0; count as usize];
            compiler.function::<Numbers>("nvrtcGetSupportedArchs").ok()?(known.as_mut_ptr());
            known
        };
        Some((Compiler { version: [major, minor], ..compiler }, known))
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

    pub fn compile(&self, source: &str) -> Result<Vec<u8>, String> {
        type Texts = *const *const c_char;
        type Create = unsafe extern "C" fn(*mut Handle, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int;
        let (kind, capability, product) = match self.target {
            Target::MachineCode(capability) => ("sm", capability, "CUBIN"),
            Target::Ptx(capability) => ("compute", capability, "PTX"),
        };
        let [source, option] = [source.to_owned(), format!("--gpu-architecture={kind}_{capability}")]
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
                0 => self.fetch(program, product),
                _ => self
                    .fetch(program, "ProgramLog")
                    .and_then(|log| Err(format!("NVRTC refuses the kernel: {}", String::from_utf8_lossy(&log)))),
            };
            self.function::<unsafe extern "C" fn(*mut Handle) -> c_int>("nvrtcDestroyProgram")?(&mut program);
            result
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_suits_the_card_and_the_driver() {
        let (twelve, thirteen) = (([12, 4], &[70, 75, 80, 86, 90][..]), ([13, 5], &[75, 80, 86, 90, 100, 120][..]));
        let cases = [
            (thirteen, 90, [13, 0], Some(Target::MachineCode(90))),
            (thirteen, 70, [13, 0], None),
            (thirteen, 90, [12, 8], None),
            (twelve, 70, [13, 0], Some(Target::MachineCode(70))),
            (twelve, 89, [12, 0], Some(Target::MachineCode(86))),
            (twelve, 120, [13, 0], Some(Target::Ptx(90))),
            (twelve, 120, [12, 2], None),
        ];
        for ((nvrtc, known), card, driver, want) in cases {
            assert_eq!(target(known, card, card, nvrtc, driver), want, "{nvrtc:?}, {card}, {driver:?}");
        }
    }
}
