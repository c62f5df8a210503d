//! Generates valid specs as users write them: of every type, with any field present or left out.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Map, Value, json};

use crate::model::JobType;

type Json = BoxedStrategy<Value>;

/// An object with those of the fields that do not come out null.
macro_rules! object {
    ($($name:literal: $value:expr),* $(,)?) => {
        merged(vec![$($value.prop_map(|value| json!({ $name: value })).boxed()),*])
    };
}

/// One of some JSON values.
macro_rules! one_of {
    ($($value:tt),*) => { select(vec![$(json!($value)),*]).boxed() };
}

fn merged(parts: Vec<Json>) -> Json {
    let fields = |part: Value| part.as_object().cloned().unwrap_or_else(Map::new);
    parts.prop_map(move |parts| parts.into_iter().flat_map(fields).filter(|(_, v)| !v.is_null()).collect()).boxed()
}

fn maybe(value: Json) -> Json {
    prop_oneof![1 => Just(Value::Null), 2 => value].boxed()
}

fn maybe_if(allowed: bool, value: Json) -> Json {
    if allowed { maybe(value) } else { one_of![null] }
}

fn list(item: Json) -> Json {
    prop::collection::vec(item, 0..3).prop_map(Value::from).boxed()
}

/// An item for each name, in any order.
fn named(names: &[&'static str], item: impl Fn(&str) -> Json) -> Json {
    let items: Vec<_> = names.iter().map(|name| merged(vec![object! {"name": Just(*name)}, item(name)])).collect();
    items.prop_shuffle().prop_map(Value::from).boxed()
}

fn text() -> Json {
    let tricky = one_of!["", "no", "1.10", "010", "null", "~", "a: b", " x ", "two\nlines\n", "${X}", 8080, 0.5, true];
    prop_oneof![tricky, "[^\0]{0,6}".prop_map(Value::from)].boxed()
}

pub fn spec() -> Json {
    let types = [JobType::Service, JobType::Batch, JobType::System, JobType::Sysbatch];
    let of_type = |job_type: JobType| {
        let groups = prop_oneof![named(&["a"], |_| group(job_type)), named(&["a", "b"], |_| group(job_type))];
        let spec = object! {
            "type": if job_type == JobType::Service { one_of![null, "service"] } else { one_of![job_type] },
            "stopped": maybe(one_of![true, false]),
            "datacenters": maybe(list(one_of!["dc1", "dc2", "eu-*", "*"])),
            "constraints": maybe(list(constraint())),
            "update": maybe_if(!job_type.runs_to_completion(), update()),
            "groups": groups,
        };
        spec.prop_map(without_canaries_where_forbidden)
    };
    prop::strategy::Union::new(types.map(of_type)).boxed()
}

fn without_canaries_where_forbidden(mut spec: Value) -> Value {
    let has_updates = !matches!(spec["type"].as_str(), Some("batch" | "sysbatch"));
    for group in spec["groups"].as_array_mut().unwrap() {
        if has_updates && group["disconnect"]["replace"] == false {
            group["update"] = json!({"canary": 0});
        }
    }
    spec
}

fn constraint() -> Json {
    let attribute = one_of!["node.name", "node.id", "node.datacenter", "attr.kernel.name", "meta.rack"];
    let comparison = object! {
        "operator": maybe(one_of!["=", "!=", "<", "<=", ">", ">=", "regexp"]),
        "value": one_of!["linux", "^r[0-9]+$", "1.10", 4, true],
    };
    let test = prop_oneof![3 => comparison, 1 => object! {"operator": one_of!["isSet", "isNotSet"]}];
    merged(vec![object! {"attribute": attribute}, test.boxed()])
}

fn update() -> Json {
    let pace = object! {
        "maxParallel": maybe(one_of![1, 3]),
        "stagger": maybe(one_of![0, "30s", "20m"]),
        "autoRevert": maybe(one_of![true, false]),
        "minHealthyTime": maybe(one_of!["0s", "10s", "6m"]),
        "healthyDeadline": maybe(one_of!["7m", "1h"]),
        "progressDeadline": maybe(one_of!["21m", "1.5h"]),
    };
    merged(vec![pace, one_of![null, {"canary": 0}, {"canary": 2}, {"canary": 1, "autoPromote": true}]])
}

fn restart() -> Json {
    let timing = object! {"interval": maybe(one_of!["60s", "24h"]), "delay": maybe(one_of![0, "1500ms"])};
    let limit = one_of![null, {"attempts": 0, "mode": "fail"}, {"attempts": 5}, {"attempts": 1, "mode": "delay"}];
    merged(vec![timing, limit])
}

fn group(job_type: JobType) -> Json {
    let reschedule = merged(vec![
        one_of![{"unlimited": true}, {"attempts": 0}, {"attempts": 3}, {"unlimited": false, "attempts": 1}],
        object! {"interval": maybe(one_of!["10m"]), "delay": maybe(one_of!["1s", "2h"])},
        one_of![null, {"delayFunction": "constant"}, {"delayFunction": "fibonacci", "maxDelay": "3h"}],
    ]);
    let keep = if job_type.runs_on_every_node() { "original" } else { "replacement" };
    let disconnect = merged(vec![
        one_of![null, {"replace": false}, {"lostAfter": "1h"}, {"lostAfter": "5m", "replace": true, "keep": keep}],
        object! {"stopAfter": maybe(one_of!["2m"])},
    ]);
    let migrate = object! {"maxParallel": maybe(one_of![1, 2]), "stopFirst": maybe(one_of![true, false])};
    let policies = object! {
        "count": maybe_if(!job_type.runs_on_every_node(), one_of![0, 1, 100_000]),
        "constraints": maybe(list(constraint())),
        "update": maybe_if(!job_type.runs_to_completion(), update()),
        "restart": maybe(restart()),
        "reschedule": maybe(reschedule),
        "migrate": maybe_if(job_type == JobType::Service, migrate),
        "disconnect": maybe(disconnect),
    };
    let with_ports = |ports: Value, published: Json| {
        let service = |_: &str| object! {"port": one_of!["a", "b"], "checks": maybe(list(check(job_type)))};
        let task = |name: &str| task(if name == "a" { docker(published.clone()) } else { process() });
        object! {
            "ports": Just(ports),
            "services": maybe(named(&["a", "b"], service)),
            "tasks": named(&["a", "b"], task),
        }
    };
    let some_ports = subsequence(vec!["a", "b"], 0..=2).prop_map(Value::from).boxed();
    let content = prop_oneof![
        object! {"tasks": named(&["a"], |_| task(prop_oneof![process(), docker(one_of![null])].boxed()))},
        with_ports(json!([{"name": "b", "static": 80}, {"name": "a"}, {"name": "spare"}]), some_ports),
        with_ports(json!([{"name": "a", "to": 80}, {"name": "b"}]), one_of![["a"], ["b", "a", "b"]]),
    ];
    merged(vec![policies, content.boxed()])
}

fn check(job_type: JobType) -> Json {
    let command = object! {"command": one_of!["true"], "args": maybe(list(text()))};
    let kind = prop_oneof![
        one_of![{"http": {}}, {"http": {"path": "/up?a=1"}}, {"tcp": {}}],
        object! {"command": command, "task": one_of!["a", "b"]},
    ];
    let restarts =
        object! {"restartAfter": one_of![1, 3], "grace": maybe(one_of![0, "1m"]), "task": maybe(one_of!["a"])};
    let timing = object! {"interval": maybe(one_of!["10s", "250ms"]), "timeout": maybe(one_of!["2s", "1m"])};
    merged(vec![kind.boxed(), timing, if job_type.runs_to_completion() { restarts } else { maybe(restarts) }])
}

fn process() -> Json {
    let (command, args) = (one_of!["true", "/bin/my app"], maybe(list(text())));
    object! {"process": object! {"command": command, "args": args, "sandbox": maybe(one_of![false])}}
}

fn docker(ports: Json) -> Json {
    let (image, command) = (one_of!["nginx:1.27", "localhost:5000/app"], maybe(one_of!["sh"]));
    object! {"docker": object! {"image": image, "command": command, "args": maybe(list(text())), "ports": ports}}
}

fn task(driver: Json) -> Json {
    let (cpu, memory) = (maybe(one_of!["100m", 0.5, 2]), maybe(one_of!["300Mi", "1.5Gi", "512MB", "7000001B"]));
    let rest = object! {
        "env": maybe(object! {"MODE": maybe(text()), "y": maybe(text()), "a.b": maybe(text())}),
        "resources": maybe(object! {"cpu": cpu, "memory": memory}),
        "restart": maybe(restart()),
        "killTimeout": maybe(one_of![0, "5s", "1h30m"]),
        "logs": maybe(object! {"maxFiles": maybe(one_of![1, 10]), "maxFileSize": maybe(one_of!["1k", "10Mi"])}),
    };
    merged(vec![driver, rest])
}
