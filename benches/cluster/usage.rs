//! What processes have used, from /proc.

use std::fs::read_to_string;

/// User and system time, over all threads.
pub fn cpu_seconds(pid: u32) -> f64 {
    let stat = read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let from_state = stat.rsplit_once(") ").unwrap().1.split(' ');
    let ticks: f64 = from_state.skip(11).take(2).map(|field| field.parse::<f64>().unwrap()).sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}

pub fn peak_rss_mib(pid: u32) -> f64 {
    let status = read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
}
