//! Turns a stream of text in any encoding into UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::open::Stream;

/// Stands for bytes that are not valid. The check for UTF-8 then finds it, and names its line,
/// whereas U+FFFD would pass for text.
const INVALID: u8 = 0xff;

/// The text as its BOM or else `encoding` says, without the BOM. UTF-8 passes through unchecked.
pub fn decoded(mut bytes: Stream, encoding: Option<&'static Encoding>) -> io::Result<Stream> {
    let mut start = Vec::new();
    bytes.by_ref().take(3).read_to_end(&mut start)?;
    let (encoding, mark) = Encoding::for_bom(&start).unwrap_or((encoding.unwrap_or(UTF_8), 0));
    let bytes = Box::new(Cursor::new(start.split_off(mark)).chain(bytes));
    if encoding == UTF_8 {
        return Ok(bytes);
    }
    let decoder = Some(encoding.new_decoder_without_bom_handling());
    Ok(Box::new(Transcoder { bytes: BufReader::new(bytes), decoder, text: Cursor::default() }))
}

struct Transcoder {
    bytes: BufReader<Stream>,
    /// `None` after the last byte.
    decoder: Option<Decoder>,
    text: Cursor<Vec<u8>>,
}

impl Read for Transcoder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let (bytes, mut text) = (self.bytes.fill_buf()?, vec![0; 1 << 14]);
            let is_last = bytes.is_empty();
            let (outcome, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut text, is_last);
            self.bytes.consume(read);
            text.truncate(written);
            text.extend(matches!(outcome, DecoderResult::Malformed(..)).then_some(INVALID));
            self.decoder.take_if(|_| is_last);
            self.text = Cursor::new(text);
        }
        self.text.read(out)
    }
}
