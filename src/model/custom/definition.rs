//! CustomResourceDefinitions, as orch reads them.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;

use super::schema::Schema;
use super::{CustomObject, standard};
use crate::model::decode::report::Report;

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
    pub deprecated: bool,
    pub deprecation_warning: Option<String>,
    #[serde(skip)]
    pub(super) compiled: Arc<Schema>,
}

impl Version {
    /// What whoever writes through it is told, if it is deprecated.
    pub fn deprecation(&self) -> Option<String> {
        let usual = || format!("version {} of this kind is deprecated", self.name);
        self.deprecated.then(|| self.deprecation_warning.clone().unwrap_or_else(usual))
    }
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
    /// From a stored CustomResourceDefinition, unless that is malformed.
    pub fn read(stored: &CustomObject) -> Result<Self, String> {
        let mut report = Report::default();
        let definition = Self::check(stored, &mut report);
        report.finish(definition).map_err(|mistakes| mistakes.first().map(ToString::to_string).unwrap_or_default())
    }

    /// The kinds outside `orch.io` that always exist: CustomResourceDefinition and Lease.
    pub fn standard() -> &'static [Arc<Self>] {
        static STANDARD: LazyLock<Vec<Arc<Definition>>> = LazyLock::new(|| {
            let compile = |spec: &Value| {
                let mut report = Report::default();
                let definition = Definition::compile(spec, &mut report);
                report.finish(definition).ok()
            };
            standard::specs().iter().filter_map(compile).map(Arc::new).collect()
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
