//! The disk cache. No failure of it fails a launch: the kernel is then compiled, after one warning.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use blake3::Hash;
use kernsmith_codegen::kernel::Sku;
use serde::Serialize;

use super::container::Format;
use super::folder::{Kind, OwnFile, open_privately, own_files};
use crate::config::CachePlace;
use crate::{Config, Error, Result};

const FORMAT: Format = Format { magic: b"KSKERNEL", version: 1 };
/// After this long, a process that is stopped or stuck is no longer waited for.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(2);
/// After this long, a lock or a half-written entry is taken for a dead process's.
const STALE_AFTER: Duration = Duration::from_secs(3600);
/// Trimming leaves this fraction of the limit free, and is due again when that much has been written.
const SLACK_DIVISOR: u64 = 16;

/// The folder of compiled kernels, which processes share.
#[derive(Debug)]
pub struct Cache {
    place: CachePlace,
    limit: u64,
    usable: OnceLock<bool>,
    /// The bytes that can be written before the folder must be measured again.
    allowance: AtomicU64,
    warning: Once,
}

/// A count of the cache's entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CacheStats {
    /// Kernels, and choices of the tuner.
    pub entries: usize,
    /// Their size together.
    pub bytes: u64,
}

/// The right to compile one entry. The system takes it back if the process dies.
pub(crate) struct Claim {
    path: PathBuf,
    lock: File,
}

impl Drop for Claim {
    fn drop(&mut self) {
        // Whoever still waits on this file, or makes a new one, looks for the entry before compiling.
        let _ = fs::remove_file(&self.path);
        // Closing it is not enough, as a forked child may have it open too.
        let _ = self.lock.unlock();
    }
}

impl Cache {
    /// The cache that `config` names. Nothing is read or created yet.
    pub fn new(config: &Config) -> Cache {
        let place = match &config.cache {
            CachePlace::Folder(root) => CachePlace::Folder(root.join(format!("kernels-v{}", FORMAT.version))),
            other => other.clone(),
        };
        Cache {
            place,
            limit: config.cache_limit,
            usable: OnceLock::new(),
            allowance: AtomicU64::new(0),
            warning: Once::new(),
        }
    }

    /// The folder that holds the entries, if there is one.
    pub fn dir(&self) -> Option<&Path> {
        if let CachePlace::Folder(folder) = &self.place { Some(folder) } else { None }
    }

    /// Counts the entries.
    pub fn stats(&self) -> Result<CacheStats> {
        Ok(count(&self.files(|file| file.kind == Kind::Entry)?))
    }

    /// Checks every entry, deletes those that are damaged, and counts them.
    pub fn verify(&self) -> Result<CacheStats> {
        let damaged = |file: &OwnFile| {
            fs::read(&file.path).is_ok_and(|bytes| FORMAT.unpack(file.key.as_bytes(), &bytes).is_err())
        };
        delete(&self.files(|file| file.kind == Kind::Entry && damaged(file))?)
    }

    /// Deletes every entry, and counts them. Files that kernsmith did not write stay.
    pub fn clear(&self) -> Result<CacheStats> {
        delete(&self.files(|_| true)?)
    }

    /// The kernels that it holds, the most recently used first.
    pub fn skus(&self) -> Result<Vec<Sku>> {
        let sku = |file: &OwnFile| {
            let bytes = fs::read(&file.path).ok()?;
            let (description, _) = FORMAT.unpack(file.key.as_bytes(), &bytes).ok()?;
            serde_json::from_slice(description).ok()
        };
        Ok(self.files(|file| file.kind == Kind::Entry)?.iter().filter_map(sku).collect())
    }

    /// The most recently used first.
    fn files(&self, wanted: impl Fn(&OwnFile) -> bool) -> Result<Vec<OwnFile>> {
        let mut files =
            self.dir().map_or(Ok(vec![]), |folder| own_files(folder).map_err(Error::io(folder)))?;
        files.retain(wanted);
        files.sort_by_key(|file| std::cmp::Reverse(file.used));
        Ok(files)
    }

