//! OpenAPI documents, by which kubectl explains fields and learns that the server validates and which patches it takes.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, RawQuery, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use ring::digest::{SHA256, digest};
use serde_json::{Map, Value, json};

use super::{all_kinds, kinds_of};
use crate::model::{API_VERSION, ObjectMeta, structural_schema};
use crate::server::Api;
use crate::server::error::ApiResult;
use crate::server::kinds::Kind;
use crate::server::write::PATCH_TYPES;

const KIND_EXTENSION: &str = "x-kubernetes-group-version-kind";
const METADATA: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";
const LIST_PARAMETERS: &[(&str, &str)] = &[
    ("labelSelector", "string"),
    ("fieldSelector", "string"),
    ("limit", "integer"),
    ("continue", "string"),
    ("resourceVersion", "string"),
    ("resourceVersionMatch", "string"),
    ("watch", "boolean"),
    ("allowWatchBookmarks", "boolean"),
    ("sendInitialEvents", "boolean"),
    ("timeoutSeconds", "integer"),
];
const WRITE_PARAMETERS: &[(&str, &str)] = &[("dryRun", "string"), ("fieldValidation", "string")];
const DELETE_PARAMETERS: &[(&str, &str)] = &[("dryRun", "string"), ("propagationPolicy", "string")];

#[derive(Clone)]
struct Document {
    text: Bytes,
    hash: String,
}

impl Document {
    fn of(api_version: &str, kinds: &[Arc<Kind>]) -> Self {
        static BUILT_IN: LazyLock<Document> = LazyLock::new(|| Document::write(API_VERSION, Kind::built_in()));
        if api_version == API_VERSION { BUILT_IN.clone() } else { Self::write(api_version, kinds) }
    }

    fn write(api_version: &str, kinds: &[Arc<Kind>]) -> Self {
        static METADATA_SCHEMA: LazyLock<Value> = LazyLock::new(structural_schema::<ObjectMeta>);
        let mut schemas: Map<_, _> = kinds.iter().map(|kind| (schema_name(kind), schema(kind))).collect();
        schemas.insert(METADATA.into(), METADATA_SCHEMA.clone());
        let document = json!({
            "openapi": "3.0.0",
            "info": {"title": "orch", "version": api_version},
            "paths": kinds.iter().flat_map(|kind| paths(kind)).collect::<Map<_, _>>(),
            "components": {"schemas": schemas},
        });
        let text = Bytes::from(document.to_string());
        let hash = digest(&SHA256, &text).as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
        Self { text, hash }
    }
}

/// An empty message of protocol buffers. kubectl asks for it before it sends the items of a `kind: List`.
pub(super) async fn version_2() -> Response {
    [(CONTENT_TYPE, "application/octet-stream")].into_response()
}

pub(super) async fn index(State(api): State<Arc<Api>>) -> ApiResult<Json<Value>> {
    let mut versions: BTreeMap<String, Vec<Arc<Kind>>> = BTreeMap::new();
    for kind in all_kinds(&api).await? {
        versions.entry(kind.api_version()).or_default().push(kind);
    }
    let entry = |(api_version, kinds): (&String, &Vec<_>)| {
        let url = format!("/openapi/v3/apis/{api_version}?hash={}", Document::of(api_version, kinds).hash);
        (format!("apis/{api_version}"), json!({"serverRelativeURL": url}))
    };
    Ok(Json(json!({"paths": versions.iter().map(entry).collect::<Map<_, _>>()})))
}

pub(super) async fn group_version(
    State(api): State<Arc<Api>>,
    Path((group, version)): Path<(String, String)>,
    RawQuery(query): RawQuery,
) -> ApiResult<Response> {
    let api_version = format!("{group}/{version}");
    let Document { text, hash } = Document::of(&api_version, &kinds_of(&api, &api_version).await?);
    let is_named = query.unwrap_or_default().split('&').any(|pair| pair.strip_prefix("hash=") == Some(&hash));
    let caching = if is_named { "public, max-age=31536000, immutable" } else { "no-store" };
    Ok(([(CONTENT_TYPE, "application/json"), (CACHE_CONTROL, caching)], text).into_response())
}

