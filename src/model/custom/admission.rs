//! What a definition must be: in itself, beside the others, and after the one that it replaces.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::json_path::is_json_path;
use super::schema::Compiler;
use super::standard::LEASE_GROUP;
use super::{CustomObject, DEFINITION_GROUP, Definition, Names, Version, group_of};
use crate::model::decode::names::{DNS_LABEL, SUBDOMAIN};
use crate::model::decode::report::{Path, Report, quoted};
use crate::model::{API_VERSION, FieldError};

const SPEC: Path<'static> = Path::Field(&Path::Root, "spec");
const NAMES: Path<'static> = Path::Field(&SPEC, "names");
const MOST_SELECTABLE_FIELDS: usize = 8;

/// Checks a CustomResourceDefinition that was written, fills in its defaults and gives it its status. `others` are
/// all the definitions that there are, `stored`'s among them.
pub(crate) fn admit_definition(
    written: &mut CustomObject,
    stored: Option<&CustomObject>,
    others: &[Arc<Definition>],
) -> Result<(), Vec<FieldError>> {
    let mut report = Report::default();
    let Some(definition) = Definition::check(written, &mut report) else { return Err(report.into_errors()) };
    check_conflicts(&definition, others, &mut report);
    for field in ["spec.scope", "spec.names.kind"] {
        if stored.is_some_and(|stored| stored.at(field) != written.at(field)) {
            report.error(&Path::Root.field(field), "cannot be changed, since it is part of every object's key");
        }
    }
    report.finish(Some(()))?;

    // Nothing is filled in inside a list: kubectl would send the list again at every apply.
    let Names { kind, singular, .. } = &definition.names;
    let spec = &mut written.fields["spec"];
    spec["names"]["singular"] = singular.as_str().into();
    spec["names"]["listKind"] = format!("{kind}List").into();
    spec["conversion"] = json!({"strategy": "None"});
    let accepted_names = spec["names"].clone();

    let earlier = stored.and_then(|stored| stored.at("status.storedVersions")?.as_array());
    let mut stored_versions = earlier.cloned().unwrap_or_default();
    let storage = definition.versions.iter().find(|version| version.storage).map(|version| json!(version.name));
    stored_versions.extend(storage.filter(|version| earlier.is_none_or(|earlier| !earlier.contains(version))));
    let since = written.metadata.creation_timestamp;
    let holds = |condition: &str, reason: &str, message: &str| json!({"type": condition, "status": "True", "reason": reason, "message": message, "lastTransitionTime": since});
    let conditions = [
        holds("NamesAccepted", "NoConflicts", "no other kind has its names"),
        holds("Established", "InitialNamesAccepted", "its objects are served"),
    ];
    let status = json!({"acceptedNames": accepted_names, "conditions": conditions, "storedVersions": stored_versions});
    written.fields.insert("status".into(), status);
    Ok(())
}

fn check_conflicts(definition: &Definition, others: &[Arc<Definition>], report: &mut Report) {
    fn words(names: &Names) -> BTreeSet<&String> {
        names.short_names.iter().chain([&names.plural, &names.singular]).collect()
    }

    let own = words(&definition.names);
    for other in others.iter().filter(|other| other.group == definition.group && other.name() != definition.name()) {
        let kind = Some(&other.names.kind).filter(|kind| **kind == definition.names.kind);
        for taken in words(&other.names).into_iter().filter(|word| own.contains(word)).chain(kind) {
            report.error(&NAMES, format!("{} is taken by {}", quoted(taken), other.name()));
        }
    }
}

impl Definition {
    /// Reports all that is wrong with it alone. `None` if it cannot even be read.
    pub(super) fn check(written: &CustomObject, report: &mut Report) -> Option<Self> {
        let spec = written.fields.get("spec").unwrap_or(&Value::Null);
        let definition = Self::compile(spec, report)?;
        definition.check_names(report);
        if written.metadata.name != definition.name() {
            let why = format!("must be {}: the plural, a dot and the group", quoted(&definition.name()));
            report.error(&Path::Root.field("metadata").field("name"), why);
        }
        let is_given = |value: &Value, usual: Value| !value.is_null() && *value != "" && *value != usual;
        let list_kind = format!("{}List", definition.names.kind);
        let rules = [
            (!written.metadata.namespace.is_empty(), "metadata.namespace", "a definition is not in a namespace"),
            (
                !matches!(definition.scope.as_str(), "Namespaced" | "Cluster"),
                "spec.scope",
                "must be Namespaced or Cluster",
            ),
            (
                is_given(&spec["names"]["listKind"], list_kind.into()),
                "spec.names.listKind",
                "must be the kind followed by List",
            ),
            (
                is_given(&spec["conversion"]["strategy"], "None".into()) || !spec["conversion"]["webhook"].is_null(),
                "spec.conversion",
                "orch calls no conversion webhook: use the strategy None",
            ),
            (
                is_given(&spec["preserveUnknownFields"], false.into()),
                "spec.preserveUnknownFields",
                "must be false: set x-kubernetes-preserve-unknown-fields in the schema instead",
            ),
            (
                definition.versions.iter().filter(|version| version.storage).count() != 1,
                "spec.versions",
                "exactly one must have storage: true",
            ),
        ];
        for (_, field, why) in rules.into_iter().filter(|(is_broken, ..)| *is_broken) {
            report.error(&Path::Root.field(field), why);
        }
        let mut seen = BTreeSet::new();
        for (index, version) in definition.versions.iter().enumerate() {
            let path = SPEC.item("versions", index);
            check_version(version, &path, report);
            if !seen.insert(&version.name) {
                report.error(&path.field("name"), "is the name of an earlier version");
            }
        }
        Some(definition)
    }

