//! Files that appear whole or not at all.

mod draft;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(crate) use draft::Draft;

use crate::{Error, Result};

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// A file that has been written, but not yet under its name. Dropping it leaves nothing behind.
pub struct Staged {
    path: PathBuf,
    /// None for a pipe or a device, which must not be replaced and has been written to directly.
    draft: Option<Draft>,
}

/// The one name of the file that `path` leads to, which need not exist yet. Writing there leaves a link a link.
pub fn destination(path: &Path) -> io::Result<PathBuf> {
    refuse_folder(path)?;
    let mut path = std::path::absolute(path)?;
    // `canonicalize` does not follow a link to a file that is yet to be written.
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        refuse_folder(&target)?;
        path = path.with_file_name(target);
    }
    let in_real_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    Ok(path.canonicalize().ok().or_else(in_real_folder).unwrap_or(path))
}

/// `Path` drops a final `/` or `/.`, so `a.npy/` would replace `a.npy`, though the system says that no file has that name.
fn refuse_folder(path: &Path) -> io::Result<()> {
    let spelling = path.as_os_str().as_encoded_bytes();
    if path.file_name().is_some_and(|name| spelling.ends_with(name.as_encoded_bytes())) {
        return Ok(());
    }
    Err(io::Error::new(io::ErrorKind::IsADirectory, "it names a folder, not a file"))
}

impl Staged {
    /// A file that it will replace lends its permissions.
    pub fn write(path: &Path, parts: &[&[u8]]) -> Result<Staged> {
        let write_to = |file: &mut File| parts.iter().try_for_each(|part| file.write_all(part));
        let stage = || {
            let old = fs::metadata(path).ok();
            if old.as_ref().is_some_and(|old| !old.is_file()) {
                write_to(&mut File::create(path)?)?;
                return Ok(Staged { path: path.to_owned(), draft: None });
            }
            let path = destination(path)?;
            let mut draft = Draft::create(path.parent().unwrap_or(&path))?;
            old.map_or(Ok(()), |old| draft.file().set_permissions(old.permissions()))?;
            write_to(draft.file())?;
            draft.file().sync_all()?;
            Ok(Staged { path, draft: Some(draft) })
        };
        stage().map_err(Error::io(path))
    }

    /// Gives it its name.
    pub fn publish(self) -> Result<()> {
        self.draft.map_or(Ok(()), |draft| draft.publish(&self.path)).map_err(Error::io(&self.path))
    }
}
