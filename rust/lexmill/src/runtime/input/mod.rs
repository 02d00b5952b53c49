//! Text input: files and streams, cut into chunks that threads can share.

mod code_points;
mod json_lines;
mod open;
mod reader;
mod recut;
mod table;
mod texts;
mod transcode;

pub use code_points::push_code_points;
pub(crate) use json_lines::Append;
pub use open::{
    Stream, line_end, lines, open_bytes, open_text, other_encoding, push_replacing_surrogates,
    read_to_string, utf8,
};
pub use reader::{Block, Chunks, Layout, TextFile};
pub use recut::{Recut, Unit};
pub use texts::{Chunk, Part, Texts};
pub use transcode::decoded;

/// The usual size of a chunk: with its results, it stays in a core's own cache.
pub const CHUNK_BYTES: usize = 64 << 10;

/// Chunks of text, in order.
pub type Source<'a> = &'a mut dyn Iterator<Item = super::Result<Chunk>>;
