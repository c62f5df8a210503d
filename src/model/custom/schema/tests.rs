use serde_json::{Value, json};

use super::*;
use crate::model::Definition;

/// The version whose `spec` has this schema.
fn version(spec: Value) -> Result<Version, String> {
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
    let names = json!({"kind": "Thing", "plural": "things"});
    let mut written = object(json!({"group": "a.io", "names": names, "scope": "Cluster", "versions": versions}));
    written.metadata.name = "things.a.io".into();
    Definition::read(&written).map(|mut definition| definition.versions.remove(0))
}

fn object(spec: Value) -> CustomObject {
    serde_json::from_value(json!({"apiVersion": "a.io/v1", "kind": "Thing", "metadata": {}, "spec": spec})).unwrap()
}

fn mistakes(schema: &Value, spec: Value) -> String {
    let (version, mut object) = (version(schema.clone()).unwrap(), object(spec));
    let found = [version.prune(&mut object), version.validate(&object, None)].concat();
    found.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}

#[test]
fn each_keyword_passes_what_fits_and_names_what_does_not() {
    let text = |keyword: &str, value: Value| json!({"type": "string", keyword: value});
    let number = |keyword: &str, value: Value| json!({"type": "number", keyword: value});
    let pair = json!({"a": {"type": "string"}, "b": {"type": "string"}});
    let either = json!([{"required": ["a"]}, {"required": ["b"]}]);
    let keyed = json!({"type": "object", "required": ["a"], "properties": pair});
    let cases = json!([
        [{"type": "integer"}, 3.0, 3.5, "expected a whole number"],
        [{"type": "integer", "format": "uint8"}, 255, 256, "between 0 and 255"],
        [{"type": "integer", "minimum": 1, "exclusiveMinimum": true}, 2, 1, "must be more than 1"],
        [number("maximum", json!(1.5)), 1.5, 2, "is more than 1.5"],
        [number("multipleOf", json!(0.1)), 0.3, 0.35, "multiple of 0.1"],
        [text("enum", json!(["red", "blue"])), "red", "bleu", "did you mean \"blue\""],
        [text("maxLength", json!(2)), "éé", "abc", "may have 2"],
        [text("pattern", json!(r"^{[\w-.[]{1,253}}$")), "{a-b.[}", "{é}", "does not match"],
        [text("pattern", json!(r"^\p{L}[]&&]\d$")), "é&1", "é&x", "does not match"],
        [text("format", json!("date-time")), "2030-01-02T03:04:05.1+01:00", "2030-01-02 03:04Z", "not a time"],
        [text("format", json!("date")), "2030-01-02", "2030-02-30", "not a date"],
        [text("format", json!("cidr")), "::/64", "10.0.0.0/33", "not a network"],
        [text("format", json!("byte")), "aGk=", "a", "not base64"],
        [{"x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}, {"type": "string"}]}, "5%", true, "or a string"],
        [{"type": "array", "items": {"type": "string"}, "minItems": 1}, ["a"], [null], "spec[0]: expected a string"],
        [{"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"}, ["a", "b"], ["a", "a"], "already"],
        [
            {"type": "array", "items": keyed, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["a"]},
            [{"a": "1"}, {"a": "2"}], [{"a": "1"}, {"a": "1", "b": "2"}], "spec[1]: has the same a"
        ],
        [{"type": "object", "additionalProperties": {"type": "boolean"}}, {"x": true}, {"x": 1}, "spec.x: expected true"],
        [{"type": "object", "properties": pair, "oneOf": either}, {"a": ""}, {"a": "", "b": ""}, "exactly one"],
        [{"type": "object", "properties": pair, "anyOf": either}, {"a": "", "b": ""}, {}, "a: is required; or b"],
        [{"type": "object", "properties": pair, "allOf": either}, {"a": "", "b": ""}, {"a": ""}, "spec.b: is required"],
        [text("not", json!({"enum": ["x"]})), "y", "x", "rules out"],
        [
            {"type": "object", "x-kubernetes-embedded-resource": true, "properties": pair},
            {"apiVersion": "v1", "kind": "K", "metadata": {"name": "n"}}, {"apiVersion": "v1"}, "spec.kind: is required"
        ],
    ]);
    for case in cases.as_array().unwrap() {
        assert_eq!(mistakes(&case[0], case[1].clone()), "", "{case}");
        let found = mistakes(&case[0], case[2].clone());
        assert!(found.contains(case[3].as_str().unwrap()), "{case}: {found}");
    }
}

#[test]
fn pruning_drops_unknown_fields_and_nulls_and_fills_in_defaults() {
    let version = version(json!({"type": "object", "properties": {
        "inner": {"type": "object", "default": {}, "properties": {"size": {"type": "integer", "default": 3}}},
        "color": {"type": "string", "default": "red"},
        "note": {"type": "string"},
        "open": {"type": "string", "nullable": true, "default": "x"},
        "free": {"x-kubernetes-preserve-unknown-fields": true},
    }}));
    let mut written = object(json!({"color": null, "note": null, "open": null, "free": {"a": null}, "colour": 1}));
    let unknown = version.unwrap().prune(&mut written);
    assert_eq!(unknown, [FieldError::new("spec.colour", "unknown field; did you mean \"color\"?")]);
    assert_eq!(
        written.fields["spec"],
        json!({"inner": {"size": 3}, "color": "red", "open": null, "free": {"a": null}})
    );
}

#[test]
fn a_schema_that_is_not_structural_is_refused() {
    let cases = json!([
        [{}, "spec.type: is required"],
        [{"type": "array"}, "items: is required"],
        [{"type": "strng"}, "did you mean \"string\""],
        [{"type": "string", "maxLenght": 1}, "did you mean \"maxLength\""],
        [{"type": "string", "pattern": "(?=a)"}, "not a regular expression"],
        [{"type": "string", "default": 1}, "default: expected a string"],
        [{"type": "object", "default": {"a": 1}}, "default.a: unknown field"],
        [{"type": "string", "anyOf": [{"type": "string"}]}, "anyOf[0].type: cannot be used"],
        [{"type": "object", "properties": {"a": {"type": "string"}}, "additionalProperties": false}, "together"],
        [{"type": "array", "items": {"type": "object"}, "x-kubernetes-list-type": "map"}, "is needed"],
        [{"$ref": "#/a"}, "$ref: is not allowed"],
        [7, "expected a schema"],
    ]);
    for case in cases.as_array().unwrap() {
        let why = version(case[0].clone()).unwrap_err();
        assert!(why.contains(case[1].as_str().unwrap()), "{case}: {why}");
    }
}

#[test]
fn neither_defaults_nor_choices_can_make_an_object_cost_without_bound() {
    let item = json!({"type": "object", "properties": {"a": {"type": "string", "default": "x".repeat(100_000)}}});
    assert!(mistakes(&json!({"type": "array", "items": item}), vec![json!({}); 100_000].into()).contains("400 KiB"));
    let item = json!({"type": "integer", "allOf": vec![json!({"minimum": 0}); 1000]});
    assert!(mistakes(&json!({"type": "array", "items": item}), vec![1; 100_000].into()).contains("too long"));
}

#[test]
fn the_standard_definitions_compile() {
    assert_eq!(Definition::standard().len(), 2);
}
