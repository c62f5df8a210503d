//! Generates `crds/` from the types, and holds it to them.

use std::fs;
use std::path::Path;

use schemars::JsonSchema;
use serde_json::{Value, json};

use crate::manifest::to_yaml;
use crate::model::{
    API_VERSION, AccessRole, Allocation, Deployment, Evaluation, Event, Job, JobVersion, Namespace, Node, Request,
    Resource, RoleBinding, SchedulerConfig, Secret, Token, structural_schema,
};

const REGENERATE: &str = "UPDATE_CRDS=1 cargo test --lib crds";

fn definitions() -> [Value; 14] {
    [
        definition::<Allocation>(),
        definition::<Deployment>(),
        definition::<Evaluation>(),
        definition::<Event>(),
        bridged(definition::<Job>()),
        definition::<JobVersion>(),
        definition::<Namespace>(),
        definition::<Node>(),
        definition::<Request>(),
        definition::<AccessRole>(),
        definition::<RoleBinding>(),
        definition::<SchedulerConfig>(),
        definition::<Secret>(),
        definition::<Token>(),
    ]
}

fn definition<R: Resource + JsonSchema>() -> Value {
    let (group, version) = API_VERSION.split_once('/').unwrap();
    let mut schema = structural_schema::<R>();
    // Kubernetes describes metadata itself, and warns about formats that it does not know.
    schema["properties"]["metadata"] = json!({"type": "object"});
    visit(&mut schema, &mut |node| {
        if !matches!(node["format"].as_str(), Some("date-time" | "int32" | "int64")) {
            node.as_object_mut().unwrap().shift_remove("format");
        }
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{group}", R::PLURAL)},
        "spec": {
            "group": group,
            "names": {
                "kind": R::KIND,
                "listKind": format!("{}List", R::KIND),
                "plural": R::PLURAL,
                "singular": R::KIND.to_lowercase(),
            },
            "scope": if R::NAMESPACED { "Namespaced" } else { "Cluster" },
            "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

/// orch-bridge writes a job's status, and `kubectl get` shows it.
fn bridged(mut definition: Value) -> Value {
    let columns = [
        ("Status", "string", ".status.phase"),
        ("Ready", "string", ".status.conditions[?(@.type==\"Ready\")].status"),
        ("Version", "integer", ".status.version"),
        ("Sync", "string", ".status.conditions[?(@.type==\"Synced\")].reason"),
        ("Age", "date", ".metadata.creationTimestamp"),
        ("Message", "string", ".status.message"),
    ];
    let version = &mut definition["spec"]["versions"][0];
    version["subresources"] = json!({"status": {}});
    version["additionalPrinterColumns"] =
        json!(columns.map(|(name, kind, path)| json!({"name": name, "type": kind, "jsonPath": path})));
    definition
}

fn visit(schema: &mut Value, see: &mut dyn FnMut(&mut Value)) {
    see(schema);
    for (key, value) in schema.as_object_mut().unwrap() {
        match key.as_str() {
            "properties" => value.as_object_mut().unwrap().values_mut().for_each(|field| visit(field, see)),
            "items" | "additionalProperties" => visit(value, see),
            _ => {}
        }
    }
}

#[test]
fn the_files_match_the_types() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("crds");
    let definitions = definitions();
    for definition in &definitions {
        let path = folder.join(format!("{}.yaml", definition["metadata"]["name"].as_str().unwrap()));
        let text = format!("# Generated from src/model by: {REGENERATE}\n{}", to_yaml(definition));
        if std::env::var_os("UPDATE_CRDS").is_some() {
            fs::write(&path, &text).unwrap();
        }
        assert!(fs::read_to_string(&path).is_ok_and(|found| found == text), "{path:?} is stale; run: {REGENERATE}");
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), definitions.len(), "crds/ has a file that is no kind's");
}

#[test]
fn every_field_has_one_type_as_kubernetes_requires() {
    for mut definition in definitions() {
        visit(&mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"], &mut |node| {
            assert!(node["type"].is_string() != (node["x-kubernetes-int-or-string"] == true), "{node}");
            assert!(node["properties"].is_null() || node["additionalProperties"].is_null(), "{node}");
            assert!(node["type"] != "array" || node["items"].is_object(), "{node}");
        });
    }
}
