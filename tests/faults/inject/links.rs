//! Faults of the network, and a leader that is only late.

use std::time::Instant;

use super::{hold, wait_down, wait_for_successor};
use crate::harness::{Signal, wait_for};
use crate::record::StalePlan;
use crate::rig::network::{CONTROLLERS, Host, MEMBERS, NODES};
use crate::rig::relay::Trap;
use crate::rig::{Rig, etcd};

/// Only in a transaction that writes an allocation.
const PLAN: &str = r#""kind":"Allocation","#;

fn catch(rig: &Rig, trap: Trap, text: &str) {
    rig.relay.arm(trap, text);
    rig.workload.submit_batch(rig.wait_leader());
    wait_for("the relay to catch a transaction", || rig.relay.has_caught());
}

/// Lets the held plan through once a later one has landed.
fn release(rig: &mut Rig) {
    rig.history.catch_up();
    let tail = rig.history.tail();
    let allocations = || tail.under("allocations/").into_iter().map(|(key, _)| key);
    let before: Vec<String> = allocations().collect();
    wait_for("a leader to place something", || allocations().any(|key| !before.contains(&key)));
    rig.stale_plans.push(StalePlan { released_at: tail.position(), text: rig.relay.release() });
}

/// The leader stops with a plan on its way, which reaches etcd only once another leads.
pub fn pause_leader(rig: &mut Rig) -> String {
    let leader = rig.wait_leader();
    catch(rig, Trap::Hold, PLAN);
    rig.daemons.signal(leader, Signal::STOP);
    wait_for_successor(rig, leader);
    release(rig);
    rig.daemons.signal(leader, Signal::CONT);
    leader.to_string()
}

pub fn drop_replies(rig: &mut Rig) -> String {
    for text in [PLAN, r#""kind":"JobVersion","#, PLAN] {
        catch(rig, Trap::DropReply, text);
        hold(2);
    }
    "to a plan, an apply and another plan".into()
}

/// The leader keeps its lease, gives the plan up and decides again. Only the fence keeps the first one out.
pub fn delay_plan(rig: &mut Rig) -> String {
    catch(rig, Trap::Hold, PLAN);
    let caught = Instant::now();
    release(rig);
    format!("for {:.0?}", caught.elapsed())
}

pub fn cut_leader(rig: &mut Rig) -> String {
    let leader = rig.wait_leader();
    rig.network.cut(&[leader], &MEMBERS);
    wait_for_successor(rig, leader);
    hold(3);
    rig.network.heal();
    leader.to_string()
}

/// Its clients still reach it.
pub fn cut_etcd_member(rig: &mut Rig) -> String {
    let member = etcd::leading_member();
    rig.network.cut(&[member], &MEMBERS);
    hold(12);
    rig.network.heal();
    format!("{member}, which led")
}

pub fn cut_agent(rig: &mut Rig, node: Host) -> String {
    rig.cut_off(node);
    rig.network.cut(&[node], &Host::all());
    wait_down(rig, node);
    hold(2);
    rig.network.heal();
    node.to_string()
}

/// It outlasts the grace, and yet no node may be given up.
pub fn cut_all_agents(rig: &mut Rig) -> String {
    rig.network.cut(&NODES, &[MEMBERS, CONTROLLERS].concat());
    wait_for("every node's lease to run out", || rig.history.tail().under("nodeleases/").is_empty());
    hold(8);
    rig.network.heal();
    "until 8 s after their leases ran out".into()
}
