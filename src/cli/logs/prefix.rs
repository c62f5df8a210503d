//! Whole lines, each behind the name of who said it.

/// A longer line is cut into several, so that a task that never ends one cannot fill memory.
const LONGEST_LINE: usize = 1 << 20;

pub(super) struct Prefixer {
    prefix: String,
    unfinished: Vec<u8>,
}

impl Prefixer {
    pub fn new(speaker: &str) -> Self {
        Self { prefix: format!("[{}] ", crate::cli::output::escape(speaker)), unfinished: Vec::new() }
    }

    /// The lines that this chunk completes.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        let mut lines = Vec::new();
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.unfinished.len() >= LONGEST_LINE {
                lines.extend(self.flush());
            }
        }
        lines
    }

    /// What is left, as a line.
    pub fn flush(&mut self) -> Vec<u8> {
        match std::mem::take(&mut self.unfinished).as_slice() {
            [] => Vec::new(),
            [text @ .., b'\n'] | text => [self.prefix.as_bytes(), text, b"\n"].concat(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_whole_wherever_the_chunks_end() {
        let mut lines = Prefixer::new("a\x1b");
        assert_eq!(lines.push(b"on"), b"");
        assert_eq!(lines.push(b"e\n\n\xfftw"), b"[a\\u{1b}] one\n[a\\u{1b}] \n");
        assert_eq!(lines.flush(), b"[a\\u{1b}] \xfftw\n");
        assert_eq!(lines.flush(), b"");
        assert!(lines.push(&vec![b'x'; LONGEST_LINE]).ends_with(b"x\n"));
    }
}
