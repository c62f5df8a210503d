//! Every measure, beside Nomad's if it is installed.

use clap::{Parser, ValueEnum};
use serde_json::{Value, json};

use crate::figures::{attempt, median};
use crate::{Benchmark, nomad, table};

#[derive(clap::Args)]
pub struct Options {
    /// Run only these
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<Measure>,
    /// Tiny sizes and single runs, which only show that the measures work
    #[arg(long)]
    quick: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measure {
    /// 100 jobs of 100 on 1,000 nodes, and the nodes that they use
    Place,
    /// etcd alone
    Ceiling,
    /// 100 jobs of 100, spread over racks
    Spread,
    /// 2,000 jobs of 1
    SmallJobs,
    /// 10 jobs of 1,000, spread over racks
    LargeJobs,
    /// The time to start a task, and the memory of tasks and of an idle agent
    Start,
    /// Peak memory with 100,000 allocations on 10,000 nodes
    Memory,
    /// A million allocations
    Scale,
    /// 1,000 agents that hold leases, watch and report
    Live,
}

impl Measure {
    fn name(self) -> String {
        self.to_possible_value().unwrap().get_name().into()
    }

    /// The arguments with which this program runs it alone.
    fn arguments(self, quick: bool) -> &'static str {
        let (full, tiny) = match self {
            Self::Place => ("place", "place --nodes 20 --jobs 4 --count 10"),
            Self::Ceiling => ("ceiling", "ceiling --keys 2000"),
            Self::Spread => ("place --spread --timeout 480", "place --nodes 20 --jobs 4 --count 10 --spread"),
            Self::SmallJobs => ("place --jobs 2000 --count 1", "place --nodes 20 --jobs 20 --count 1"),
            Self::LargeJobs => ("place --jobs 10 --count 1000 --spread", "place --nodes 20 --jobs 1 --spread"),
            Self::Start => ("start", "start --runs 2 --tasks 2"),
            Self::Memory => ("place --nodes 10000 --jobs 1000 --timeout 900", "place --nodes 50 --jobs 5 --count 20"),
            Self::Scale => ("scale", "scale --nodes 20 --jobs 8 --count 50 --applies 5 --lose 1 --purge 2 --grace 1"),
            Self::Live => ("live", "live --agents 5 --jobs 2 --count 10"),
        };
        if quick { tiny } else { full }
    }

    fn is_short(self) -> bool {
        !matches!(self, Self::Memory | Self::Scale | Self::Live)
    }

    /// What Nomad runs for it to be compared with. Nomad does not finish the largest, so its first row stands in.
    fn yardstick(self) -> Option<Self> {
        match self {
            Self::LargeJobs | Self::Scale => Some(Self::Place),
            Self::Ceiling | Self::Live => None,
            same => Some(same),
        }
    }
}

pub fn run(options: &Options) -> Value {
    let has_nomad = nomad::is_installed();
    let (mut ours, mut theirs) = (json!({}), json!({}));
    for measure in Measure::value_variants().iter().filter(|one| options.only.is_empty() || options.only.contains(one))
    {
        let mut arguments = measure.arguments(options.quick).to_owned();
        let allocation_bytes = ours.pointer("/place/allocation_bytes").and_then(Value::as_f64);
        if let Some(bytes) = allocation_bytes.filter(|_| *measure == Measure::Ceiling) {
            arguments += &format!(" --value-bytes {bytes}");
        }
        let runs = if measure.is_short() && !options.quick { 3 } else { 1 };
        ours[measure.name()] = median_of((0..runs).map(|_| run_one("orch", &arguments, Benchmark::run)).collect());

        if let Some(other) = measure.yardstick().filter(|other| has_nomad && theirs.get(other.name()).is_none()) {
            theirs[other.name()] = run_one("Nomad", other.arguments(options.quick), |benchmark| match benchmark {
                Benchmark::Place(options) => nomad::place(options),
                Benchmark::Start(options) => nomad::start(options),
                _ => unreachable!("Nomad has no such measure"),
            });
        }
    }
    let is_complete = |side: &Value| side.as_object().unwrap().values().all(|result| result["complete"] == true);
    let mut result = json!({
        "command": "all",
        "build": if cfg!(debug_assertions) { "debug" } else { "release" },
        "cores": std::thread::available_parallelism().map(usize::from).ok(),
        "quick": options.quick,
        "complete": is_complete(&ours) && is_complete(&theirs),
        "orch": ours,
        "nomad": has_nomad.then_some(theirs),
    });
    let rows = table::rows(&result);
    println!("{}", table::text(&rows, has_nomad));
    if options.quick {
        println!("--quick ran tiny sizes in place of those named, so these figures say nothing.");
    }
    result["table"] = json!(rows);
    result
}

fn run_one(who: &str, arguments: &str, run: impl FnOnce(&Benchmark) -> Value) -> Value {
    eprintln!("{who}: {arguments}");
    let words = ["cluster"].into_iter().chain(arguments.split(' '));
    let result = attempt(|| run(&Benchmark::try_parse_from(words).unwrap_or_else(|error| panic!("{error}"))));
    eprintln!("  {result}");
    result
}

/// Each figure's median, and the runs themselves. It is complete only if they all are.
fn median_of(mut runs: Vec<Value>) -> Value {
    if runs.len() == 1 {
        return runs.remove(0);
    }
    let mut result = runs.iter().find(|run| run["complete"] != true).unwrap_or(&runs[0]).clone();
    if result["complete"] == true {
        for (name, value) in result.as_object_mut().unwrap() {
            let figures: Option<Vec<f64>> = runs.iter().map(|run| run[name].as_f64()).collect();
            let middle = figures.map(median);
            if let Some(run) = runs.iter().find(|run| middle.is_some() && run[name].as_f64() == middle) {
                *value = run[name].clone();
            }
        }
    }
    result["each_run"] = runs.into();
    result
}
