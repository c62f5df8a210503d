//! Commands that run to their end, or beside the test.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

use rustix::process::Signal;

use super::{processes, signal, wait_for, wait_some};

/// What a finished command left.
#[derive(Clone, Debug)]
pub struct Output {
    /// The exit code, or 128 plus the signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts success, and gives stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "the command failed\n{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts failure, and gives stderr.
    #[track_caller]
    pub fn err(self) -> String {
        assert_ne!(self.code, 0, "the command succeeded\n{}{}", self.stdout, self.stderr);
        self.stderr
    }

    /// Asserts success, and reads stdout as JSON.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.ok()).unwrap()
    }
}

/// Runs a command to its end, within the deadline.
#[track_caller]
pub fn run(command: &mut Command, stdin: &str) -> Output {
    Background::start(command, stdin).finish()
}

/// A running command. Dropping it kills it and its descendants.
pub struct Background {
    what: String,
    child: Child,
    stdout: File,
    stderr: File,
}

impl Background {
    #[track_caller]
    pub fn start(command: &mut Command, stdin: &str) -> Self {
        // Files, unlike pipes, never fill up and need no thread to drain them.
        let [mut input, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
        input.write_all(stdin.as_bytes()).unwrap();
        input.rewind().unwrap();
        let what = format!("{command:?}");
        let child =
            command.stdin(input).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot run {what}: {error}")), what, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    /// Waits until `text` is in stdout or stderr.
    #[track_caller]
    pub fn wait_for_output(&self, text: &str) {
        wait_for(&format!("{text:?} from {}", self.what), || (self.stdout() + &self.stderr()).contains(text));
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, which: Signal) {
        if self.is_running() {
            signal(self.pid(), which);
        }
    }

    /// Waits for it to exit.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        let status = wait_some(&format!("the end of {}", self.what), || self.child.try_wait().unwrap());
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap();
        Output { code, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if self.is_running() {
            let tree = processes::trees(|process| process.pid == self.pid());
            tree.iter().for_each(|process| signal(process.pid, Signal::KILL));
            let _ = self.child.wait();
            if std::thread::panicking() {
                eprintln!("--- {}\n{}\n{}", self.what, tail(&self.stdout()), tail(&self.stderr()));
            }
        }
    }
}

fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len().try_into().unwrap()];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into()
}

pub(super) fn tail(text: &str) -> &str {
    text.rmatch_indices('\n').nth(30).map_or(text, |(position, _)| &text[position + 1..]).trim_end()
}

/// Writes past libtest's capture, so that a green run does not hide what it left out.
pub fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI may not skip this test: {why}");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("\nSKIPPED {test}: {why}\n").as_bytes()).unwrap();
}
