//! Everything in one run, and how its time passes.

use std::sync::Arc;

use fastrand::Rng;

use super::agent::Agent;
use super::always::Witness;
use super::blueprint::{Blueprint, Themes};
use super::etcd::{Etcd, LeaderKey};
use super::history::{History, describe};
use super::replica::{Replica, Transaction};
use super::violated;
use crate::controllers::{
    DeploymentLoop, GcAges, GcLoop, JobStatusLoop, NodeLoop, PeriodicLoop, RestartTurnLoop, SchedulerLoop,
};
use crate::model::{Duration, Revision, Timestamp};
use crate::runtime::Reconciler;
use crate::state::{Change, Context, Write};

const STEPS: usize = 200;
/// Longer than most loops wait to let a burst of changes cost one decision.
pub(super) const MOMENT: Duration = Duration::from_millis(250);
const MOST_ROUNDS: usize = 5000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Author {
    /// Those of the controller with this number.
    Loops(usize),
    Api,
    Agent,
}

pub(super) struct World {
    pub themes: Themes,
    pub rng: Rng,
    pub now: Timestamp,
    pub etcd: Etcd,
    pub loops: Vec<Arc<dyn Reconciler>>,
    pub replicas: [Replica; 2],
    pub agents: Vec<Agent>,
    pub blueprints: Vec<Blueprint>,
    /// Transactions whose senders have given up on them.
    pub stragglers: Vec<Transaction>,
    /// What the API has decided and etcd has not received yet.
    pub api_writes: Vec<Change>,
    /// Whether faults have stopped, so that no task crashes any more.
    pub is_calm: bool,
    pub witness: Witness,
    pub history: History,
}

impl World {
    pub fn new(seed: u64, keeps_history: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        // Under a low limit, a plan for a few allocations is cut up as one for thousands is.
        let limit = pick(&mut rng, &[None, None, Some(16), Some(8)]);
        Change::lower_transaction_limit(limit);
        let ages = if rng.bool() { GcAges::default() } else { GcAges::all(Duration::from_secs(rng.u64(20..120))) };
        let loops: Vec<Arc<dyn Reconciler>> = vec![
            Arc::new(SchedulerLoop),
            Arc::new(DeploymentLoop),
            Arc::new(NodeLoop { grace: Duration::from_secs(10) }),
            Arc::new(JobStatusLoop),
            Arc::new(GcLoop { ages }),
            Arc::new(PeriodicLoop),
            Arc::new(RestartTurnLoop),
        ];
        let themes = Themes { quota: seed % 4 == 3, placement: rng.bool(), launches: rng.u8(..3) == 0 };
        let agents = (0..rng.usize(3..=5)).map(|number| Agent::new(number, themes, &mut rng)).collect();
        let may_be_large = limit.is_none() && rng.u8(..64) == 0;
        let mut blueprints: Vec<Blueprint> = Vec::new();
        let jobs = if themes.placement || themes.launches { rng.usize(2..=3) } else { pick(&mut rng, &[1, 2, 2, 3]) };
        for name in ["a", "b", "c"].into_iter().take(jobs) {
            blueprints.push(Blueprint::new(name, may_be_large && name == "a", themes, blueprints.last(), &mut rng));
        }
        Self {
            themes,
            rng,
            now: Timestamp::from_unix_millis(1000),
            etcd: Etcd::default(),
            loops,
            replicas: Default::default(),
            agents,
            blueprints,
            stragglers: Vec::new(),
            api_writes: Vec::new(),
            is_calm: false,
            witness: Witness::default(),
            history: History::new(keeps_history),
        }
    }

    pub fn run(&mut self) {
        self.configure();
        if self.themes.quota {
            self.set_quota();
        }
        self.come_to_rest();
        for _ in 0..STEPS {
            self.take_step();
            match self.rng.u8(..60) {
                0 => self.come_to_rest(),
                1..32 => {}
                _ => (0..self.rng.u8(1..3)).for_each(|_| self.tick()),
            }
        }
        self.note(|| "FAULTS STOP".into());
        self.is_calm = true;
        for agent in &mut self.agents {
            agent.is_reachable |= self.rng.bool();
        }
        self.suspend_schedules();
        self.settle_and_check();
        self.compare_preview_with_rollout();
        self.purge_everything();
    }

