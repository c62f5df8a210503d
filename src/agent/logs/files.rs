//! Reads a stream's rotated files.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::agent::shim::rotation::LogFiles;

const CHUNK: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    file: u64,
    offset: u64,
}

pub(super) fn end(files: &LogFiles) -> Position {
    let file = files.numbers().last().copied().unwrap_or(0);
    Position { file, offset: files.path(file).metadata().map_or(0, |it| it.len()) }
}

/// Where the last `lines` lines before `end` begin. An unfinished last line counts as one.
pub(super) fn start_of_tail(files: &LogFiles, end: Position, mut lines: usize) -> io::Result<Position> {
    if lines == 0 {
        return Ok(end);
    }
    let (mut buffer, mut at_last_byte) = (vec![0; CHUNK], true);
    for number in files.numbers().into_iter().rev().filter(|number| *number <= end.file) {
        let Some(file) = open(files, number)? else { break };
        let mut left = if number == end.file { end.offset } else { file.metadata()?.len() };
        while left > 0 {
            let chunk = &mut buffer[..CHUNK.min(usize::try_from(left).unwrap_or(CHUNK))];
            left -= chunk.len() as u64;
            file.read_exact_at(chunk, left)?;
            for (index, byte) in chunk.iter().enumerate().rev() {
                if !std::mem::take(&mut at_last_byte) && *byte == b'\n' {
                    lines -= 1;
                    if lines == 0 {
                        return Ok(Position { file: number, offset: left + index as u64 + 1 });
                    }
                }
            }
        }
    }
    Ok(Position::default())
}

pub(super) struct Reader {
    files: LogFiles,
    position: Position,
    /// Kept open, so that rotation cannot take the rest of it away.
    current: Option<File>,
}

impl Reader {
    pub fn new(files: LogFiles, position: Position) -> Self {
        Self { files, position, current: None }
    }

    /// The next bytes before `end`; none when it is reached. Files that were rotated away are skipped.
    pub fn read(&mut self, end: Position) -> io::Result<Vec<u8>> {
        while self.position < end {
            let Position { file: number, offset } = self.position;
            if self.current.is_none() {
                self.current = open(&self.files, number)?;
            }
            if let Some(file) = &self.current {
                let left = if number == end.file { end.offset - offset } else { u64::MAX };
                let mut chunk = vec![0; CHUNK.min(usize::try_from(left).unwrap_or(CHUNK))];
                let length = file.read_at(&mut chunk, offset)?;
                if length > 0 {
                    chunk.truncate(length);
                    self.position.offset += length as u64;
                    return Ok(chunk);
                }
            }
            let Some(next) = self.files.numbers().into_iter().find(|next| *next > number) else { break };
            (self.position, self.current) = (Position { file: next, offset: 0 }, None);
        }
        Ok(Vec::new())
    }
}

fn open(files: &LogFiles, number: u64) -> io::Result<Option<File>> {
    match File::open(files.path(number)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::shim::rotation::{Limits, LogWriter};

    fn read_from(files: &LogFiles, start: Position) -> String {
        let mut reader = Reader::new(files.clone(), start);
        let chunks = std::iter::repeat_with(|| reader.read(end(files)).unwrap()).take_while(|chunk| !chunk.is_empty());
        String::from_utf8(chunks.flatten().collect()).unwrap()
    }

    proptest::proptest! {
        #[test]
        fn what_is_kept_is_the_end_of_the_output_without_gaps(
            runs in proptest::collection::vec("[ab\n]{0,20}", 0..6),
            count in 1..4u64,
            file_size in 1..12u64,
            lines in 0..6usize,
        ) {
            let folder = tempfile::tempdir().unwrap();
            let files = LogFiles { folder: folder.path().into(), stream: "stdout" };
            for run in &runs {
                LogWriter::new(files.clone(), Limits { files: count, file_size }).append(run.as_bytes()).unwrap();
            }
            let (all, kept) = (runs.concat(), read_from(&files, Position::default()));
            assert!(all.ends_with(&kept));
            assert!(kept.len() as u64 <= count * file_size);
            assert!(kept == all || kept.len() as u64 > (count - 1) * file_size);

            let kept: Vec<&str> = kept.split_inclusive('\n').collect();
            let tail = read_from(&files, start_of_tail(&files, end(&files), lines).unwrap());
            assert_eq!(tail, kept[kept.len().saturating_sub(lines)..].concat());
        }
    }
}
