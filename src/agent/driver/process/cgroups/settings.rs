//! A task's resources in the terms of either version of cgroups.

use std::collections::BTreeSet;
use std::path::Path;

use super::layout::Layout;

#[derive(Clone, Copy)]
pub(in crate::agent::driver::process) struct Limits {
    pub cpu_millis: u64,
    pub memory: u64,
    pub soft_memory: Option<u64>,
}

pub(super) struct Setting<'a> {
    pub parent: &'a Path,
    pub file: &'static str,
    pub value: String,
    /// Kernels can be built without it.
    pub optional: bool,
}

/// In the order to write them. One core weighs as much as a cgroup does by default.
pub(super) fn of(layout: &Layout, limits: Limits) -> Vec<Setting<'_>> {
    let Limits { cpu_millis, memory, soft_memory } = limits;
    let (cpu_parent, memory_parent) = (layout.cpu.as_path(), layout.memory.as_path());
    let settings = if layout.unified {
        vec![
            (cpu_parent, "cpu.weight", Some((cpu_millis / 10).clamp(1, 10_000)), false),
            (memory_parent, "memory.max", Some(memory), false),
            (memory_parent, "memory.low", soft_memory, false),
            (memory_parent, "memory.swap.max", Some(0), true),
        ]
    } else {
        vec![
            (cpu_parent, "cpu.shares", Some((cpu_millis.saturating_mul(1024) / 1000).clamp(2, 262_144)), false),
            (memory_parent, "memory.limit_in_bytes", Some(memory), false),
            (memory_parent, "memory.soft_limit_in_bytes", soft_memory, false),
            // It counts memory and swap together.
            (memory_parent, "memory.memsw.limit_in_bytes", Some(memory), true),
            (memory_parent, "memory.swappiness", Some(0), true),
            // A parent may have turned the OOM killer off, and the task would then hang at its limit.
            (memory_parent, "memory.oom_control", Some(0), true),
        ]
    };
    let setting = |(parent, file, value, optional): (_, _, Option<u64>, _)| {
        Some(Setting { parent, file, value: value?.to_string(), optional })
    };
    settings.into_iter().filter_map(setting).collect()
}

/// When every core is pinned, the other tasks still have to run somewhere.
pub(super) fn shared_cores(all: BTreeSet<u16>, pinned: &BTreeSet<u16>) -> BTreeSet<u16> {
    Some(&all - pinned).filter(|left| !left.is_empty()).unwrap_or(all)
}

/// Reads a list such as `0-2,5`.
pub(super) fn parse_cores(list: &str) -> BTreeSet<u16> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse::<u16>().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}

pub(super) fn core_list(cores: &BTreeSet<u16>) -> String {
    cores.iter().map(u16::to_string).collect::<Vec<_>>().join(",")
}
