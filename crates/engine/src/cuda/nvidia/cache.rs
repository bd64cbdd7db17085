//! Compiled code, kept between runs. A cache that cannot be read or written only costs time.

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

const MOST_BYTES: u64 = 256 << 20;
const EXTENSION: &str = "cubin";

pub struct Cache {
    folder: Option<PathBuf>,
    most_bytes: u64,
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Cache {
    pub fn of_user() -> Self {
        let given = std::env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let folder = given.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        Cache { folder: folder.map(|folder| folder.join("saltus")), most_bytes: MOST_BYTES }
    }

    fn path(&self, key: impl Hash) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{:016x}.{EXTENSION}", hash(key))))
    }

    /// A file ends with a checksum of its key and its code.
    pub fn get(&self, key: impl Hash) -> Option<Vec<u8>> {
        let path = self.path(&key)?;
        let bytes = fs::read(&path).ok()?;
        let (code, &sum) = bytes.split_last_chunk()?;
        _ = File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
        (u64::from_le_bytes(sum) == hash((key, code))).then(|| code.to_vec())
    }

    pub fn put(&self, key: impl Hash, code: &[u8]) -> Option<()> {
        let folder = self.folder.as_ref()?;
        let mut file = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder)).ok()?;
        file.write_all(&[code, &hash((&key, code)).to_le_bytes()].concat()).ok()?;
        file.persist(self.path(key)?).ok()?;
        self.evict()
    }

    /// Removes what was used longest ago, until the rest fits.
    fn evict(&self) -> Option<()> {
        let entries = self.folder.as_ref()?.read_dir().ok()?.flatten().map(|entry| entry.path());
        let mut files: Vec<_> = entries
            .filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION))
            .filter_map(|path| path.metadata().and_then(|facts| Ok((facts.modified()?, facts.len(), path))).ok())
            .collect();
        files.sort();
        let mut bytes = 0;
        for (_, size, path) in files.into_iter().rev() {
            bytes += size;
            if bytes > self.most_bytes {
                _ = fs::remove_file(path);
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn damaged_code_is_not_given_out() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: Some(folder.path().into()), most_bytes: MOST_BYTES };
        cache.put("a", b"code").unwrap();
        assert_eq!((cache.get("a").unwrap(), cache.get("b")), (b"code".to_vec(), None));
        let (path, whole) = (cache.path("a").unwrap(), fs::read(cache.path("a").unwrap()).unwrap());
        for damaged in [&whole[..7], &whole[1..], &[b"kode", &whole[4..]].concat()] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(cache.get("a"), None);
        }
    }

    #[test]
    fn what_was_used_longest_ago_is_evicted() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: Some(folder.path().into()), most_bytes: 250 };
        for (key, age) in [("a", 200), ("b", 100)] {
            cache.put(key, &[0; 100]).unwrap();
            let file = File::options().write(true).open(cache.path(key).unwrap()).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        cache.get("a").unwrap();
        cache.put("c", &[0; 100]).unwrap();
        assert_eq!(["a", "b", "c"].map(|key| cache.get(key).is_some()), [true, false, true]);
    }
}
