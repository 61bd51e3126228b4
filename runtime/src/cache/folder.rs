//! The cache's folder: who may write to it, and which of its files are ours.

use std::fs::{self, DirBuilder};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The kinds of file that the cache writes, by their endings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Entry,
    /// Held by the process that is compiling that entry.
    Lock,
    /// An entry that is still being written, or whose writer died.
    Part,
}

impl Kind {
    pub fn ending(self) -> &'static str {
        match self {
            Kind::Entry => ".kernel",
            Kind::Lock => ".lock",
            Kind::Part => ".part",
        }
    }
}

pub(super) struct OwnFile {
    pub path: PathBuf,
    pub key: blake3::Hash,
    pub kind: Kind,
    pub bytes: u64,
    pub used: SystemTime,
}

/// The plain files that are named by a key and one of our endings. Nothing else is ever deleted.
pub(super) fn own_files(folder: &Path) -> io::Result<Vec<OwnFile>> {
    let describe = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        let (key, rest) = name.split_at_checked(2 * blake3::OUT_LEN)?;
        let kind = [Kind::Entry, Kind::Lock].into_iter().find(|kind| rest == kind.ending());
        let kind = kind.or(rest.ends_with(Kind::Part.ending()).then_some(Kind::Part))?;
        Some(OwnFile {
            path: entry.path(),
            key: key.parse().ok()?,
            kind,
            bytes: metadata.len(),
            used: metadata.modified().ok()?,
        })
    };
    match fs::read_dir(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(vec![]),
        entries => Ok(entries?.flatten().filter_map(describe).collect()),
    }
}

/// Creates the folder for this user alone, or makes sure that no other user can put code in it.
pub(super) fn open_privately(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    if others_can_write(folder)? { Err(io::Error::other("other users can write to it")) } else { Ok(()) }
}

#[cfg(unix)]
fn others_can_write(folder: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;

    use rustix::fs::{StatVfsMountFlags, fstatvfs};
    use rustix::process::{Uid, geteuid};

    const WRITABLE_BY_GROUP_OR_OTHERS: u32 = 0o022;

    let handle = fs::File::open(folder)?;
    let metadata = handle.metadata()?;
    let is_read_only = fstatvfs(&handle).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::RDONLY));
    let has_trusted_owner = [geteuid(), Uid::ROOT].map(Uid::as_raw).contains(&metadata.uid());
    let is_shared = metadata.mode() & WRITABLE_BY_GROUP_OR_OTHERS != 0;
    Ok(!is_read_only && (is_shared || !has_trusted_owner))
}

#[cfg(not(unix))]
fn others_can_write(_: &Path) -> io::Result<bool> {
    Ok(false)
}
