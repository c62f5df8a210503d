//! From the bytes that editors and shells save to plain text.

use super::{Fault, MAX_FILE_BYTES};

/// The text of a UTF-8 or UTF-16 file, with `\n` for line ends and no byte order marks.
pub(super) fn decode(bytes: &[u8]) -> Result<String, Fault> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Fault::new(1, format!("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            return Err(Fault::new(1, "the file is UTF-32; save it as UTF-8"));
        }
        [0xff, 0xfe, ..] | [1..0x80, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..0x80, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let line = last_line(&bytes[..error.utf8_error().valid_up_to()]);
            Fault::new(line, "this line is not UTF-8; save the file as UTF-8")
        })?,
    };
    // Files joined by `cat` have a mark at the start of each part.
    let text =
        text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
    // The YAML parser would take a NUL for the end of the file.
    match text.bytes().position(|byte| byte < b' ' && byte != b'\t' && byte != b'\n') {
        Some(at) => {
            let (line, code) = (last_line(&text.as_bytes()[..at]), text.as_bytes()[at]);
            Err(Fault::new(line, format!("control character U+{code:04X}; write it as \"\\u{code:04x}\" or remove it")))
        }
        None => Ok(text),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Fault> {
    let (pairs, rest) = bytes.as_chunks();
    let mut text = String::new();
    let broken = |text: &str| Fault::new(last_line(text.as_bytes()), "broken UTF-16; save the file as UTF-8");
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| broken(&text))?);
    }
    if rest.is_empty() { Ok(text) } else { Err(broken(&text)) }
}

fn last_line(text: &[u8]) -> usize {
    1 + text.iter().filter(|byte| **byte == b'\n').count()
}
