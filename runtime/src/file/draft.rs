//! A file that is being written. Where the file system allows, it has no name, so it dies with its process.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;
use std::time::Duration;

use tempfile::{Builder, NamedTempFile};

const PREFIX: &str = ".kernsmith-";
const SUFFIX: &str = ".part";
/// A named draft that has not been written to for this long is taken for a dead process's.
const STALE_AFTER: Duration = Duration::from_secs(3600);

pub(crate) enum Draft {
    Unnamed(File),
    /// For NFS, and for systems other than Linux.
    Named(NamedTempFile),
}

impl Draft {
    /// An empty file, to be published in `folder`.
    pub fn create(folder: &Path) -> io::Result<Draft> {
        system::create_unnamed(folder).map(Draft::Unnamed).or_else(|_| create_named(folder).map(Draft::Named))
    }

    pub fn file(&mut self) -> &mut File {
        match self {
            Draft::Unnamed(file) => file,
            Draft::Named(named) => named.as_file_mut(),
        }
    }

    /// Puts it at `path` in one step, in place of any file that is there.
    pub fn publish(self, path: &Path) -> io::Result<()> {
        let mut file = match self {
            Draft::Unnamed(file) => file,
            Draft::Named(named) => return Ok(named.into_temp_path().persist(path)?),
        };
        if system::link(&file, path).is_ok() {
            return Ok(());
        }
        // Only a rename can replace a file, so the draft has a name from this call to the next.
        let folder = path.parent().unwrap_or(path);
        if let Ok(linked) = names().make_in(folder, |name| system::link(&file, name)) {
            return Ok(linked.into_temp_path().persist(path)?);
        }
        // Linking needs /proc.
        let mut copy = create_named(folder)?;
        copy.as_file().set_permissions(file.metadata()?.permissions())?;
        file.rewind()?;
        io::copy(&mut file, copy.as_file_mut())?;
        copy.as_file().sync_all()?;
        Draft::Named(copy).publish(path)
    }
}

fn names() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(PREFIX).suffix(SUFFIX);
    builder
}

/// It first deletes what killed processes left in the folder.
fn create_named(folder: &Path) -> io::Result<NamedTempFile> {
    let is_draft = |name: &str| name.starts_with(PREFIX) && name.ends_with(SUFFIX);
    let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(is_draft) && age(&entry) > Some(STALE_AFTER) {
            // It may be another user's.
            let _ = fs::remove_file(entry.path());
        }
    }
    // The builder's own files are private, where an output follows the umask.
    names().make_in(folder, |name| File::create_new(name))
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    /// Anyone may read and write it, less what the umask takes away, as for `File::create`.
    const MODE: Mode = Mode::from_raw_mode(0o666);

    pub fn create_unnamed(folder: &Path) -> io::Result<File> {
        Ok(rustix::fs::open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, MODE)?.into())
    }

    /// Linking the descriptor itself would need a capability.
    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        let source = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(rustix::fs::linkat(CWD, source, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::File;
    use std::io::{self, ErrorKind};
    use std::path::Path;

    pub fn create_unnamed(_: &Path) -> io::Result<File> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::time::SystemTime;

    use super::*;

    fn names_in(folder: &Path) -> Vec<String> {
        let name = |entry: io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
        let mut names: Vec<String> = fs::read_dir(folder).unwrap().map(name).collect();
        names.sort();
        names
    }

    #[test]
    fn a_named_draft_replaces_its_file_and_sweeps_only_abandoned_drafts() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let path = |name| folder.path().join(name);
        for old in [".kernsmith-killed.part", ".kernsmith-config", "out", "video.part"] {
            File::create(path(old))?.set_modified(SystemTime::now() - 2 * STALE_AFTER)?;
        }
        File::create(path(".kernsmith-living.part"))?;

        let mut draft = Draft::Named(create_named(folder.path())?);
        draft.file().write_all(b"new")?;
        draft.publish(&path("out"))?;
        assert_eq!(fs::read(path("out"))?, b"new");
        assert_eq!(
            names_in(folder.path()),
            [".kernsmith-config", ".kernsmith-living.part", "out", "video.part"]
        );
        Ok(())
    }

    #[test]
    fn a_draft_that_cannot_be_linked_is_copied() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        // `tempfile` makes sure that its files can never be linked.
        let mut draft = Draft::Unnamed(tempfile::tempfile_in(folder.path())?);
        draft.file().write_all(b"new")?;
        draft.publish(&folder.path().join("out"))?;
        assert_eq!(fs::read(folder.path().join("out"))?, b"new");
        assert_eq!(names_in(folder.path()), ["out"]);
        Ok(())
    }
}
