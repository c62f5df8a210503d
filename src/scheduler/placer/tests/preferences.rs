use super::*;

fn spread(targets: &[(&str, u8)]) -> Value {
    let targets: Vec<Value> =
        targets.iter().map(|(value, percent)| json!({"value": value, "percent": percent})).collect();
    json!({"spreads": [{"attribute": "meta.rack", "targets": targets}]})
}

#[test]
fn a_spread_is_exact_where_it_can_be_and_stays_so_through_updates_and_scaling() {
    let mut rig = Rig::new(&["a1", "b1", "b2", "b3", "c1"]);
    let targets = spread(&[("a", 70), ("b", 30)]);
    for (count, cpu, expected) in
        [(10, "10m", "aaaaaaabbb"), (10, "20m", "aaaaaaabbb"), (4, "20m", "aaab"), (20, "20m", "aaaaaaaaaaaaaabbbbbb")]
    {
        rig.apply("job", &service(count, cpu, targets.clone()));
        assert_eq!(rig.racks("job"), expected);
    }
    rig.apply("even", &service(6, "10m", spread(&[])));
    assert_eq!(rig.racks("even"), "aabbcc");
    rig.apply("rest", &service(8, "10m", spread(&[("b", 50)])));
    assert_eq!(rig.racks("rest"), "aabbbbcc");
}

#[test]
fn a_new_spread_moves_nothing_until_instances_are_replaced() {
    let mut rig = Rig::new(&["a"]);
    rig.apply("job", &service(4, "10m", json!({})));
    rig.node("b", json!({}));
    rig.apply("job", &service(4, "10m", spread(&[])));
    assert_eq!(rig.racks("job"), "aaaa");
    rig.apply("job", &service(4, "20m", spread(&[])));
    assert_eq!(rig.racks("job"), "aabb");
}

#[test]
fn a_spread_overflows_to_values_with_a_share_then_to_others_then_to_nodes_without_one() {
    let mut rig = Rig::new(&["a", "b1", "b2", "c"]);
    rig.node("0", json!({"meta": {}}));
    for (count, expected) in [(3, "abb"), (4, "abbc"), (5, "0abbc")] {
        rig.apply("job", &service(count, "600m", spread(&[("a", 90), ("b", 10)])));
        assert_eq!(rig.racks("job"), expected);
    }
}

#[test]
fn affinities_decide_before_packing_and_are_weighed_against_spreads() {
    let liking = |rack, weight| json!({"affinities": [{"attribute": "meta.rack", "value": rack, "weight": weight}]});
    let mut rig = Rig::new(&["a", "b"]);
    rig.apply("drawn", &service(3, "100m", liking("b", 1)));
    rig.apply("repelled", &service(3, "10m", liking("b", -1)));
    rig.apply("weak", &with(service(6, "10m", spread(&[])), liking("b", 40)));
    rig.apply("strong", &with(service(6, "10m", spread(&[])), liking("b", 100)));
    rig.apply("overflowing", &service(2, "600m", liking("b", 100)));
    let racks = ["drawn", "repelled", "weak", "strong", "overflowing"].map(|job| rig.racks(job));
    assert_eq!(racks, ["bbb", "aaa", "aaabbb", "aabbbb", "ab"]);
}

#[test]
fn the_clusters_algorithm_picks_the_fullest_node_or_the_emptiest() {
    let mut rig = Rig::new(&["a", "b"]);
    ["one", "two"].into_iter().for_each(|job| rig.apply(job, &service(1, "100m", json!({}))));
    rig.configure(json!({"algorithm": "spread"}));
    rig.apply("three", &service(1, "100m", json!({})));
    assert_eq!(["one", "two", "three"].map(|job| rig.racks(job)), ["a", "a", "b"]);
}

#[test]
fn a_sticky_instance_is_replaced_on_its_node_while_it_fits_there() {
    let sticky = |cpu| service(1, cpu, json!({"ephemeralDisk": {"sticky": true}}));
    let mut rig = Rig::new(&["a", "b"]);
    rig.apply("sticky", &sticky("100m"));
    rig.apply("plain", &service(1, "300m", json!({})));
    let failed = rig.fail("sticky");
    rig.fail("plain");
    assert_eq!(rig.running("sticky")[0].spec().replaces.as_deref(), Some(failed.id()));
    rig.apply("sticky", &sticky("200m"));
    assert_eq!(["sticky", "plain"].map(|job| rig.racks(job)), ["a", "b"]);

    rig.node("c", json!({"capacity": {"cpu": "2", "memory": "4Gi"}}));
    rig.apply("sticky", &sticky("1500m"));
    assert_eq!(rig.racks("sticky"), "c");
}
