//! The bytes of a tensor, in the caller's memory or in a mapped file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use memmap2::Mmap;

use crate::{Error, Result};

pub(super) struct MappedFile {
    path: PathBuf,
    file: File,
    modified: SystemTime,
    map: Mmap,
}

impl MappedFile {
    fn check_unchanged(&self) -> io::Result<()> {
        let now = self.file.metadata()?;
        match now.len() == self.map.len() as u64 && now.modified()? == self.modified {
            true => Ok(()),
            false => Err(io::Error::other("it has changed since it was opened")),
        }
    }
}

#[derive(Clone)]
pub(super) enum Bytes<'a> {
    Borrowed(&'a [u8]),
    Mapped(Arc<MappedFile>, Range<usize>),
}

impl<'a> Bytes<'a> {
    pub fn map(path: &Path) -> Result<Bytes<'a>> {
        let map = || {
            // Opening a pipe would wait for a writer.
            if !path.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            let file = File::open(path)?;
            let modified = file.metadata()?.modified()?;
            // SAFETY: the bytes are only read, with every index checked, and `get` refuses a file that has changed.
            // Like any memory, a file must not be changed from outside while a call reads it.
            let map = unsafe { Mmap::map(&file)? };
            Ok(MappedFile { path: path.to_owned(), file, modified, map })
        };
        let mapped = map().map_err(Error::io(path))?;
        let length = mapped.map.len();
        Ok(Bytes::Mapped(Arc::new(mapped), 0..length))
    }

    pub fn get(&self) -> Result<&[u8]> {
        match self {
            Bytes::Borrowed(bytes) => Ok(bytes),
            Bytes::Mapped(mapped, range) => {
                mapped.check_unchanged().map_err(Error::io(&mapped.path))?;
                Ok(&mapped.map[range.clone()])
            }
        }
    }

    /// The range must be within it.
    pub fn part(&self, range: Range<usize>) -> Bytes<'a> {
        match self {
            Bytes::Borrowed(bytes) => Bytes::Borrowed(&bytes[range]),
            Bytes::Mapped(mapped, whole) => {
                Bytes::Mapped(mapped.clone(), whole.start + range.start..whole.start + range.end)
            }
        }
    }
}
