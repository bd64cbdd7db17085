//! Writes files whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file that has been written beside its place, and is removed unless it is committed.
pub struct Staged(Option<(NamedTempFile, PathBuf)>);

impl Staged {
    pub fn new(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Self> {
        let write = |file: &File| {
            let mut buffered = BufWriter::new(file);
            fill(&mut buffered).and_then(|()| buffered.flush())
        };
        // Renaming would replace a device or a pipe, and a link instead of its target.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return write(&File::create(path)?).map(|()| Staged(None));
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let create = |name: &Path| File::create_new(name);
        let temporary = tempfile::Builder::new().prefix(".saltus").make_in(path.parent().unwrap_or(&path), create)?;
        write(temporary.as_file())?;
        temporary.as_file().sync_all()?;
        Ok(Staged(Some((temporary, path))))
    }

    pub fn commit(self) -> io::Result<()> {
        self.0.map_or(Ok(()), |(temporary, path)| temporary.persist(&path).map(drop).map_err(|failure| failure.error))
    }
}

/// Fills a temporary file beside `path` and then renames it, so that a failure leaves what was there.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    Staged::new(path, fill)?.commit()
}
