use super::*;

/// An affinity that every node meets changes no choice, but has the placer rank them all.
#[test]
fn the_shortlist_chooses_what_a_ranking_of_every_node_does() {
    let placements = |seed: u64, preferences: Value| {
        let (mut rig, mut rng) = (Rig::new(&[]), fastrand::Rng::with_seed(seed));
        if seed % 2 == 1 {
            rig.configure(json!({"algorithm": "spread"}));
        }
        for number in 0..30 {
            let capacity = json!({"cpu": format!("{}m", [1009, 2003, 3001][rng.usize(..3)]), "memory": "4Gi"});
            rig.node(&format!("{}{number}", ["a", "b"][number % 2]), json!({"capacity": capacity}));
        }
        for _ in 0..25 {
            let mut spec =
                with(service(rng.u32(1..20), &format!("{}m", rng.u32(20..700)), json!({})), preferences.clone());
            if rng.bool() {
                spec["constraints"] = json!([{"attribute": "meta.rack", "operator": "=", "value": "a"}]);
            }
            rig.apply(&format!("job-{}", rng.u32(..12)), &spec);
        }
        let all = rig.cluster.jobs().values().flat_map(|job| job.allocations.values()).filter(|it| it.should_run());
        all.map(|it| ((it.job(), it.spec().index), it.node().to_owned())).collect::<BTreeMap<_, _>>()
    };
    let everywhere = json!([{"attribute": "node.datacenter", "operator": "=", "value": "dc1", "weight": 1}]);
    for seed in 0..6 {
        let chosen = placements(seed, json!({}));
        assert!(chosen.len() > 30);
        assert_eq!(chosen, placements(seed, json!({"affinities": everywhere})), "seed {seed}");
    }
}
