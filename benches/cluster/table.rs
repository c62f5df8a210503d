//! The results of `all` beside their targets.

use serde::Serialize;
use serde_json::Value;

use self::Target::{AtMost, Fraction, Times, Unset};
use crate::figures::rounded;

#[derive(Clone, Copy)]
enum Target {
    Unset,
    AtMost(f64),
    /// At least so many times Nomad's figure of that path.
    Times(f64, &'static str),
    /// At most one in so many of Nomad's same figure.
    Fraction(f64),
}

const FIRST_ROW: &str = "place/placements_per_second";
const SHARE: &str = "ceiling/share";

/// Each row's label, the path of its figure among the results, and its target.
#[rustfmt::skip]
const ROWS: &[(&str, &str, Target)] = &[
    ("placements/s: 1,000 nodes, 100 jobs of 100", FIRST_ROW, Times(30.0, FIRST_ROW)),
    ("  the same, spread over 10 racks", "spread/placements_per_second", Times(50.0, "spread/placements_per_second")),
    ("  2,000 jobs of 1", "small-jobs/placements_per_second", Times(8.0, "small-jobs/placements_per_second")),
    ("  10 jobs of 1,000, spread (Nomad: first row)", "large-jobs/placements_per_second", Times(15.0, FIRST_ROW)),
    ("apply to first instruction, p50 ms", "start/start_p50_ms", Fraction(6.0)),
    ("PSS per running task, MiB", "start/pss_per_task_mib", Fraction(40.0)),
    ("idle agent RSS, MiB", "start/idle_client_rss_mib", Fraction(4.0)),
    ("peak MiB: 10,000 nodes, 100,000 allocations", "memory/server_peak_rss_mib", Fraction(3.0)),
    ("nodes used by the first row", "place/nodes_used", Fraction(1.0)),
    ("etcd alone, keys/s", "ceiling/keys_per_second", Unset),
    ("  the first row as a share of that, %", SHARE, Unset),
    ("a million: placements/s (Nomad: first row)", "scale/place/placements_per_second", Times(15.0, FIRST_ROW)),
    ("  peak MiB", "scale/place/server_peak_rss_mib", AtMost(12.0 * 1024.0)),
    ("  one small apply, p50 ms", "scale/small_apply/p50_ms", Unset),
    ("    times that on a hundredth", "scale/small_apply_time_ratio", AtMost(3.0)),
    ("  one small apply, CPU ms", "scale/small_apply/cpu_ms", Unset),
    ("    times that on a hundredth", "scale/small_apply_cpu_ratio", AtMost(3.0)),
    ("  get one job's allocations, ms", "scale/get/p50_ms", Unset),
    ("  a standby from cold to ready, s", "scale/new_leader/standby_ready_seconds", Unset),
    ("  a new leader's first placement, ms", "scale/new_leader/first_placement_ms", Unset),
    ("  replacing 100 lost nodes, s", "scale/lost_nodes/seconds", Unset),
    ("    of which the grace, s", "scale/lost_nodes/grace_seconds", Unset),
    ("  GC after purging 100 jobs, s", "scale/purge/seconds", Unset),
    ("1,000 live agents: apply to all healthy, s", "live/seconds_to_healthy", Unset),
    ("  leases lapsed", "live/leases_lapsed", AtMost(0.0)),
    ("  a small job during a large one, ms", "live/small_job_ms", AtMost(1000.0)),
];

#[derive(Serialize)]
pub struct Row {
    measure: &'static str,
    path: &'static str,
    orch: Option<f64>,
    nomad: Option<f64>,
    /// orch's figure over Nomad's.
    ratio: Option<f64>,
    target: String,
    /// Empty if there is nothing to judge by.
    verdict: &'static str,
}

/// The rows of the measures that were run.
pub fn rows(result: &Value) -> Vec<Row> {
    let was_run = |path: &str| result["orch"].get(measure_of(path)).is_some();
    let rows = ROWS.iter().filter(|(_, path, _)| was_run(path) && (*path != SHARE || was_run(FIRST_ROW)));
    rows.map(|&(measure, path, target)| row(result, measure, path, target)).collect()
}

fn row(result: &Value, measure: &'static str, path: &'static str, target: Target) -> Row {
    let ours = |path| figure(&result["orch"], path);
    let orch = match path {
        SHARE => ours(FIRST_ROW).zip(ours("ceiling/keys_per_second")).map(|(rate, most)| rounded(100.0 * rate / most)),
        _ => ours(path),
    };
    let (their_path, wording) = match target {
        Unset => (None, String::new()),
        AtMost(most) => (None, format!("≤ {most}")),
        Times(times, path) => (Some(path), format!("≥ {times}×")),
        Fraction(1.0) => (Some(path), "≤ 1×".into()),
        Fraction(parts) => (Some(path), format!("≤ 1/{parts}")),
    };
    let nomad = their_path.and_then(|path| figure(&result["nomad"], path));
    let is_met = orch.and_then(|orch| match target {
        Unset => None,
        AtMost(most) => Some(orch <= most),
        Times(times, _) => nomad.map(|nomad| orch >= nomad * times),
        Fraction(parts) => nomad.map(|nomad| orch * parts <= nomad),
    });
    let verdict = match is_met {
        _ if orch.is_none() => "failed",
        _ if nomad.is_none() && their_path.is_some() && !result["nomad"].is_null() => "Nomad failed",
        _ if result["quick"] == true => "",
        Some(true) => "met",
        Some(false) => "missed",
        None => "",
    };
    let ratio = orch.zip(nomad).map(|(orch, nomad)| orch / nomad);
    Row { measure, path, orch, nomad, ratio, target: wording, verdict }
}

fn measure_of(path: &str) -> &str {
    path.split('/').next().unwrap()
}

/// Only a figure whose own run is complete counts.
fn figure(results: &Value, path: &str) -> Option<f64> {
    let (run, name) = path.rsplit_once('/').unwrap();
    results.pointer(&format!("/{run}")).filter(|run| run["complete"] == true)?[name].as_f64()
}

pub fn text(rows: &[Row], has_nomad: bool) -> String {
    let line = |[measure, orch, nomad, ratio, target, verdict]: [&str; 6]| {
        let comparison = if has_nomad { format!(" {nomad:>9} {ratio:>8}") } else { String::new() };
        format!("{measure:<46} {orch:>9}{comparison} {target:>9}  {verdict}").trim_end().to_owned()
    };
    let cells = |row: &Row| {
        let [orch, nomad] = [row.orch, row.nomad].map(|figure| figure.map(number).unwrap_or_default());
        let ratio = row.ratio.map(|it| if it < 1.0 { format!("1/{:.1}", 1.0 / it) } else { format!("{it:.1}×") });
        line([row.measure, &orch, &nomad, &ratio.unwrap_or_default(), &row.target, row.verdict])
    };
    let heading = line(["measure", "orch", "Nomad", "ratio", "target", ""]);
    [heading].into_iter().chain(rows.iter().map(cells)).collect::<Vec<_>>().join("\n")
}

fn number(value: f64) -> String {
    let decimals = match value {
        _ if value >= 100.0 || value.fract() == 0.0 => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}
