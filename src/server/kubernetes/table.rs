//! Objects as a Kubernetes `Table`.

use axum::extract::Query;
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use serde::Deserialize;
use serde_json::{Value, json};

use super::columns;
use crate::model::{PrinterColumn, Timestamp, json_path};
use crate::server::error::{ApiError, ApiResult};
use crate::server::kinds::Kind;
use crate::server::read::Shown;
use crate::state::View;

const API_VERSION: &str = "meta.k8s.io/v1";

/// A request for a table.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::server) struct TableOptions {
    #[serde(default)]
    include_object: Included,
}

/// What a row has of its object.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
enum Included {
    None,
    #[default]
    Metadata,
    Object,
}

impl TableOptions {
    /// From `Accept` and `includeObject`. `None` when plain objects are wanted.
    pub fn of(request: &Parts) -> ApiResult<Option<Self>> {
        let headers = request.headers.get_all(ACCEPT).into_iter().filter_map(|value| value.to_str().ok());
        let mut offers = headers.flat_map(|value| value.split(',')).filter(|it| !it.trim().is_empty()).peekable();
        match if offers.peek().is_some() { offers.find_map(asks_for_table) } else { Some(false) } {
            Some(false) => Ok(None),
            Some(true) => match Query::try_from_uri(&request.uri) {
                Ok(Query(options)) => Ok(Some(options)),
                Err(rejection) => Err(ApiError::bad_request(rejection.body_text())),
            },
            None => {
                let why = "orch answers in application/json, and in application/json;as=Table;v=v1;g=meta.k8s.io";
                Err(ApiError::new(406, "NotAcceptable", why))
            }
        }
    }

    /// `metadata` is the list's.
    pub fn render(self, kind: &Kind, views: &[View], metadata: Value) -> Value {
        let declared = kind.definition().map(|(_, version)| declared_columns(&version.additional_printer_columns));
        let mut views: Vec<&View> = views.iter().collect();
        views.sort_by(|one, other| columns::order(one, other));
        let row = |view: &View| {
            let mut cells = vec![json!(view.metadata().name)];
            match &declared {
                Some(declared) => {
                    let object = json!(Shown(kind, view));
                    cells.extend(declared.iter().map(|column| cell(column, &object)));
                }
                None => cells.extend(columns::cells(view)),
            }
            let metadata = || {
                let mut metadata = view.metadata().clone();
                metadata.resource_version = view.revision();
                json!(metadata)
            };
            self.row(cells, metadata, || json!(Shown(kind, view)))
        };
        let rows = views.into_iter().map(row).collect();
        table(metadata, declared.unwrap_or_else(|| columns::headings(kind.table)), rows)
    }

    pub fn render_scale(self, scale: Value) -> Value {
        let metadata = &scale["metadata"];
        let cells = [&metadata["name"], &scale["spec"]["replicas"], &scale["status"]["replicas"]].map(Value::clone);
        table(
            json!({"resourceVersion": metadata["resourceVersion"]}),
            ["Desired", "Available"].map(|name| columns::column(name, "integer")).into(),
            vec![self.row(cells.into(), || metadata.clone(), || scale.clone())],
        )
    }

    fn row(self, cells: Vec<Value>, metadata: impl FnOnce() -> Value, whole: impl FnOnce() -> Value) -> Value {
        let object = match self.include_object {
            Included::None => Value::Null,
            Included::Metadata => {
                json!({"apiVersion": API_VERSION, "kind": "PartialObjectMetadata", "metadata": metadata()})
            }
            Included::Object => whole(),
        };
        json!({"cells": cells, "object": object})
    }
}

/// The name comes before `others`.
fn table(metadata: Value, others: Vec<PrinterColumn>, rows: Vec<Value>) -> Value {
    let name = PrinterColumn { format: "name".into(), ..columns::column("Name", "string") };
    let columns: Value = std::iter::once(name).chain(others).map(definition).collect();
    let mut table = json!({"apiVersion": API_VERSION, "kind": "Table", "metadata": metadata});
    (table["columnDefinitions"], table["rows"]) = (columns, rows.into());
    table
}

/// `None` for a media type that is not served.
fn asks_for_table(offer: &str) -> Option<bool> {
    let parts: Vec<&str> = offer.split(';').map(str::trim).collect();
    let is_json = matches!(*parts.first()?, "application/json" | "application/*" | "*/*");
    let is_table = ["as=Table", "g=meta.k8s.io", "v=v1"].iter().all(|wanted| parts.contains(wanted));
    (is_json && (is_table || !parts.iter().any(|part| part.starts_with("as=")))).then_some(is_table)
}

/// As in Kubernetes, a kind that declares no column shows its objects' age.
fn declared_columns(declared: &[PrinterColumn]) -> Vec<PrinterColumn> {
    let age = || PrinterColumn { json_path: ".metadata.creationTimestamp".into(), ..columns::column("Age", "date") };
    if declared.is_empty() { vec![age()] } else { declared.to_vec() }
}

fn definition(column: PrinterColumn) -> Value {
    let PrinterColumn { name, column_type, format, description, priority, .. } = column;
    json!({"name": name, "type": column_type, "format": format, "description": description, "priority": priority})
}

/// Null when the object has no value of the column's type there.
fn cell(column: &PrinterColumn, object: &Value) -> Value {
    let Some(&value) = json_path(object, &column.json_path).first() else { return Value::Null };
    match (column.column_type.as_str(), value) {
        ("date", Value::String(text)) => text.parse::<Timestamp>().map_or("<invalid>".into(), columns::age).into(),
        ("string", Value::String(_)) | ("integer" | "number", Value::Number(_)) | ("boolean", Value::Bool(_)) => {
            value.clone()
        }
        ("string", other) if !other.is_null() => other.to_string().into(),
        _ => Value::Null,
    }
}
