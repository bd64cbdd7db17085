//! Files that are not text, each through a library of its own. They are known by their first bytes.

mod arrays;
mod matlab;
mod numpy;
mod parquet;
mod workbook;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::ReadOptions;
use super::frame::Frame;
use super::table::unreadable;

/// What an archive may unpack to.
const MOST_UNPACKED: u64 = 4 << 30;

pub enum Content {
    /// Cells as people lay them out, written as CSV.
    Text(Vec<u8>),
    /// With the time between rows, if the file states it.
    Frames(Vec<Frame<'static>>, Option<f64>),
}

/// What a file is in words, and what it holds.
type Opened = (String, Content);

fn damaged(fault: impl std::fmt::Display) -> String {
    format!("is damaged, or of a kind that cannot be read ({fault}); save it again, or as CSV")
}

fn too_large() -> String {
    format!("unpacks to more than {} GB, which is the limit; split it, or save it as CSV", MOST_UNPACKED >> 30)
}

/// The archive, unless it says that it unpacks to too much.
fn archive(path: &Path) -> Result<zip::ZipArchive<File>, String> {
    let archive = zip::ZipArchive::new(File::open(path).map_err(unreadable)?).map_err(damaged)?;
    if archive.decompressed_size().is_some_and(|size| size > MOST_UNPACKED.into()) {
        Err(too_large())
    } else {
        Ok(archive)
    }
}

/// Unpacks into nothing, and takes the size from what may still be unpacked.
fn measure(packed: impl Read, allowed: &mut u64) -> Result<(), String> {
    let size = io::copy(&mut packed.take(*allowed + 1), &mut io::sink()).map_err(damaged)?;
    *allowed = allowed.checked_sub(size).ok_or_else(too_large)?;
    Ok(())
}

/// Nothing, if the file is to be read as text.
pub fn open(path: &Path, start: &[u8], options: &ReadOptions) -> Result<Option<Opened>, String> {
    let read = || match start {
        [b'P', b'K', 3, 4, ..]
            if archive(path)?.file_names().all(|name| name.is_ok_and(|name| name.ends_with(".npy"))) =>
        {
            numpy::archive(path, options).map(Some)
        }
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            workbook::read(path, start[0] == b'P', options).map(Some)
        }
        _ if start.starts_with(b"\x93NUMPY") => numpy::single(path, options).map(Some),
        _ if start.starts_with(b"PAR1") && !start.is_ascii() || start.starts_with(b"PAR1\x15") => {
            parquet::read(path).map(Some)
        }
        _ if start.starts_with(b"MATLAB 7.3") => {
            Err("is a MATLAB file of version 7.3; save it with save(…, '-v7')".to_owned())
        }
        _ if start.starts_with(b"MATLAB 5.0") => matlab::read(path, options).map(Some),
        _ => Ok(None),
    };
    // These libraries panic on some damaged files.
    crate::without_panic(read).unwrap_or_else(|fault| Err(damaged(fault)))
}
