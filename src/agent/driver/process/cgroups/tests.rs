//! What needs no kernel. Plain folders stand in for v2, which a machine with v1 cannot mount.

use super::*;
use crate::agent::shim::mount_table;

const LIMITS: Limits = Limits { cpu_millis: 250, memory: 2000, soft_memory: Some(1000) };

fn name(task: &str, pinned: bool) -> Name {
    Name { allocation: "a-1".into(), task: task.into(), run: 3, pinned }
}

fn fill(folder: &Path, files: &[(&str, &str)]) {
    fs::create_dir_all(folder).unwrap();
    files.iter().for_each(|(file, text)| fs::write(folder.join(file), text).unwrap());
}

fn choose_v2(top: &Path, own: &str) -> Result<Layout, String> {
    let table = format!("30 24 0:26 / {} rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n", top.display());
    Layout::choose(&mount_table::parse(table.as_bytes()), &format!("0::{own}\n"), "orch-n")
}

#[test]
fn a_name_is_read_as_it_was_written() {
    for name in [name("web", false), name("web.1.pinned", false), name("a.b", true)] {
        assert_eq!(Name::parse(&name.to_string()), Some(name));
    }
    assert_eq!(Name::parse("cgroup.procs"), None);
}

#[test]
fn v1_goes_under_the_agents_own_cgroups_even_beside_v2() {
    let table = b"1 0 0:1 /docker/c /no/such\\040place/memory rw - cgroup cgroup rw,memory\n\
        2 0 0:2 / /no/cpu,cpuacct rw master:1 - cgroup cgroup rw,cpu,cpuacct\n\
        3 0 0:3 / /no/unified rw - cgroup2 cgroup2 rw\n";
    let own = "4:memory:/docker/c/inner\n3:cpuset:/\n2:cpu,cpuacct:/a:b\n0::/\n";
    let layout = Layout::choose(&mount_table::parse(table), own, "orch-n").unwrap();
    assert_eq!(layout.memory, Path::new("/no/such place/memory/inner/orch-n"));
    assert_eq!((layout.unified, layout.cpu, layout.cpuset), (false, "/no/cpu,cpuacct/a:b/orch-n".into(), None));
    assert!(Layout::choose(&[], own, "orch-n").unwrap_err().contains("no cgroup hierarchy"));
}

#[test]
fn v2_goes_beside_a_delegated_agent_and_otherwise_at_the_top() {
    let top = tempfile::tempdir().unwrap();
    let (top, unit) = (top.path(), top.path().join("orch.service"));
    fill(top, &[("cgroup.controllers", "cpuset cpu io memory\n"), ("cgroup.subtree_control", "")]);
    fill(&unit, &[("cgroup.controllers", "cpu memory\n"), ("cgroup.subtree_control", "")]);

    let delegated = choose_v2(top, "/orch.service/orch-agent").unwrap();
    assert_eq!((delegated.parents(), &delegated.cpuset), ([unit.join("orch-n").as_path()].into(), &None));
    assert_eq!(fs::read_to_string(unit.join("cgroup.subtree_control")).unwrap(), "+cpu +memory");
    assert_eq!(choose_v2(top, "/orch.service").unwrap().cpuset, Some(top.join("orch-n")));

    fill(&unit, &[("cgroup.controllers", "cpuset memory\n")]);
    assert!(choose_v2(top, "/orch.service/orch-agent").unwrap_err().ends_with("has no cpu controller"));
}

#[test]
fn v2_is_given_limits_and_cores_and_tells_consumption() {
    let top = tempfile::tempdir().unwrap();
    fill(top.path(), &[("cgroup.controllers", "cpuset cpu memory"), ("cgroup.subtree_control", "")]);
    let layout = choose_v2(top.path(), "/").unwrap();
    let (parent, shared, pinned) = (layout.memory.clone(), name("shared", false), name("own", true));
    fill(&parent, &[("cgroup.subtree_control", ""), ("memory.low", ""), ("cpuset.cpus.effective", "0-2,5\n")]);
    for task in [&shared, &pinned] {
        fill(&task.under(&parent), &["cpu.weight", "memory.max", "memory.low", CORES].map(|file| (file, "")));
    }
    let cgroups = Cgroups { layout, keeps_parent: false, changing: Mutex::default() };
    let read = |task: &Name, file| fs::read_to_string(task.under(&parent).join(file)).unwrap();

    assert_eq!(cgroups.create(&shared, LIMITS, &[]).unwrap(), [shared.under(&parent).join("cgroup.procs")]);
    let written = ["cpu.weight", "memory.max", "memory.low", CORES].map(|file| read(&shared, file));
    assert_eq!(written, ["25", "2000", "1000", "0,1,2,5"]);
    fill(&shared.under(&parent), &[(CORES, "")]);
    cgroups.create(&pinned, LIMITS, &[2, 5]).unwrap();
    assert_eq!([read(&shared, CORES), read(&pinned, CORES)], ["0,1", "2,5"]);
    assert_eq!(cgroups.list(), [pinned, shared.clone()]);

    let stat = "anon 500\nfile 400\ninactive_file 100\nactive_file 200\n";
    fill(
        &shared.under(&parent),
        &[("cpu.stat", "usage_usec 1500\n"), ("memory.current", "900\n"), ("memory.stat", stat)],
    );
    let used = cgroups.consumption(&shared).unwrap();
    assert_eq!((used.cpu_time, used.memory), (Duration::from_micros(1500), 600));
}

#[test]
fn tasks_share_the_pinned_cores_only_when_no_other_is_left() {
    assert_eq!(settings::shared_cores([0, 1].into(), &[1].into()), [0].into());
    assert_eq!(settings::shared_cores([0, 1].into(), &[0, 1].into()), [0, 1].into());
}
