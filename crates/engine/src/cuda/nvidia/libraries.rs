//! Where NVRTC may be installed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

const NAMES: [&str; 4] = ["libnvrtc.so.13", "libnvrtc.so.12", "nvrtc64_130_0.dll", "nvrtc64_120_0.dll"];
const IN_TOOLKITS: [&str; 6] = ["lib64", "lib", "bin/x64", "bin", "Library/bin/x64", "Library/bin"];
const IN_PACKAGES: [&str; 4] = ["cu13/lib", "cu13/bin/x86_64", "cuda_nvrtc/lib", "cuda_nvrtc/bin"];

static PACKAGES: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Within Python, the folders of its own packages. A program that names none has `python3` asked for its.
pub fn search_packages_in(folders: Vec<PathBuf>) {
    _ = PACKAGES.set(folders);
}

fn packages() -> &'static [PathBuf] {
    PACKAGES.get_or_init(|| {
        // With -P, the working folder is not among them.
        let asked = Command::new("python3").args(["-P", "-c", "import sys; print(*sys.path, sep='\\n')"]).output();
        asked.map_or(Vec::new(), |output| String::from_utf8_lossy(&output.stdout).lines().map(PathBuf::from).collect())
    })
}

/// A library, and those beside it that it looks for by name. It finds them only if they are loaded or on the path.
pub type Installation = (PathBuf, Vec<PathBuf>);

fn within(root: &Path, folders: &[&str]) -> Vec<Installation> {
    let libraries = folders.iter().flat_map(|folder| NAMES.map(|name| root.join(folder).join(name)));
    let with_built_ins = |library: PathBuf| {
        let beside = library.parent()?.read_dir().ok()?.flatten();
        let built_ins = beside.filter(|entry| entry.file_name().to_string_lossy().contains("nvrtc-builtins"));
        Some((library, built_ins.map(|entry| entry.path()).collect()))
    };
    libraries.filter(|library| library.exists()).filter_map(with_built_ins).collect()
}

/// Those on the loader's path, those of toolkits and conda, and those of pip's packages.
pub fn installations() -> impl Iterator<Item = Installation> {
    let roots = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let toolkits = roots.chain(["/usr/local/cuda".into()]).flat_map(|root| within(&root, &IN_TOOLKITS));
    let wheels = std::iter::once_with(packages).flatten().filter(|folder| folder.is_absolute());
    let wheels = wheels.flat_map(|folder| within(&folder.join("nvidia"), &IN_PACKAGES));
    NAMES.into_iter().map(|name| (name.into(), Vec::new())).chain(toolkits).chain(wheels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layout_is_found_with_its_built_ins() {
        let layouts: [(&[&str], _, _, _); 5] = [
            (&IN_TOOLKITS, "lib64", "libnvrtc.so.12", "libnvrtc-builtins.so.12.9"),
            (&IN_TOOLKITS, "bin", "nvrtc64_120_0.dll", "nvrtc-builtins64_129.dll"),
            (&IN_TOOLKITS, "bin/x64", "nvrtc64_130_0.dll", "nvrtc-builtins64_130.dll"),
            (&IN_PACKAGES, "cu13/bin/x86_64", "nvrtc64_130_0.dll", "nvrtc-builtins64_130.dll"),
            (&IN_PACKAGES, "cu13/lib", "libnvrtc.so.13", "libnvrtc-builtins.so.13.0"),
        ];
        for (searched, folder, library, built_ins) in layouts {
            let root = tempfile::tempdir().unwrap();
            let [library, built_ins] = [library, built_ins].map(|name| root.path().join(folder).join(name));
            std::fs::create_dir_all(root.path().join(folder)).unwrap();
            [&library, &built_ins].into_iter().for_each(|path| std::fs::write(path, "").unwrap());
            assert_eq!(within(root.path(), searched), [(library, vec![built_ins])]);
        }
    }
}
