//! CustomResourceDefinitions, as orch reads them.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::{Value, json};

use super::CustomObject;
use crate::model::FieldError;

pub(crate) const DEFINITION_GROUP: &str = "apiextensions.k8s.io";
pub(crate) const DEFINITION_KIND: &str = "CustomResourceDefinition";

/// A definition's `spec`.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Definition {
    pub group: String,
    pub names: Names,
    pub scope: String,
    pub versions: Vec<Version>,
}

/// In a stored definition, `singular` is never empty.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Names {
    pub kind: String,
    pub plural: String,
    pub singular: String,
    pub short_names: Vec<String>,
    pub categories: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Version {
    pub name: String,
    pub served: bool,
    pub storage: bool,
    /// Has the schema under `openAPIV3Schema`.
    pub schema: Value,
    pub subresources: Subresources,
    pub additional_printer_columns: Vec<PrinterColumn>,
    pub selectable_fields: Vec<SelectableField>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Subresources {
    pub status: Option<Value>,
    pub scale: Option<ScalePaths>,
}

/// Each is like `.spec.replicas`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ScalePaths {
    pub spec_replicas_path: String,
    pub status_replicas_path: String,
    pub label_selector_path: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PrinterColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub column_type: String,
    pub format: String,
    pub description: String,
    pub priority: i32,
    pub json_path: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SelectableField {
    pub json_path: String,
}

impl Definition {
    /// From a stored CustomResourceDefinition.
    pub fn read(stored: &CustomObject) -> Result<Self, String> {
        Self::deserialize(stored.fields.get("spec").unwrap_or(&Value::Null)).map_err(|error| error.to_string())
    }

    /// The kinds outside `orch.io` that always exist: CustomResourceDefinition and Lease.
    pub fn standard() -> &'static [Arc<Self>] {
        static STANDARD: LazyLock<Vec<Arc<Definition>>> = LazyLock::new(|| {
            // SKELETON: real schemas and columns
            let anything = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": anything}]);
            let definition = json!({"kind": DEFINITION_KIND, "plural": "customresourcedefinitions", "singular": "customresourcedefinition", "shortNames": ["crd", "crds"]});
            let lease = json!({"kind": "Lease", "plural": "leases", "singular": "lease"});
            let all = [(DEFINITION_GROUP, definition, "Cluster"), ("coordination.k8s.io", lease, "Namespaced")];
            let spec =
                |(group, names, scope)| json!({"group": group, "names": names, "scope": scope, "versions": versions});
            all.into_iter().filter_map(|it| Definition::deserialize(spec(it)).ok()).map(Arc::new).collect()
        });
        &STANDARD
    }

    /// The `metadata.name` of its object.
    pub fn name(&self) -> String {
        format!("{}.{}", self.names.plural, self.group)
    }

    pub fn is_namespaced(&self) -> bool {
        self.scope == "Namespaced"
    }

    /// The `apiVersion` with which its objects are stored.
    pub fn storage_version(&self) -> String {
        let version = self.versions.iter().find(|version| version.storage);
        format!("{}/{}", self.group, version.map_or("", |version| &version.name))
    }
}

impl CustomObject {
    pub fn is_definition(&self) -> bool {
        self.kind == DEFINITION_KIND && self.group() == DEFINITION_GROUP
    }
}

/// Checks a CustomResourceDefinition that was written, fills in its defaults and gives it its status. `others` are
/// all the definitions that there are, `stored`'s among them.
pub(crate) fn admit_definition(
    written: &mut CustomObject,
    _stored: Option<&CustomObject>,
    _others: &[Arc<Definition>],
) -> Result<(), Vec<FieldError>> {
    // SKELETON
    let definition = Definition::read(written).map_err(|why| vec![FieldError::new("spec", why)])?;
    written.fields["spec"]["names"]["singular"] = definition.names.kind.to_lowercase().into();
    let established = json!({"type": "Established", "status": "True"});
    written.fields.insert("status".into(), json!({"conditions": [established]}));
    Ok(())
}
