//! Opening files: decompression, and decoding to UTF-8.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs::Encoding;

use super::transcode::decoded;
use crate::runtime::{IoContext, Result, ensure, invalid};

pub type Stream = Box<dyn Read + Send>;

/// The bytes of a file, decompressed if it is gzip, bzip2, xz or zstd. `-` is standard input.
pub fn open_bytes(path: &Path) -> Result<Stream> {
    let file: Stream = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).for_path(path)?),
    };
    let mut reader = BufReader::new(file);
    Ok(match reader.fill_buf().for_path(path)? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
        // The mark of a first block, or of the end of an empty file.
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]
        | [b'B', b'Z', b'h', _, 0x17, b'r', b'E', ..] => {
            Box::new(bzip2::bufread::MultiBzDecoder::new(reader))
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(reader))
        }
        // pzstd starts with a frame to be skipped.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(reader).for_path(path)?;
            // As `zstd --long=31` needs. The window's pages are touched only as text fills them.
            decoder.window_log_max(31).for_path(path)?;
            Box::new(decoder)
        }
        _ => Box::new(reader),
    })
}

/// The text of a file, decoded as its BOM or `encoding` says. With neither, the bytes pass
/// through unchecked: hand them to [`utf8`].
pub fn open_text(path: &Path, encoding: Option<&str>) -> Result<Stream> {
    let encoding = other_encoding(encoding)?;
    decoded(open_bytes(path)?, encoding).for_path(path)
}

/// The encoding with this label, unless that is UTF-8.
pub fn other_encoding(label: Option<&str>) -> Result<Option<&'static Encoding>> {
    let named = |label: &str| {
        Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| invalid!("the encoding {label:?} is not supported"))
    };
    Ok(label.map(named).transpose()?.filter(|&found| found != encoding_rs::UTF_8))
}

/// What to do with a file that starts so, if it only holds its text. A tar archive is valid UTF-8.
fn container(start: &[u8]) -> Option<&'static str> {
    match (start, start.get(257..265)) {
        ([b'P', b'K', 3, 4, ..], _) | (_, Some(b"ustar\x0000" | b"ustar  \0")) => {
            Some("it is an archive; unpack it first")
        }
        ([b'P', b'A', b'R', b'1', 0x15, ..], _) => Some("it is Parquet; name it .parquet"),
        _ => None,
    }
}

/// Checks a block of a file, which starts on line `first_line`.
pub fn utf8<'a>(bytes: &'a [u8], path: &Path, first_line: usize) -> Result<&'a str> {
    if let Some(remedy) = container(bytes).filter(|_| first_line == 1) {
        return Err(invalid!("{}: {remedy}", path.display()));
    }
    let remedy = "if the file has another encoding, name it with encoding= (--encoding)";
    let text = simdutf8::compat::from_utf8(bytes).map_err(|error| {
        let line = first_line
            + memchr::memchr_iter(line_end(bytes), &bytes[..error.valid_up_to()]).count();
        invalid!(
            "{}, line {line}: not UTF-8, or not in the encoding given; {remedy}",
            path.display()
        )
    })?;
    // Latin text in UTF-16 is valid UTF-8 too, and would be misread in silence.
    ensure!(
        first_line > 1
            || !matches!(bytes, [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..]),
        "{}, line 1: every other byte is zero, as in UTF-16 with no BOM; {remedy}",
        path.display()
    );
    Ok(text)
}

pub fn read_to_string(path: &Path, encoding: Option<&str>) -> Result<String> {
    let mut bytes = Vec::with_capacity(path.metadata().map_or(0, |file| file.len() as usize));
    open_text(path, encoding)?.read_to_end(&mut bytes).for_path(path)?;
    utf8(&bytes, path, 1)?;
    Ok(String::from_utf8(bytes).expect("checked above"))
}

/// The byte that ends the lines of a text that starts so. Old Macs, and Excel there, use a lone CR.
pub fn line_end(start: &[u8]) -> u8 {
    let before_last = &start[..start.len().saturating_sub(1)];
    if start.contains(&b'\n') || !before_last.contains(&b'\r') { b'\n' } else { b'\r' }
}

/// The lines of a text, without the byte that ends them.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(char::from(line_end(text.as_bytes())))
}

/// Appends UTF-8 in which surrogates may be encoded. Each of them becomes one U+FFFD.
pub fn push_replacing_surrogates(text: &mut String, bytes: &[u8]) {
    if let Ok(valid) = simdutf8::basic::from_utf8(bytes) {
        return text.push_str(valid);
    }
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        // A surrogate is 0xED and two more bytes, which come as three invalid chunks.
        if chunk.invalid() == [0xed] {
            text.push(char::REPLACEMENT_CHARACTER);
        }
    }
}
