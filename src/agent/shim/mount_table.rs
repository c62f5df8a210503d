//! Reads `/proc/self/mountinfo`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::{fs, io};

pub struct Mounted {
    /// The folder of its file system that it shows.
    pub root: PathBuf,
    pub point: PathBuf,
    pub kind: String,
    /// The file system's own, with commas between them.
    pub options: String,
}

pub fn read() -> io::Result<Vec<Mounted>> {
    Ok(parse(&fs::read("/proc/self/mountinfo")?))
}

pub fn parse(table: &[u8]) -> Vec<Mounted> {
    let mounted = |line: &[u8]| {
        let mut fields = line.split(|byte| *byte == b' ');
        let (root, point) = (unescape(fields.nth(3)?), unescape(fields.next()?));
        let mut rest = fields.skip_while(|field| *field != b"-").map(String::from_utf8_lossy);
        Some(Mounted { root, point, kind: rest.nth(1)?.into(), options: rest.nth(1)?.into() })
    };
    table.split(|byte| *byte == b'\n').filter_map(mounted).collect()
}

/// White space and backslashes are written as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}
