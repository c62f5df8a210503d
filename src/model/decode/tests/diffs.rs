//! How changes inside lists are named.

use super::*;
use crate::model::diff;

fn changed(old: Value, new: Value) -> Vec<String> {
    let [old, new] = [old, new].map(|task| JobSpec::decode(&with_task(task)).unwrap());
    diff(&old, &new).into_iter().map(|change| change.path.replace("spec.groups[g].tasks[t].", "")).collect()
}

#[test]
fn a_change_in_a_list_names_its_item_and_field() {
    let file = |destination: &str, data: &str| json!({"destination": destination, "data": data});
    let old = json!({"templates": [file("local/b", "1"), file("local/c", "1"), {"env": true, "data": "A=1"}]});
    let new = json!({"templates": [file("local/a", "1"), file("local/b", "2"), {"env": true, "data": "A=2"}]});
    let expected = ["templates[0].data", "templates[local/a]", "templates[local/b].data", "templates[local/c]"];
    assert_eq!(changed(old, new), expected);

    let mounts = |mounts: Value| json!({"process": null, "docker": {"image": "i", "mounts": mounts}});
    assert_eq!(changed(mounts(json!([])), mounts(json!([{"source": "local", "target": "/a"}]))), ["docker.mounts[/a]"]);
}

#[test]
fn artifacts_are_named_without_their_urls_and_their_order_counts() {
    let artifacts = |items: [(&str, &str); 2]| {
        let item = |(name, to)| json!({"source": format!("https://me:pass@example.com/{name}"), "destination": to});
        json!({"artifacts": items.map(item)})
    };
    let old = artifacts([("a", "local"), ("b", "local")]);
    assert_eq!(changed(old, artifacts([("a", "local"), ("c", "local")])), ["artifacts[local#2].source"]);
    let (a, b) = (("a", "local"), ("b", "local/b"));
    assert_eq!(changed(artifacts([a, b]), artifacts([b, a])), ["artifacts"]);
}