    fn path(&self, key: &Hash, kind: Kind) -> Option<PathBuf> {
        let usable = self.usable.get_or_init(|| match &self.place {
            CachePlace::Folder(folder) => {
                open_privately(folder).map_err(|cause| self.warn(&Error::io(folder)(cause))).is_ok()
            }
            CachePlace::NoFolder => {
                self.warn(&"neither KERNSMITH_CACHE_DIR nor HOME is set");
                false
            }
            CachePlace::Off => false,
        });
        self.dir().filter(|_| *usable).map(|folder| folder.join(format!("{key}{}", kind.ending())))
    }

    fn warn(&self, reason: &dyn std::fmt::Display) {
        self.warning.call_once(|| tracing::warn!("compiled kernels will not be kept on disk: {reason}"));
    }

    /// An entry's payload, if it is there and whole.
    pub(crate) fn read(&self, key: &Hash) -> Option<Vec<u8>> {
        let mut file = File::open(self.path(key, Kind::Entry)?).ok()?;
        let mut bytes = vec![];
        file.read_to_end(&mut bytes).ok()?;
        let unpacked = FORMAT.unpack(key.as_bytes(), &bytes);
        let (_, payload) =
            unpacked.inspect_err(|reason| tracing::info!(%key, reason, "ignored a cache entry")).ok()?;
        // This marks it as recently used, unless the cache is read-only.
        let _ = file.set_modified(SystemTime::now());
        Some(payload.to_vec())
    }

    /// Waits until no other process is compiling this entry.
    pub(crate) fn claim(&self, key: &Hash) -> Option<Claim> {
        let path = self.path(key, Kind::Lock)?;
        let began = Instant::now();
        let lock = File::options().create(true).append(true).open(&path).ok()?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Some(Claim { path, lock }),
                Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_TIMEOUT => {
                    std::thread::sleep(LOCK_POLL_INTERVAL)
                }
                Err(_) => return None,
            }
        }
    }

    /// Stores an entry, so that a reader sees all of it or none.
    pub(crate) fn write(&self, key: &Hash, sku: Option<&Sku>, payload: &[u8]) {
        let (Some(path), Some(folder)) = (self.path(key, Kind::Entry), self.dir()) else { return };
        let store = || -> io::Result<u64> {
            let bytes = FORMAT.pack(key.as_bytes(), &serde_json::to_vec(&sku)?, payload);
            let mut part = tempfile::Builder::new()
                .prefix(&format!("{key}."))
                .suffix(Kind::Part.ending())
                .tempfile_in(folder)?;
            part.write_all(&bytes)?;
            // The file system's own clock is too coarse to order writes against reads.
            part.as_file().set_modified(SystemTime::now())?;
            part.persist(&path)?;
            Ok(bytes.len() as u64)
        };
        let fits_allowance =
            |bytes| self.allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok();
        match store() {
            Ok(bytes) if fits_allowance(bytes) => {}
            Ok(_) => self.trim(),
            Err(cause) => self.warn(&Error::io(folder)(cause)),
        }
    }

    /// Deletes the least recently used entries that are over the limit, and what dead processes left.
    fn trim(&self) {
        let slack = self.limit / SLACK_DIVISOR;
        let mut kept = 0;
        let mut files = self.files(|_| true).unwrap_or_default();
        files.retain(|file| match file.kind {
            Kind::Entry => {
                kept += file.bytes;
                kept > self.limit - slack
            }
            Kind::Lock | Kind::Part => file.used.elapsed().is_ok_and(|age| age > STALE_AFTER),
        });
        if let Err(error) = delete(&files) {
            tracing::debug!(%error, "could not trim the cache");
        }
        self.allowance.store(slack, Relaxed);
    }
}

fn count(files: &[OwnFile]) -> CacheStats {
    let entries = || files.iter().filter(|file| file.kind == Kind::Entry);
    CacheStats { entries: entries().count(), bytes: entries().map(|file| file.bytes).sum() }
}

fn delete(files: &[OwnFile]) -> Result<CacheStats> {
    for file in files {
        match fs::remove_file(&file.path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                return Err(Error::io(&file.path)(cause));
            }
            _ => {}
        }
    }
    Ok(count(files))
}
