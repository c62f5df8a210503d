//! The kinds that the API serves. All that the shared path needs to know of one is here.

use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde_json::Value;

use super::kubernetes::core_events;
use crate::model::{
    AccessRole, Allocation, DEFINITION_GROUP, DEFINITION_KIND, Definition, Deployment, Evaluation, Event, Job,
    JobVersion, Names, Namespace, Node, OWN_GROUP, Request, Resource, RoleBinding, SchedulerConfig, Secret, Token,
    Verb, Version, structural_schema,
};
use crate::state::access::Deed;
use crate::state::{Cluster, Key, Table};

/// One kind at one version.
#[derive(Clone, Debug)]
pub(super) struct Kind {
    pub group: String,
    pub version: String,
    pub names: Names,
    pub namespaced: bool,
    pub table: Table,
    /// What a field selector may name, beside `metadata.name` and `metadata.namespace`.
    pub fields: Vec<String>,
    pub writer: Writer,
    /// Whether there is a status subresource.
    pub has_status: bool,
    pub has_scale: bool,
    source: Source,
}

/// Who makes a kind's objects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Writer {
    Users,
    /// Users can change them, and cannot create them.
    Agents,
    /// Users can create them, and then change only their labels and annotations.
    UsersOnce,
    /// Users can change only their labels and annotations.
    Loops,
}

#[derive(Clone, Debug)]
enum Source {
    BuiltIn(fn() -> Value),
    /// With the position of the version.
    Defined(Arc<Definition>, usize),
}

fn built_in<R: Resource + JsonSchema>(
    table: Table,
    writer: Writer,
    short_names: &[&str],
    fields: &[&str],
) -> Arc<Kind> {
    let (group, version) = R::API_VERSION.split_once('/').unwrap_or_default();
    let owned = |texts: &[&str]| texts.iter().map(|text| (*text).to_owned()).collect();
    let is_work = matches!(table, Table::Job | Table::Deployment | Table::Allocation);
    let names = Names {
        kind: R::KIND.into(),
        plural: R::PLURAL.into(),
        singular: R::KIND.to_lowercase(),
        short_names: owned(short_names),
        categories: owned(if is_work { &["all"] } else { &[] }),
    };
    Arc::new(Kind {
        group: group.into(),
        version: version.into(),
        names,
        namespaced: R::NAMESPACED,
        table,
        fields: owned(fields),
        writer,
        has_status: matches!(table, Table::Job | Table::Node | Table::Deployment),
        has_scale: table == Table::Job,
        source: Source::BuiltIn(structural_schema::<R>),
    })
}

static BUILT_IN: LazyLock<Vec<Arc<Kind>>> = LazyLock::new(|| {
    use Writer::{Agents, Loops, Users, UsersOnce};

    const PHASE: &str = "status.phase";
    const JOB: &str = "spec.jobRef.name";
    let regarding: Vec<&str> =
        core_events::FIELDS.iter().map(|(_, own)| *own).filter(|own| own.starts_with("spec.")).collect();
    vec![
        built_in::<Job>(Table::Job, Users, &[], &[PHASE]),
        built_in::<JobVersion>(Table::JobVersion, Loops, &[], &[JOB]),
        built_in::<Allocation>(Table::Allocation, Loops, &["alloc", "allocs"], &[PHASE, JOB, "spec.nodeName"]),
        built_in::<Deployment>(Table::Deployment, Loops, &["deploy"], &[PHASE, JOB]),
        built_in::<Evaluation>(Table::Evaluation, Loops, &["eval", "evals"], &[PHASE, JOB]),
        built_in::<Event>(Table::Event, UsersOnce, &["ev"], &regarding),
        built_in::<Request>(Table::Request, UsersOnce, &[], &[JOB]),
        built_in::<Node>(Table::Node, Agents, &["no"], &[PHASE]),
        built_in::<Namespace>(Table::Namespace, Users, &["ns"], &[]),
        built_in::<Secret>(Table::Secret, Users, &[], &[]),
        built_in::<SchedulerConfig>(Table::SchedulerConfig, Users, &[], &[]),
        built_in::<Token>(Table::Token, Users, &[], &[]),
        built_in::<AccessRole>(Table::Role, Users, &[], &[]),
        built_in::<RoleBinding>(Table::RoleBinding, Users, &[], &[]),
    ]
});