    pub(super) fn compile(spec: &Value, report: &mut Report) -> Option<Self> {
        // serde would also take a list for a struct.
        if !spec["names"].is_object() {
            report.error(&NAMES, "is required");
            return None;
        }
        let definition = serde::Deserialize::deserialize(spec);
        let mut definition: Self = definition.map_err(|error| report.error(&SPEC, error)).ok()?;
        if definition.names.singular.is_empty() {
            definition.names.singular = definition.names.kind.to_lowercase();
        }
        let mut compiler = Compiler::default();
        for (index, version) in definition.versions.iter_mut().enumerate() {
            let path = SPEC.item("versions", index);
            let schema = compiler.root(version.object_schema(), &path.field("schema.openAPIV3Schema"), report);
            version.compiled = schema.into();
        }
        Some(definition)
    }

    fn check_names(&self, report: &mut Report) {
        let Names { kind, plural, singular, short_names, categories } = &self.names;
        let group = match self.group.as_str() {
            group if [group_of(API_VERSION), DEFINITION_GROUP, LEASE_GROUP].contains(&group) => {
                Err(format!("{group} is built in: use a domain of your own"))
            }
            group if !group.contains('.') => Err("must be a domain with a dot, such as example.com".into()),
            group => SUBDOMAIN.check(group).and(group.split('.').try_for_each(|label| DNS_LABEL.check(label))),
        };
        if let Err(why) = group {
            report.error(&SPEC.field("group"), why);
        }
        check_word(&kind.to_ascii_lowercase(), &NAMES.field("kind"), report);
        check_word(plural, &NAMES.field("plural"), report);
        if *singular != kind.to_lowercase() {
            check_word(singular, &NAMES.field("singular"), report);
        }
        for (field, words) in [("shortNames", short_names), ("categories", categories)] {
            words.iter().enumerate().for_each(|(index, word)| check_word(word, &NAMES.item(field, index), report));
        }
    }
}

/// It becomes a part of paths or keys.
fn check_word(word: &str, path: &Path, report: &mut Report) {
    match DNS_LABEL.check(word) {
        Err(why) => report.error(path, why),
        Ok(()) if word.starts_with(|c: char| c.is_ascii_digit()) => report.error(path, "must start with a letter"),
        Ok(()) => {}
    }
}

fn check_version(version: &Version, path: &Path, report: &mut Report) {
    check_word(&version.name, &path.field("name"), report);
    if version.deprecation_warning.is_some() && !version.deprecated {
        report.error(&path.field("deprecationWarning"), "needs deprecated: true");
    }
    for (index, column) in version.additional_printer_columns.iter().enumerate() {
        let path = path.item("additionalPrinterColumns", index);
        if column.name.is_empty() || column.name.contains(char::is_control) {
            report.error(&path.field("name"), "must be printable text");
        }
        if !is_json_path(&column.json_path) {
            let why = "must be a path of fields, indexes, [*] and filters such as [?(@.type==\"Ready\")], after a dot";
            report.error(&path.field("jsonPath"), why);
        }
    }
    if version.selectable_fields.len() > MOST_SELECTABLE_FIELDS {
        report.error(&path.field("selectableFields"), format!("may have {MOST_SELECTABLE_FIELDS} items"));
    }
    for (index, field) in version.selectable_fields.iter().enumerate() {
        let is_plain = matches!(version.compiled.type_at(&field.json_path), Some("string" | "integer" | "boolean"));
        if !is_plain || field.json_path.starts_with(".metadata.") {
            let why = "must lead to a string, an integer or a boolean in the schema, outside metadata";
            report.error(&path.item("selectableFields", index).field("jsonPath"), why);
        }
    }
    let Some(scale) = &version.subresources.scale else { return };
    let paths = [
        ("specReplicasPath", Some(&scale.spec_replicas_path), &[".spec."][..]),
        ("statusReplicasPath", Some(&scale.status_replicas_path), &[".status."][..]),
        ("labelSelectorPath", scale.label_selector_path.as_ref(), &[".spec.", ".status."][..]),
    ];
    for (field, written, starts) in paths {
        let is_plain = |path: &str| {
            let is_name = |name: &str| !name.is_empty() && !name.contains(['[', '\\', '*']);
            let is_shallow = path.split('.').count() <= crate::model::MAX_DEPTH;
            is_shallow && starts.iter().any(|it| path.strip_prefix(it).is_some_and(|rest| rest.split('.').all(is_name)))
        };
        if written.is_some_and(|written| !is_plain(written)) {
            let why = format!("must be a path of field names that starts with {}", starts.join(" or "));
            report.error(&path.field("subresources.scale").field(field), why);
        }
    }
}
