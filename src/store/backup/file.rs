//! The backup file, in JSON lines: a header, each key, and a trailer with their count and a checksum.
//!
//! Every later release must read what this writes. See `docs/backup.md`.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use super::is_transient;
use crate::model::{Format, Revision, Timestamp};
use crate::store::{Raw, format};

const KIND: &str = "OrchBackup";
const VERSION: u64 = 1;
/// Far more than etcd takes in a value, however that is escaped.
const LONGEST_LINE: usize = 64 << 20;
const NOT_A_BACKUP: &str = "it is not a file that `orchctl backup` wrote; unpack it first if it is compressed";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Header {
    kind: String,
    /// Of the file.
    version: u64,
    /// Of the keys in it.
    format: u32,
    pub cluster: String,
    pub revision: i64,
    pub taken_at: Timestamp,
}

impl Header {
    pub(super) fn new(stored: &Format, revision: Revision, taken_at: Timestamp) -> Self {
        let (format, cluster) = (stored.version, stored.metadata.uid.clone());
        Self { kind: KIND.into(), version: VERSION, format, cluster, revision: revision.0, taken_at }
    }

    fn read(line: &[u8]) -> Result<Self, String> {
        let fields: serde_json::Value = serde_json::from_slice(line).map_err(|_| NOT_A_BACKUP)?;
        if fields["kind"] != KIND {
            return Err(NOT_A_BACKUP.into());
        }
        for (field, known) in [("version", VERSION), ("format", format::VERSION.into())] {
            if let Some(newer) = fields[field].as_u64().filter(|number| *number > known) {
                return Err(format!("it has {field} {newer} and this orchctl knows only {known}: upgrade it"));
            }
        }
        serde_json::from_value(fields).map_err(|error| format!("its first line is damaged: {error}"))
    }
}

/// A key, without the cluster's prefix, and its value.
pub(crate) struct Entry {
    pub(super) key: String,
    pub(super) value: Vec<u8>,
    /// When it was last written. Only their order outlasts a restore.
    pub(super) revision: i64,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    Text { key: String, revision: i64, value: String },
    Binary { key: String, revision: i64, base64: String },
    Trailer { keys: u64, sha256: String },
}

/// What the trailer vouches for: all lines before it.
struct Tally {
    keys: u64,
    digest: Context,
}

impl Tally {
    fn new() -> Self {
        Self { keys: 0, digest: Context::new(&SHA256) }
    }

    fn add(&mut self, line: &[u8]) {
        self.digest.update(line);
        self.digest.update(b"\n");
    }

    fn sha256(&self) -> String {
        self.digest.clone().finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

pub(super) struct Writer(Tally);

impl Writer {
    pub fn begin(header: &Header) -> (Self, Vec<u8>) {
        let (mut writer, mut text) = (Self(Tally::new()), Vec::new());
        writer.write(header, &mut text);
        (writer, text)
    }

    pub fn add(&mut self, Raw { key, value, revision: Revision(revision), .. }: Raw, text: &mut Vec<u8>) {
        let line = match String::from_utf8(value) {
            Ok(value) => Line::Text { key, revision, value },
            Err(damaged) => Line::Binary { key, revision, base64: BASE64_STANDARD.encode(damaged.as_bytes()) },
        };
        self.0.keys += 1;
        self.write(&line, text);
    }

    pub fn end(mut self, text: &mut Vec<u8>) {
        let trailer = Line::Trailer { keys: self.0.keys, sha256: self.0.sha256() };
        self.write(&trailer, text);
    }

    fn write(&mut self, line: &impl Serialize, text: &mut Vec<u8>) {
        // Strings and integers leave serde_json nothing to refuse.
        let line = serde_json::to_vec(line).unwrap_or_default();
        self.0.add(&line);
        text.extend(line);
        text.push(b'\n');
    }
}

/// Checks a backup that comes in pieces of any size. No entry is to be trusted until [`Reader::finish`] succeeds.
pub(crate) struct Reader {
    unfinished: Vec<u8>,
    lines: u64,
    header: Option<Header>,
    tally: Tally,
    last_key: Option<String>,
    has_format: bool,
    has_ended: bool,
}

impl Reader {
    pub fn new() -> Self {
        let (unfinished, tally) = (Vec::new(), Tally::new());
        Self { unfinished, lines: 0, header: None, tally, last_key: None, has_format: false, has_ended: false }
    }

    /// Gives the entries that `bytes` complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Vec<Entry>, String> {
        let mut entries = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.unfinished.len() > LONGEST_LINE {
                entries.extend(self.end_line()?);
            }
        }
        Ok(entries)
    }

    /// Gives the header and the number of keys, if the backup is whole.
    pub fn finish(mut self) -> Result<(Header, u64), String> {
        let last_line = self.end_line();
        match self.header {
            None => Err(last_line.err().unwrap_or("it is empty".into())),
            Some(_) if !self.has_ended => Err(format!("it is cut short after {} keys", self.tally.keys)),
            Some(_) if !self.has_format => Err(format!("it has no `{}` key", format::KEY)),
            Some(header) => last_line.map(|_| (header, self.tally.keys)),
        }
    }

    fn end_line(&mut self) -> Result<Option<Entry>, String> {
        let whole = std::mem::take(&mut self.unfinished);
        self.lines += 1;
        // What copying it as text may have added does not count.
        let line = whole.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&whole).trim_ascii();
        if line.is_empty() {
            return Ok(None);
        }
        let entry = match self.header {
            Some(_) => self.read(line).map_err(|why| format!("line {} {why}", self.lines))?,
            None => {
                self.header = Some(Header::read(line)?);
                None
            }
        };
        self.tally.add(line);
        Ok(entry)
    }

    /// Its errors quote no value, which may be confidential.
    fn read(&mut self, line: &[u8]) -> Result<Option<Entry>, &'static str> {
        const DAMAGED: &str = "is damaged or cut short";
        if self.has_ended {
            return Err("comes after the end of the backup");
        }
        let entry = match serde_json::from_slice(line).map_err(|_| DAMAGED)? {
            Line::Text { key, revision, value } => Entry { key, revision, value: value.into_bytes() },
            Line::Binary { key, revision, base64 } => {
                Entry { key, revision, value: BASE64_STANDARD.decode(base64).map_err(|_| DAMAGED)? }
            }
            Line::Trailer { keys, sha256 } => {
                self.has_ended = (keys, sha256) == (self.tally.keys, self.tally.sha256());
                let mismatch = "has a count or checksum that does not match: the backup was damaged or edited";
                return if self.has_ended { Ok(None) } else { Err(mismatch) };
            }
        };
        if is_transient(&entry.key) || entry.key == format::RESTORE_KEY {
            return Err("has a key that no backup holds");
        }
        if self.last_key.replace(entry.key.clone()).is_some_and(|last| last == entry.key) {
            return Err("repeats a key");
        }
        if entry.key == format::KEY {
            let stored = format::decode(&entry.value).ok().map(|stored| stored.metadata.uid);
            self.has_format = stored.as_ref() == self.header.as_ref().map(|header| &header.cluster);
            if !self.has_format {
                return Err("has a `format` key that does not agree with the first line");
            }
        }
        self.tally.keys += 1;
        Ok(Some(entry))
    }
}