/// `io.orch.v1.Job`.
fn schema_name(kind: &Kind) -> String {
    let reversed: Vec<&str> = kind.group.rsplit('.').collect();
    format!("{}.{}.{}", reversed.join("."), kind.version, kind.names.kind)
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

fn identity(kind: &Kind) -> Value {
    json!({"group": kind.group, "version": kind.version, "kind": kind.names.kind})
}

/// Its own, with the fields that every object has.
fn schema(kind: &Kind) -> Value {
    let mut schema = kind.schema().as_object().cloned().unwrap_or_default();
    let mut fields = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let text = |description: &str| json!({"type": "string", "description": description});
    let metadata = json!({"description": "The object's name, identity and labels.", "allOf": [reference(METADATA)]});
    fields.insert("apiVersion".into(), text("The group and version of the API that the object is written for."));
    fields.insert("kind".into(), text("What sort of object it is."));
    fields.insert("metadata".into(), metadata);
    schema.insert("properties".into(), fields.into());
    schema.insert(KIND_EXTENSION.into(), json!([identity(kind)]));
    schema.into()
}

fn paths(kind: &Kind) -> Vec<(String, Value)> {
    let content = |schema: &Value| json!({"application/json": {"schema": schema}});
    let operation = |action: &str, parameters: &[(&str, &str)], body: Option<Value>, answer: &Value| {
        let parameter = |(name, sort): &(&str, &str)| json!({"name": name, "in": "query", "schema": {"type": sort}});
        let code = if action == "post" { "201" } else { "200" };
        let mut operation = json!({
            "x-kubernetes-action": action,
            KIND_EXTENSION: identity(kind),
            "parameters": parameters.iter().map(parameter).collect::<Vec<_>>(),
            "responses": {code: {"description": "Success", "content": content(answer)}},
        });
        if let Some(body) = body {
            operation["requestBody"] = json!({"required": true, "content": body});
        }
        operation
    };
    let read_and_write = |object: &Value| {
        let patches = PATCH_TYPES.iter().map(|media_type| (*media_type, json!({"schema": {}}))).collect();
        json!({
            "get": operation("get", &[], None, object),
            "put": operation("put", WRITE_PARAMETERS, Some(content(object)), object),
            "patch": operation("patch", WRITE_PARAMETERS, Some(patches), object),
        })
    };
    let (object, any_object) = (reference(&schema_name(kind)), json!({"type": "object"}));
    let list = json!({"type": "object", "properties": {"items": {"type": "array", "items": object}}});
    let listing = json!({"get": operation("list", LIST_PARAMETERS, None, &list)});
    let (mut collection, mut one) = (listing.clone(), read_and_write(&object));
    if kind.can_be_created() {
        collection["post"] = operation("post", WRITE_PARAMETERS, Some(content(&object)), &object);
    }
    one["delete"] = operation("delete", DELETE_PARAMETERS, None, &any_object);

    let (root, plural) = (format!("/apis/{}", kind.api_version()), &kind.names.plural);
    let base = format!("{root}/{}{plural}", if kind.namespaced { "namespaces/{namespace}/" } else { "" });
    let mut paths = vec![(format!("{base}/{{name}}"), one)];
    paths.extend(kind.subresources().map(|name| {
        (format!("{base}/{{name}}/{name}"), read_and_write(if name == "scale" { &any_object } else { &object }))
    }));
    paths.push((base, collection));
    paths.extend(kind.namespaced.then(|| (format!("{root}/{plural}"), listing)));
    for (path, item) in &mut paths {
        let names = ["namespace", "name"].into_iter().filter(|name| path.contains(&format!("{{{name}}}")));
        let parameter = |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}});
        item["parameters"] = names.map(parameter).collect();
    }
    paths
}
