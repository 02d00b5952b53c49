//! Files that appear whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{IoContext, Result, ensure};

/// A temporary file beside its destination. Dropping it leaves the destination as it was.
pub struct AtomicFile {
    writer: BufWriter<File>,
    temporary: TempPath,
    destination: PathBuf,
}

impl AtomicFile {
    pub fn create(path: &Path) -> Result<Self> {
        // A link is followed, as a plain write would follow it.
        let destination = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let existing = destination.metadata().ok();
        ensure!(
            existing.as_ref().is_none_or(|metadata| metadata.is_file()),
            "{} is not a regular file; give the path of a file to write",
            path.display()
        );
        let (file, temporary) = tempfile::Builder::new()
            .prefix(".lexmill-")
            .make_in(folder_of(&destination), |name| File::create_new(name))
            .for_path(path)?
            .into_parts();
        if let Some(metadata) = existing {
            file.set_permissions(metadata.permissions()).for_path(path)?;
        }
        Ok(Self { writer: BufWriter::with_capacity(1 << 16, file), temporary, destination })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write_all(bytes).for_path(&self.destination)
    }

    pub fn copy_from(&mut self, source: &mut File) -> Result<()> {
        io::copy(source, &mut self.writer).map(drop).for_path(&self.destination)
    }

    /// Waits until what was written is on the disk.
    pub fn sync(&mut self) -> Result<()> {
        let flushed = self.writer.flush();
        flushed.and_then(|()| self.writer.get_ref().sync_data()).for_path(&self.destination)
    }

    /// Puts the file in its place. Call [`Self::sync`] first if it must outlast a power cut.
    pub fn commit(self) -> Result<()> {
        self.writer.into_inner().map_err(io::Error::from).for_path(&self.destination)?;
        self.temporary
            .persist(&self.destination)
            .map_err(io::Error::from)
            .for_path(&self.destination)
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Replaces `path`, durably, with what `fill` writes. On any failure the old file stays.
pub fn save(path: &Path, fill: impl FnOnce(&mut AtomicFile) -> Result<()>) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    fill(&mut file)?;
    file.sync()?;
    file.commit()
}