    pub fn note(&mut self, line: impl FnOnce() -> String) {
        self.history.note(self.now, line);
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    pub fn context(&mut self) -> Context {
        Context::new(self.now, self.now, self.rng.u128(..))
    }

    /// Every write to etcd goes through here, and is checked. `None` if nothing changed.
    pub fn commit(&mut self, author: Author, writes: Vec<Write>, leader: Option<LeaderKey>) -> Option<Revision> {
        let observed = self.etcd.write(writes, leader)?;
        let revision = self.etcd.revision();
        for (key, record) in self.etcd.log.last().into_iter().flat_map(|commit| &commit.writes) {
            self.history.note(self.now, || format!("    r{revision} {author:?}: {}", describe(key, record.as_ref())));
        }
        self.history.count("commits");
        self.witness.check(&self.etcd.cluster, author, &observed, &mut self.history);
        Some(revision)
    }

    /// Commits for the API or an agent, if the guards hold.
    pub fn write(&mut self, author: Author, change: Change) {
        if self.etcd.guards_hold(&change) {
            self.commit(author, change.writes, self.etcd.leader);
        }
    }

    /// Some of what is under way goes a little further, in any order.
    pub fn tick(&mut self) {
        self.now = self.now + Duration::from_millis(self.rng.u64(..40));
        for _ in 0..8 {
            let (index, most) = (self.rng.usize(..2), pick(&mut self.rng, &[1, 3, 100]));
            let active = if self.replicas[index].is_follower() { 1 - index } else { index };
            match self.rng.u8(..16) {
                0..4 => self.watch(active, most),
                4..7 => self.decide(active, most),
                7..9 => self.arrive(active),
                9..11 => self.answer(active),
                11..13 => self.claim(index),
                13..15 => {
                    let agent = self.rng.usize(..self.agents.len());
                    self.run_agent(agent, false);
                }
                _ => self.deliver_late(),
            }
        }
        self.replicas.iter_mut().for_each(|replica| replica.stalled = replica.stalled.saturating_sub(1));
    }

    fn deliver_late(&mut self) {
        if let Some(change) = self.api_writes.pop() {
            self.write(Author::Api, change);
        } else if !self.stragglers.is_empty() {
            let transaction = self.stragglers.swap_remove(self.rng.usize(..self.stragglers.len()));
            if !self.one_in(4) && self.transact(transaction).is_some() {
                self.history.count("transactions that landed after their sender gave up");
            }
        }
    }

    /// Runs until nothing more happens without time passing, and then no loop may have anything to do.
    pub fn come_to_rest(&mut self) {
        self.replicas.iter_mut().for_each(|replica| replica.stalled = 0);
        for _ in 0..MOST_ROUNDS {
            let before = self.etcd.revision();
            self.deliver_late();
            let mut is_busy = (0..self.agents.len()).fold(false, |any, index| self.run_agent(index, true) | any);
            for index in 0..self.replicas.len() {
                self.claim(index);
                self.watch(index, usize::MAX);
                self.decide(index, 1000);
                is_busy |= self.replicas[index].is_calling();
                self.arrive(index);
                self.answer(index);
            }
            is_busy |= self.etcd.revision() > before || !self.api_writes.is_empty() || !self.stragglers.is_empty();
            is_busy |= self.replicas.iter().filter_map(Replica::engine).count() != 1;
            match self.next_due() {
                _ if is_busy => {}
                Some(due) if due <= self.now + MOMENT => self.now = due.max(self.now + MOMENT),
                _ => return self.check_nothing_is_forgotten(),
            }
        }
        violated("the cluster settles", format!("it is still busy after {MOST_ROUNDS} rounds"));
    }
}

pub(super) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
