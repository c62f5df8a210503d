use super::*;
use crate::model::Role;

fn distinct_hosts() -> Value {
    json!({"constraints": [{"operator": "distinctHosts"}]})
}

fn at_most(per_rack: u32) -> Value {
    json!({"constraints": [{"attribute": "meta.rack", "operator": "distinctProperty", "value": per_rack.to_string()}]})
}

#[test]
fn each_node_is_counted_under_the_first_thing_that_it_lacks() {
    let mut rig = Rig::new(&["a"]);
    let able = json!({"abilities": {"sandbox": {"available": true}}});
    let with_volume =
        |read_only| with(able.clone(), json!({"volumes": {"data": {"path": "/d", "readOnly": read_only}}}));
    rig.node("b", json!({"pool": "edge"}));
    rig.node("c", json!({"abilities": {"sandbox": {"available": false, "message": "the agent is not root"}}}));
    rig.node("d", able.clone());
    rig.node("e", with_volume(true));
    rig.node("f", with_volume(false));
    let mut job = service(1, "100m", json!({"volumes": [{"name": "v", "source": "data"}]}));
    job["groups"][0]["tasks"][0]["process"]["sandbox"] = true.into();
    job["groups"][0]["tasks"][0]["resources"]["devices"] = json!({"gpu": 1});
    rig.apply("job", &job);
    let expected = json!({
        "a missing sandbox ability": 1, "node pool default": 1, "a missing sandbox ability (the agent is not root)": 1,
        "a missing host volume data": 1, "a read-only host volume data": 1, "too few gpu devices": 1,
    });
    assert_eq!(rig.obstacles("job"), expected);

    rig.node("e", with(with_volume(true), json!({"devices": {"gpu": ["0"]}})));
    job["groups"][0]["volumes"][0]["readOnly"] = true.into();
    rig.apply("job", &job);
    assert_eq!(rig.hosts("job"), ["e"]);
}

#[test]
fn a_limit_on_the_job_counts_every_group_and_one_on_a_group_only_its_own() {
    let two_groups = |fields: Value| json!({"groups": [group(2, "10m", fields.clone()), with(group(2, "10m", fields), json!({"name": "h"}))]});
    let mut rig = Rig::new(&["a1", "a2", "b1"]);
    rig.apply("job", &with(two_groups(json!({})), distinct_hosts()));
    assert_eq!(rig.hosts("job"), ["a1", "a2", "b1"]);
    assert_eq!(rig.obstacles("job"), json!({"constraint distinctHosts": 3}));

    rig.apply("groups", &two_groups(at_most(1)));
    assert_eq!((rig.racks("groups"), rig.obstacles("groups")), ("aabb".into(), json!({})));

    rig.node("c", json!({"meta": {}}));
    rig.apply("pairs", &service(5, "10m", at_most(2)));
    assert_eq!(rig.racks("pairs"), "aabb");
    assert_eq!(rig.obstacles("pairs"), json!({"constraint meta.rack distinctProperty 2": 4}));
}

#[test]
fn a_canary_shares_a_node_with_the_instance_that_it_replaces_only_if_it_must() {
    let job = |cpu| with(service(2, cpu, distinct_hosts()), json!({"update": {"canary": 2}}));
    let mut rig = Rig::new(&["a", "b", "c"]);
    rig.apply("job", &job("10m"));
    rig.apply("job", &job("20m"));
    let seats: Vec<_> = rig.running("job").iter().map(|it| (it.spec().role, it.node().to_owned())).collect();
    let expected = [(Role::Primary, "a"), (Role::Canary, "c"), (Role::Primary, "b"), (Role::Canary, "b")];
    assert_eq!(seats, expected.map(|(role, node)| (role, node.to_owned())));
    rig.promote("job");
    assert_eq!(rig.hosts("job"), ["b", "c"]);
}

#[test]
fn an_update_rolls_when_every_node_has_its_one_instance() {
    let mut rig = Rig::new(&["a", "b", "c"]);
    rig.apply("job", &service(3, "600m", distinct_hosts()));
    rig.apply("job", &service(3, "700m", distinct_hosts()));
    assert_eq!(rig.racks("job"), "abc");
    assert!(rig.running("job").iter().all(|alloc| alloc.version() == 2));
}

#[test]
fn a_new_limit_moves_the_surplus_alone_as_the_preview_says() {
    let mut rig = Rig::new(&["a"]);
    rig.apply("job", &service(3, "10m", json!({})));
    let first = rig.running("job").remove(0);
    rig.node("b", json!({}));
    let job = service(3, "10m", distinct_hosts());
    let said = rig.preview("job", &job);
    assert_eq!((said.plan["g"].in_place, said.plan["g"].replace, said.unplaced["g"].count), (1, 1, 1));

    rig.apply("job", &job);
    assert_eq!(rig.racks("job"), "aab", "what has nowhere to go keeps running");
    rig.node("c", json!({}));
    rig.settle();
    assert_eq!((rig.racks("job"), rig.running("job")[0].id()), ("abc".into(), first.id()));
}

#[test]
fn cores_and_devices_are_given_once_and_those_of_what_is_stopping_come_last() {
    let mut rig = Rig::new(&[]);
    let offer = json!({
        "capacity": {"cpu": "8", "memory": "4Gi"}, "cores": [2, 3, 4, 5, 6], "devices": {"gpu": ["x", "y", "z"]},
        "abilities": {"cores": {"available": true}},
    });
    rig.node("a", offer);
    let job = |count: u32, command: &str| {
        let task = |name, resources| json!({"name": name, "process": {"command": command}, "resources": resources});
        let tasks = [task("s", json!({"cores": 1})), task("t", json!({"cores": 1, "devices": {"gpu": 1}}))];
        service(count, "", json!({"tasks": tasks}))
    };
    let pinned = |rig: &Rig, index: usize| json!(rig.running("job")[index].spec().pinned);
    rig.apply("job", &job(1, "old"));
    assert_eq!(pinned(&rig, 0), json!({"s": {"cores": [2]}, "t": {"cores": [3], "devices": {"gpu": ["x"]}}}));
    rig.apply("job", &job(1, "new"));
    assert_eq!(pinned(&rig, 0), json!({"s": {"cores": [4]}, "t": {"cores": [5], "devices": {"gpu": ["y"]}}}));
    rig.apply("job", &job(3, "new"));
    assert_eq!((rig.racks("job"), rig.obstacles("job")), ("aa".into(), json!({"insufficient free cores": 1})));

    let mut twin = crate::model::Allocation::clone(&rig.running("job")[0].object);
    twin.metadata.name = "twin".into();
    let twin = Record::from(twin);
    rig.cluster.apply(twin.key(), Stored::Value(twin));
    let broken: Vec<String> = audit(&rig.cluster).into_iter().map(|finding| finding.invariant).collect();
    assert!(["no core twice", "no device twice"].iter().all(|name| broken.contains(&name.to_string())), "{broken:?}");
}
