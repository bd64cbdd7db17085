//! Writes a file whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// Fills a temporary file beside `path` and then renames it, so that a failure leaves what was there.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let write = |file: &File| {
        let mut buffered = BufWriter::new(file);
        fill(&mut buffered).and_then(|()| buffered.flush())
    };
    // Renaming would replace a device or a pipe, and a link instead of its target.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return write(&File::create(path)?);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let create = |name: &Path| File::create_new(name);
    let temporary = tempfile::Builder::new().prefix(".saltus").make_in(path.parent().unwrap_or(&path), create)?;
    write(temporary.as_file())?;
    temporary.as_file().sync_all()?;
    temporary.persist(&path).map(drop).map_err(|failure| failure.error)
}
