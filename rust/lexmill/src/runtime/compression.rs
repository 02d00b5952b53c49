//! Compresses output as its file name asks.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use super::{IoContext, Result};

/// `bytes` as a part of the file at `path`. All four formats allow parts that were compressed alone
/// to be joined, so threads can share the work.
pub fn compress_for<'a>(path: &Path, bytes: Cow<'a, [u8]>) -> Result<Cow<'a, [u8]>> {
    let suffix = path.extension().unwrap_or_default().to_ascii_lowercase();
    let mut encoder: Box<dyn Read> = match suffix.to_str() {
        Some("gz") => Box::new(flate2::bufread::GzEncoder::new(&*bytes, Default::default())),
        Some("bz2") => Box::new(bzip2::bufread::BzEncoder::new(&*bytes, Default::default())),
        Some("xz") => Box::new(liblzma::bufread::XzEncoder::new(&*bytes, 2)),
        Some("zst" | "zstd") => {
            Box::new(zstd::stream::read::Encoder::with_buffer(&*bytes, 0).for_path(path)?)
        }
        _ => return Ok(bytes),
    };
    let mut compressed = Vec::new();
    encoder.read_to_end(&mut compressed).for_path(path)?;
    Ok(compressed.into())
}
