//! GPT-2's spelling of bytes as printable characters.

const fn is_printable(byte: usize) -> bool {
    matches!(byte, 0x21..=0x7e | 0xa1..=0xac | 0xae..=0xff)
}

/// Printable bytes stand for themselves; the others take the code points from U+0100 on.
static CHARS: [char; 256] = {
    let (mut chars, mut byte, mut next) = (['\0'; 256], 0, 0x100);
    while byte < 256 {
        chars[byte] = char::from_u32(if is_printable(byte) { byte as u32 } else { next }).unwrap();
        next += !is_printable(byte) as u32;
        byte += 1;
    }
    chars
};

static BYTES: [Option<u8>; 0x144] = {
    let (mut bytes, mut byte) = ([None; 0x144], 0);
    while byte < 256 {
        bytes[CHARS[byte] as usize] = Some(byte as u8);
        byte += 1;
    }
    bytes
};

#[inline]
pub fn char_of(byte: u8) -> char {
    CHARS[usize::from(byte)]
}

#[inline]
pub fn byte_of(char: char) -> Option<u8> {
    *BYTES.get(char as usize)?
}

pub fn spell(bytes: &[u8]) -> impl Iterator<Item = char> {
    bytes.iter().map(|&byte| char_of(byte))
}

/// The UTF-8 of each of `CHARS`, and its length.
static UTF8: [([u8; 2], u8); 256] = {
    let (mut table, mut byte) = ([([0; 2], 0); 256], 0);
    while byte < 256 {
        table[byte].1 = CHARS[byte].encode_utf8(&mut table[byte].0).len() as u8;
        byte += 1;
    }
    table
};

/// Appends the UTF-8 of [`spell`], with no branch on the width of each character.
#[inline]
pub fn write_spelling(bytes: &[u8], out: &mut Vec<u8>) {
    let mut end = out.len();
    out.resize(end + 2 * bytes.len(), 0);
    let room = &mut out[..];
    for (utf8, len) in bytes.iter().map(|&byte| UTF8[usize::from(byte)]) {
        room[end..end + 2].copy_from_slice(&utf8);
        end += usize::from(len);
    }
    out.truncate(end);
}

/// Appends the bytes that `token` spells. If it is not such a spelling, appends nothing and fails.
pub fn unspell(token: &str, bytes: &mut Vec<u8>) -> bool {
    let start = bytes.len();
    let spelled = token.chars().all(|char| byte_of(char).map(|byte| bytes.push(byte)).is_some());
    if !spelled {
        bytes.truncate(start);
    }
    spelled
}
