//! Output files that appear whole or not at all.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempPath;

/// A file that has been written, but not yet under its name. Dropping it leaves nothing behind.
pub struct Staged {
    path: PathBuf,
    /// None for a pipe or a device, which must not be replaced and has been written to directly.
    temporary: Option<TempPath>,
}

impl Staged {
    pub fn write(path: &Path, parts: &[&[u8]]) -> Result<Staged> {
        let write_to = |file: &mut File| parts.iter().try_for_each(|part| file.write_all(part));
        let stage = || {
            if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
                write_to(&mut File::create(path)?)?;
                return Ok(Staged { path: path.to_owned(), temporary: None });
            }
            // A link stays a link.
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let mut builder = tempfile::Builder::new();
            let create = |name: &Path| File::create_new(name);
            let mut file = builder.prefix(".kernsmith-").make_in(path.parent().unwrap_or(&path), create)?;
            write_to(file.as_file_mut())?;
            std::io::Result::Ok(Staged { path, temporary: Some(file.into_temp_path()) })
        };
        stage().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn publish(self) -> Result<()> {
        let renamed = self.temporary.map_or(Ok(()), |temporary| temporary.persist(&self.path));
        renamed
            .map_err(|failure| failure.error)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}
