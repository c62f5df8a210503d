//! Loopback ports that no other test will use, in this process or another.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::RangeInclusive;

/// Below the kernel's ephemeral ports and an agent's default range.
const FIRST: u16 = 10_000;
const BLOCKS: u16 = 156;
const BLOCK: u16 = 64;

/// A block of 63 ports. Listening on the port before them is the claim, so the kernel settles races and ends the
/// claim with the process.
pub struct Ports {
    _claim: TcpListener,
    range: RangeInclusive<u16>,
}

impl Ports {
    pub fn reserve() -> Self {
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok();
        super::wait_some("a free block of ports", || {
            let base = FIRST + fastrand::u16(..BLOCKS) * BLOCK;
            let block = Self { _claim: listen(base)?, range: base + 1..=base + BLOCK - 1 };
            // Binding to find out would let a child that another thread is forking hold the port for a moment.
            let taken = |port| std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
            (!block.range.clone().any(taken)).then_some(block)
        })
    }

    /// Takes one port out of the block.
    pub fn take(&mut self) -> u16 {
        self.range.next().expect("the block of ports is used up")
    }

    /// What is left, as `--port-range` takes it.
    pub fn as_flag(&self) -> String {
        format!("{}-{}", self.range.start(), self.range.end())
    }
}