impl Kind {
    pub fn built_in() -> &'static [Arc<Self>] {
        &BUILT_IN
    }

    /// Events as Kubernetes' core group has them.
    pub fn core_event() -> Arc<Self> {
        let fields: Vec<&str> = core_events::FIELDS.iter().map(|(core, _)| *core).collect();
        let mut kind = built_in::<Event>(Table::Event, Writer::UsersOnce, &[], &fields);
        Arc::make_mut(&mut kind).group.clear();
        kind
    }

    pub fn is_core(&self) -> bool {
        self.group.is_empty()
    }

    /// Those of one definition's versions that are served.
    pub fn defined(definition: &Arc<Definition>) -> impl Iterator<Item = Arc<Self>> {
        let served = definition.versions.iter().enumerate().filter(|(_, version)| version.served);
        served.map(|(position, version)| {
            let fields = version.selectable_fields.iter().map(|field| field.json_path.trim_start_matches('.').into());
            Arc::new(Self {
                group: definition.group.clone(),
                version: version.name.clone(),
                names: definition.names.clone(),
                namespaced: definition.is_namespaced(),
                table: Table::Custom,
                fields: fields.collect(),
                writer: Writer::Users,
                has_status: version.subresources.status.is_some(),
                has_scale: version.subresources.scale.is_some(),
                source: Source::Defined(Arc::clone(definition), position),
            })
        })
    }

    /// Every kind at every version that is served.
    pub fn all(cluster: &Cluster) -> Vec<Arc<Self>> {
        BUILT_IN.iter().cloned().chain(cluster.definitions().flat_map(Self::defined)).collect()
    }

    pub fn api_version(&self) -> String {
        if self.is_core() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    pub fn subresources(&self) -> impl Iterator<Item = &'static str> {
        self.has_status.then_some("status").into_iter().chain(self.has_scale.then_some("scale"))
    }

    /// Its definition and version, unless it is built in.
    pub fn definition(&self) -> Option<(&Arc<Definition>, &Version)> {
        match &self.source {
            Source::BuiltIn(_) => None,
            Source::Defined(definition, position) => Some((definition, definition.versions.get(*position)?)),
        }
    }

    /// The key of the object that defines it, unless it always exists.
    pub fn definition_key(&self) -> Option<Key> {
        let (definition, _) = self.definition()?;
        let is_standard = Definition::standard().iter().any(|standard| Arc::ptr_eq(standard, definition));
        (!is_standard).then(|| Key::custom(DEFINITION_GROUP, DEFINITION_KIND, "", &definition.name()))
    }

    /// The OpenAPI schema of its objects.
    pub fn schema(&self) -> Value {
        match &self.source {
            Source::BuiltIn(schema) => schema(),
            Source::Defined(..) => {
                self.definition().map(|(_, version)| version.object_schema().clone()).unwrap_or_default()
            }
        }
    }

    /// Core events are orch's own in another shape, so the same rules hold for them.
    pub fn deed(&self, verb: Verb, namespace: &str) -> Deed {
        let group = if self.is_core() { OWN_GROUP } else { &self.group };
        let (kind, namespace) = (self.names.plural.clone(), if self.namespaced { namespace } else { "" });
        Deed { verb, group: group.into(), kind, namespace: namespace.into(), namespaced: self.namespaced }
    }

    pub fn can_be_created(&self) -> bool {
        matches!(self.writer, Writer::Users | Writer::UsersOnce)
    }

    /// How the paths of its keys begin, in one namespace or in all. An allocation's begins with its node instead.
    pub fn prefix(&self, namespace: &str) -> String {
        let own =
            if self.table == Table::Custom { format!("{}/{}/", self.group, self.names.kind) } else { String::new() };
        if namespace.is_empty() || self.table == Table::Allocation { own } else { format!("{own}{namespace}/") }
    }
}
