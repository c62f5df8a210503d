//! The definitions of the kinds outside `orch.io` that always exist.

use serde_json::{Value, json};

use super::{DEFINITION_GROUP, DEFINITION_KIND};

pub(super) const LEASE_GROUP: &str = "coordination.k8s.io";

pub(super) fn specs() -> [Value; 2] {
    let column =
        |name: &str, column_type: &str, path: &str| json!({"name": name, "type": column_type, "jsonPath": path});
    let spec = |group: &str, names: Value, scope: &str, schema: Value, mut columns: Vec<Value>| {
        columns.push(column("Age", "date", ".metadata.creationTimestamp"));
        let version = json!({
            "name": "v1", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": schema}, "additionalPrinterColumns": columns,
        });
        json!({"group": group, "names": names, "scope": scope, "versions": [version]})
    };
    let definition_names = json!({
        "kind": DEFINITION_KIND, "plural": "customresourcedefinitions", "singular": "customresourcedefinition",
        "shortNames": ["crd", "crds"], "categories": ["api-extensions"],
    });
    let definition_columns =
        vec![column("Kind", "string", ".spec.names.kind"), column("Scope", "string", ".spec.scope")];
    let lease_names = json!({"kind": "Lease", "plural": "leases", "singular": "lease"});
    [
        spec(DEFINITION_GROUP, definition_names, "Cluster", definition(), definition_columns),
        spec(LEASE_GROUP, lease_names, "Namespaced", lease(), vec![column("Holder", "string", ".spec.holderIdentity")]),
    ]
}

fn plain(value_type: &str, description: &str) -> Value {
    json!({"type": value_type, "description": description})
}

fn text(description: &str) -> Value {
    plain("string", description)
}

fn choice(description: &str, words: &[&str]) -> Value {
    json!({"type": "string", "description": description, "enum": words})
}

fn list(description: &str, items: Value) -> Value {
    json!({"type": "array", "description": description, "items": items})
}

fn texts(description: &str) -> Value {
    list(description, json!({"type": "string"}))
}

fn free(description: &str) -> Value {
    json!({"type": "object", "description": description, "x-kubernetes-preserve-unknown-fields": true})
}

fn object(description: &str, required: &[&str], properties: Value) -> Value {
    let mut schema = json!({"type": "object", "description": description, "properties": properties});
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    schema
}

fn lease() -> Value {
    // Go's clients read a MicroTime only with exactly six digits after the point.
    let time = |description: &str| json!({"type": "string", "description": description, "format": "date-time", "pattern": r":\d\d\.\d{6}[Z+-]"});
    let count = |description: &str, least: u32| json!({"type": "integer", "description": description, "format": "int32", "minimum": least});
    let spec = json!({
        "holderIdentity": text("Who holds it."),
        "leaseDurationSeconds": count("How long after renewTime others wait before they take it.", 1),
        "acquireTime": time("When the holder took it, to the microsecond."),
        "renewTime": time("When the holder last renewed it, to the microsecond."),
        "leaseTransitions": count("How often it has changed hands.", 0),
        "strategy": text("How a coordinator of your own chooses the holder."),
        "preferredHolder": text("Who that coordinator would have hold it."),
    });
    let about = "A lock for electing a leader. The candidates judge whether it has run out; orch only stores it.";
    object(about, &[], json!({"spec": object("Who holds it, and for how long.", &[], spec)}))
}

fn definition() -> Value {
    let names = json!({
        "kind": text("The objects' kind, such as Backup."),
        "plural": text("Its name in paths, such as backups."),
        "singular": text("The kind in lower case, unless given."),
        "listKind": text("Always the kind followed by List."),
        "shortNames": texts("Other names for commands."),
        "categories": texts("The sets of kinds that it belongs to, such as all."),
    });
    let conversion = json!({
        "strategy": choice("Only None is served: the versions differ in apiVersion alone.", &["None", "Webhook"]),
        "webhook": free("Refused."),
    });
    let spec = json!({
        "group": text("The API group, such as example.com."),
        "names": object("What the kind is called.", &["kind", "plural"], names.clone()),
        "scope": choice("Whether its objects are in namespaces.", &["Namespaced", "Cluster"]),
        "versions": list("The versions of the kind.", version()),
        "conversion": object("How an object goes from one version to another.", &[], conversion),
        "preserveUnknownFields": plain("boolean", "Must be false."),
    });
    let condition = json!({
        "type": text("NamesAccepted or Established."),
        "status": text("True."),
        "reason": text("Why, in one word."),
        "message": text("Why, for people."),
        "lastTransitionTime": text("Since when."),
    });
    let status = json!({
        "acceptedNames": object("The names that are served.", &[], names),
        "conditions": list("A definition is established as soon as it is stored.", object("One fact.", &[], condition)),
        "storedVersions": texts("Every version that objects have been stored as."),
    });
    let fields = json!({
        "spec": object("The kind.", &["group", "names", "scope", "versions"], spec),
        "status": object("Set by the server.", &[], status),
    });
    object("Defines a custom kind. Its name is PLURAL.GROUP.", &["spec"], fields)
}

fn version() -> Value {
    let scale = json!({
        "specReplicasPath": text("The wanted count, such as .spec.replicas."),
        "statusReplicasPath": text("The present count, such as .status.replicas."),
        "labelSelectorPath": text("A label selector, as a string under .spec or .status."),
    });
    let subresources = json!({
        "status": plain("object", "With this, status is written only through /status and raises no generation."),
        "scale": object("Serves /scale.", &["specReplicasPath", "statusReplicasPath"], scale),
    });
    let column = json!({
        "name": text("Its heading."),
        "type": choice("How to show the value.", &["string", "integer", "number", "boolean", "date"]),
        "format": text("A hint for clients."),
        "description": text("What it shows."),
        "priority": json!({"type": "integer", "format": "int32", "description": "Above 0, only wide tables have it."}),
        "jsonPath": text("Where the value is, such as .status.phase."),
    });
    let selectable = object("One field.", &["jsonPath"], json!({"jsonPath": text("Such as .spec.color.")}));
    let schema = json!({"openAPIV3Schema": free("A structural OpenAPI v3 schema.")});
    let fields = json!({
        "name": text("Such as v1."),
        "served": plain("boolean", "Whether the API has it."),
        "storage": plain("boolean", "Whether objects are stored as it. True for exactly one."),
        "deprecated": plain("boolean", "Whether a write through it gets a warning."),
        "deprecationWarning": text("The text of that warning."),
        "schema": object("What its objects may hold.", &["openAPIV3Schema"], schema),
        "subresources": object("What is served beside the object.", &[], subresources),
        "additionalPrinterColumns": list("What tables show.", object("One column.", &["name", "type", "jsonPath"], column)),
        "selectableFields": list("What a field selector may name.", selectable),
    });
    object("One version.", &["name", "served", "storage", "schema"], fields)
}
