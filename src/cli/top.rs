//! `top`.

use std::cmp::Reverse;

use anyhow::{Result, bail};

use super::kind::{self, Kind};
use super::node::has_ended;
use super::output::{self, Exit};
use super::session::Session;
use super::table::{row, table};
use super::text::{memory, share, short_id};
use crate::client::Query;
use crate::model::{Allocation, AllocationUsage, Bytes, Cpu, Job, Node, NodeUsage, Resources};

const UNKNOWN: &str = "-";

#[derive(clap::Subcommand)]
pub(super) enum Top {
    /// Whole machines, beside what is reserved on them
    #[command(aliases = ["node", "no"])]
    Nodes(Nodes),
    /// Allocations that have not ended, beside what is reserved for them
    #[command(aliases = ["allocation", "allocs", "alloc"])]
    Allocations(Allocations),
}

#[derive(clap::Args)]
pub(super) struct Nodes {
    /// Only this node
    name: Option<String>,
    #[command(flatten)]
    order: Order,
}

#[derive(clap::Args)]
pub(super) struct Allocations {
    /// Only this allocation, or those of job/NAME
    #[arg(value_name = "ALLOC", conflicts_with_all = ["job", "all_namespaces"])]
    name: Option<String>,
    /// Only those of this job
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Only those on this node
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Print a row for each running task
    #[arg(long)]
    tasks: bool,
    #[command(flatten)]
    order: Order,
}

#[derive(clap::Args)]
struct Order {
    /// Put the highest first
    #[arg(long, value_name = "RESOURCE")]
    sort_by: Option<Measure>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Measure {
    Cpu,
    Memory,
}

struct Row {
    cells: Vec<String>,
    used: Option<Resources>,
    /// Why there are no figures.
    message: String,
}

impl Top {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        match self {
            Self::Nodes(nodes) => nodes.run(session).await?,
            Self::Allocations(allocations) => allocations.run(session).await?,
        }
        Ok(Exit::Success)
    }
}

impl Nodes {
    async fn run(self, session: &Session) -> Result<()> {
        let query = match &self.name {
            Some(name) => Query::all().name(&session.resolve::<Node>(name).await?.metadata.name),
            None => Query::all(),
        };
        let rows = session.client.node_usage(&query).await?.into_iter().map(node_row).collect();
        self.order.print("NAME CPU CPU% CPU-RESERVED MEMORY MEMORY% MEMORY-RESERVED", rows)
    }
}

fn node_row(NodeUsage { name, machine, reserved, capacity, message }: NodeUsage) -> Row {
    let cells = row![
        name,
        known(machine.map(|it| millicores(it.used.cpu))),
        known(machine.map(|it| share(it.used.cpu.as_millis(), it.total.cpu.as_millis()))),
        format!("{}/{}", millicores(reserved.cpu), millicores(capacity.cpu)),
        known(machine.map(|it| rounded(it.used.memory))),
        known(machine.map(|it| share(it.used.memory.get(), it.total.memory.get()))),
        format!("{}/{}", rounded(reserved.memory), rounded(capacity.memory)),
    ];
    Row { cells, used: machine.map(|it| it.used), message }
}

impl Allocations {
    async fn run(self, session: &Session) -> Result<()> {
        let mut all = session.client.allocation_usage(&self.query(session).await?).await?;
        all.sort_by_cached_key(|it| (it.namespace.clone(), it.job.clone(), it.group.clone(), it.index));
        let headings = format!(
            "{} ID JOB SLOT NODE {} CPU CPU-RESERVED MEMORY MEMORY-RESERVED MEMORY-LIMIT",
            if self.all_namespaces { "NAMESPACE" } else { "" },
            if self.tasks { "TASK" } else { "" },
        );
        self.order.print(&headings, all.iter().flat_map(|usage| self.rows(usage)).collect())
    }

    async fn query(&self, session: &Session) -> Result<Query> {
        let mut query = if self.all_namespaces { Query::all() } else { Query::namespace(session.namespace()) };
        let mut job = self.job.clone();
        if self.name.is_some() {
            match kind::one_target(self.name.as_slice(), "top allocations", &[Kind::Allocation, Kind::Job])? {
                (Kind::Job, name) => job = Some(name),
                (_, name) => {
                    let allocation: Allocation = session.resolve(&name).await?;
                    if has_ended(&allocation) {
                        bail!("allocation {} has ended, and uses nothing", allocation.metadata.name);
                    }
                    query = query.name(&allocation.metadata.name);
                }
            }
        }
        if let Some(job) = job {
            if !self.all_namespaces {
                session.resolve::<Job>(&job).await?;
            }
            query = query.field("spec.jobRef.name", &job);
        }
        Ok(self.node.iter().fold(query, |query, node| query.field("spec.nodeName", node)))
    }

    fn rows(&self, usage: &AllocationUsage) -> Vec<Row> {
        let line = |task: &str, used: Option<Resources>, reserved: Resources, limit: Option<Bytes>| {
            let mut cells = Vec::from_iter(self.all_namespaces.then(|| usage.namespace.clone()));
            let slot = format!("{}[{}]", usage.group, usage.index);
            cells.extend(row![short_id(&usage.name), usage.job, slot, usage.node_name]);
            cells.extend(self.tasks.then(|| task.to_owned()));
            cells.extend([
                known(used.map(|used| millicores(used.cpu))),
                millicores(reserved.cpu),
                known(used.map(|used| rounded(used.memory))),
                rounded(reserved.memory),
                known(limit.map(rounded)),
            ]);
            Row { cells, used, message: usage.message.clone() }
        };
        if self.tasks && !usage.tasks.is_empty() {
            return usage
                .tasks
                .iter()
                .map(|(name, it)| line(name, Some(it.used), it.reserved, it.memory_limit))
                .collect();
        }
        let limit: Option<u64> = usage.tasks.values().map(|task| task.memory_limit.map(Bytes::get)).sum();
        vec![line(UNKNOWN, usage.used(), usage.reserved, limit.filter(|sum| *sum > 0).map(Bytes::new))]
    }
}

impl Order {
    fn print(&self, headings: &str, mut rows: Vec<Row>) -> Result<()> {
        if rows.is_empty() {
            output::note("No resources found.");
            return Ok(());
        }
        let amount = |used: Resources| match self.sort_by? {
            Measure::Cpu => Some(used.cpu.as_millis()),
            Measure::Memory => Some(used.memory.get()),
        };
        rows.sort_by_key(|row| Reverse(row.used.and_then(amount)));
        let last = if rows.iter().all(|row| row.message.is_empty()) { "" } else { "MESSAGE" };
        let rows = rows.into_iter().map(|Row { cells, message, .. }| [cells, vec![message]].concat());
        output::lines(table(&format!("{headings} {last}"), rows))
    }
}

fn known(figure: Option<String>) -> String {
    figure.unwrap_or_else(|| UNKNOWN.into())
}

fn millicores(cpu: Cpu) -> String {
    format!("{}m", cpu.as_millis())
}

fn rounded(bytes: Bytes) -> String {
    match bytes.get() >> 10 {
        kibibytes @ 1..1024 => format!("{kibibytes}Ki"),
        _ => memory(bytes),
    }
}
