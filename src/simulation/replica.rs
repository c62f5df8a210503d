//! A controller: what `runtime::driver` does around the engine, with each exchange with etcd as a step of its own.

use super::etcd::{LeaderKey, check_limits};
use super::world::{Author, World};
use super::{ensure, violated};
use crate::model::{Revision, Timestamp};
use crate::runtime::Engine;
use crate::state::Cluster;
use crate::store::Batch;
use crate::store::election::Answer;

#[derive(Default)]
pub(super) struct Replica {
    pub mirror: Cluster,
    holder: Option<LeaderKey>,
    role: Role,
    call: Option<Call>,
    /// For how many more ticks its watch delivers nothing.
    pub stalled: u32,
}

#[derive(Default)]
enum Role {
    #[default]
    Follower,
    Elected(Revision),
    Leader(Revision, Box<Engine>),
}

enum Call {
    Sent(Transaction),
    /// `None` when the fence had moved.
    Answered(Option<Answer>),
}

pub(super) struct Transaction {
    sender: usize,
    batch: Batch,
    fence: Revision,
}

impl Replica {
    pub fn engine(&self) -> Option<&Engine> {
        if let Role::Leader(_, engine) = &self.role { Some(engine) } else { None }
    }

    pub fn is_follower(&self) -> bool {
        matches!(self.role, Role::Follower)
    }

    pub fn is_calling(&self) -> bool {
        self.call.is_some()
    }
}

impl World {
    /// The next timer of whoever leads.
    pub(super) fn next_due(&self) -> Option<Timestamp> {
        self.replicas.iter().filter_map(|replica| replica.engine()?.next_due()).min()
    }

    /// Takes the leader key if it is free, or moves the fence if the key is its own.
    pub(super) fn claim(&mut self, index: usize) {
        if self.replicas[index].is_follower() && self.etcd.leader.is_none_or(|key| key.holder == index) {
            let revision = self.etcd.next_revision();
            self.note(|| format!("controller {index} claims the leader key"));
            self.commit(Author::Loops(index), Vec::new(), Some(LeaderKey { holder: index, sequence: 0, revision }));
            self.replicas[index].role = Role::Elected(revision);
        }
    }

    /// Delivers whole revisions to the mirror.
    pub(super) fn watch(&mut self, index: usize, most: usize) {
        let replica = &mut self.replicas[index];
        if replica.is_follower() || replica.stalled > 0 || replica.mirror.revision() == self.etcd.revision() {
            return;
        }
        for _ in 0..most {
            let Some(commit) = self.etcd.after(replica.mirror.revision()) else { break };
            replica.mirror.advance_to(Revision(replica.mirror.revision().0 + 1));
            for (key, stored) in commit.contents() {
                let observed = replica.mirror.apply(key, stored);
                if let Role::Leader(_, engine) = &mut replica.role {
                    engine.observe(&replica.mirror, &observed, self.now);
                }
            }
            replica.holder = commit.leader;
        }
        match (&mut replica.role, replica.holder.filter(|key| key.holder == index)) {
            (Role::Leader(_, engine), Some(key)) => engine.confirm(&mut replica.mirror, key.sequence, self.now),
            (Role::Elected(fence) | Role::Leader(fence, _), None) if replica.mirror.revision() >= *fence => {
                self.step_down(index)
            }
            _ => {}
        }
    }

    /// Lets the loops decide, and sends what waits.
    pub(super) fn decide(&mut self, index: usize, most: usize) {
        let replica = &mut self.replicas[index];
        if let Role::Elected(fence) = replica.role
            && replica.mirror.revision() >= fence
        {
            let engine = Engine::new(&self.loops, &replica.mirror, self.now, self.rng.u128(..));
            replica.role = Role::Leader(fence, Box::new(engine));
        }
        let Role::Leader(fence, engine) = &mut replica.role else { return };
        let steps = (0..most).take_while(|_| engine.step(&mut replica.mirror, self.now)).count();
        if let Some((name, key)) = engine.failing().next() {
            violated("no loop fails", format!("{name} failed on {key}"));
        }
        if steps > 0 && replica.mirror.revision() < self.etcd.revision() {
            self.history.count("rounds of decisions on a stale mirror");
        }
        if let Some(batch) = engine.next_batch() {
            ensure!(replica.call.is_none(), "one transaction in flight", "controller {index} sends a second");
            let (number, seen) = (batch.sequence, replica.mirror.revision());
            replica.call = Some(Call::Sent(Transaction { sender: index, batch, fence: *fence }));
            self.note(|| format!("controller {index}, at revision {seen}, sends transaction {number}"));
        }
    }

    /// The transaction in flight reaches etcd.
    pub(super) fn arrive(&mut self, index: usize) {
        if let Some(Call::Sent(transaction)) = self.replicas[index].call.take_if(|call| matches!(call, Call::Sent(_))) {
            self.replicas[index].call = Some(Call::Answered(self.transact(transaction)));
        }
    }

    /// etcd's answer reaches the controller.
    pub(super) fn answer(&mut self, index: usize) {
        let replica = &mut self.replicas[index];
        match (replica.call.take_if(|call| matches!(call, Call::Answered(_))), &mut replica.role) {
            (None, _) => {}
            (Some(Call::Answered(Some(answer))), Role::Leader(fence, engine)) => {
                *fence = answer.fence;
                engine.answered(&mut replica.mirror, answer.written_at, &answer.landed, self.now);
            }
            _ => self.step_down(index),
        }
    }

    /// What it has sent stays on its way, and may arrive at any time.
    pub(super) fn step_down(&mut self, index: usize) {
        self.note(|| format!("controller {index} steps down"));
        let replica = &mut self.replicas[index];
        if let Role::Leader(_, engine) = std::mem::take(&mut replica.role) {
            if engine.has_unsent_parts() {
                self.history.count("terms that ended with parts unsent");
            }
            engine.resign(&mut replica.mirror);
        }
        match replica.call.take() {
            Some(Call::Sent(transaction)) => self.stragglers.push(transaction),
            Some(Call::Answered(_)) => self.history.count("answers lost"),
            None => {}
        }
    }

    /// As `Candidacy::commit` has it: the fence first, and every child's guards before any write.
    pub(super) fn transact(&mut self, Transaction { sender, batch, fence }: Transaction) -> Option<Answer> {
        check_limits(&batch);
        let Some(key) = self.etcd.leader.filter(|key| key.revision == fence) else {
            self.history.count("transactions fenced off");
            return None;
        };
        let landed: Vec<bool> = batch.parts.iter().map(|part| self.etcd.guards_hold(&part.change)).collect();
        if landed.contains(&false) {
            self.history.count("transactions with a failed child");
            self.note(|| format!("of transaction {} these parts land: {landed:?}", batch.sequence));
        }
        let moved = LeaderKey { holder: sender, sequence: batch.sequence, revision: self.etcd.next_revision() };
        let key = if batch.only_deletes() { key } else { moved };
        let parts = batch.parts.into_iter().zip(&landed).filter(|(_, landed)| **landed);
        let writes = parts.flat_map(|(part, _)| part.change.writes).collect();
        let written_at = self.commit(Author::Loops(sender), writes, Some(key));
        Some(Answer { fence: key.revision, written_at, landed })
    }
}
