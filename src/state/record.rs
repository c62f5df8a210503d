//! Every stored value that the loops know, and the key that each is kept under.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::model::{
    AccessRole, Allocation, AllocationReport, CustomObject, Definition, Deployment, Enrolment, Evaluation, Event,
    JobRef, JobVersion, Ledger, Namespace, Node, NodeLease, ObjectMeta, Request, Resource, Revision, RoleBinding,
    SchedulerConfig, SealedSecret, StoredJob, StoredJobStatus, StoredToken,
};

macro_rules! records {
    ($($variant:ident($type:ty),)*) => {
        /// The first part of a key.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum Table {
            $($variant,)*
        }

        impl Table {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => <$type>::PLURAL,)*
                }
            }

            pub fn kind(self) -> &'static str {
                match self {
                    $(Self::$variant => <$type>::KIND,)*
                }
            }
        }

        /// A stored value of any kind.
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) enum Record {
            $($variant(Arc<$type>),)*
        }

        impl Record {
            pub fn table(&self) -> Table {
                match self {
                    $(Self::$variant(_) => Table::$variant,)*
                }
            }

            pub fn metadata(&self) -> &ObjectMeta {
                match self {
                    $(Self::$variant(value) => &value.metadata,)*
                }
            }

            pub fn metadata_mut(&mut self) -> &mut ObjectMeta {
                match self {
                    $(Self::$variant(value) => &mut Arc::make_mut(value).metadata,)*
                }
            }

            /// The same value, as it is once stored at `revision`.
            pub fn at(mut self, revision: Revision) -> Self {
                self.metadata_mut().resource_version = revision;
                self
            }

            pub fn from_json(table: Table, json: &[u8]) -> serde_json::Result<Self> {
                let record = match table {
                    $(Table::$variant => Self::$variant(serde_json::from_slice(json)?),)*
                };
                record.check().map(|()| record).map_err(serde::de::Error::custom)
            }
        }

        impl Serialize for Record {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self {
                    $(Self::$variant(value) => value.serialize(serializer),)*
                }
            }
        }

        $(
            impl From<$type> for Record {
                fn from(value: $type) -> Self {
                    Self::$variant(Arc::new(value))
                }
            }

            impl From<&Arc<$type>> for Record {
                fn from(value: &Arc<$type>) -> Self {
                    Self::$variant(Arc::clone(value))
                }
            }

            impl TryFrom<Record> for Arc<$type> {
                type Error = Record;

                fn try_from(record: Record) -> Result<Self, Record> {
                    match record {
                        Record::$variant(value) => Ok(value),
                        other => Err(other),
                    }
                }
            }
        )*
    };
}

records! {
    Namespace(Namespace),
    Node(Node),
    NodeLease(NodeLease),
    Enrolment(Enrolment),
    Job(StoredJob),
    JobVersion(JobVersion),
    JobStatus(StoredJobStatus),
    Ledger(Ledger),
    Evaluation(Evaluation),
    Deployment(Deployment),
    Request(Request),
    Event(Event),
    Allocation(Allocation),
    Report(AllocationReport),
    Secret(SealedSecret),
    SchedulerConfig(SchedulerConfig),
    Token(StoredToken),
    Role(AccessRole),
    RoleBinding(RoleBinding),
    Custom(CustomObject),
}

impl Table {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|table| table.name() == name)
    }

    /// Whether it says who may do what.
    pub fn grants_access(self) -> bool {
        matches!(self, Self::Token | Self::Role | Self::RoleBinding)
    }

    /// The table that holds the other half of an object that the API shows as one.
    pub fn other_half(self) -> Option<Self> {
        match self {
            Self::Job => Some(Self::JobStatus),
            Self::JobStatus => Some(Self::Job),
            Self::Allocation => Some(Self::Report),
            Self::Report => Some(Self::Allocation),
            _ => None,
        }
    }
}

impl Record {
    /// A definition that the API would have refused counts as damaged.
    fn check(&self) -> Result<(), String> {
        match self {
            Self::Custom(object) if object.is_definition() => Definition::read(object).map(drop),
            _ => Ok(()),
        }
    }

    pub fn key(&self) -> Key {
        let ObjectMeta { namespace, name, .. } = self.metadata();
        match self {
            Self::Namespace(_) | Self::Node(_) | Self::NodeLease(_) | Self::SchedulerConfig(_) => {
                Key::new(self.table(), &[name])
            }
            Self::Token(_) | Self::Role(_) | Self::RoleBinding(_) => Key::new(self.table(), &[name]),
            Self::Enrolment(_) => Key::new(Table::Enrolment, &[name]),
            Self::Custom(object) => Key::custom(object.group(), &object.kind, namespace, name),
            Self::JobVersion(version) => Key::job_version(namespace, &version.spec.job_ref),
            Self::Allocation(allocation) => Key::new(Table::Allocation, &[&allocation.spec.node_name, namespace, name]),
            Self::Report(report) => Key::new(Table::Report, &[&report.node_name, namespace, name]),
            _ => Key::new(self.table(), &[namespace, name]),
        }
    }

    pub fn revision(&self) -> Revision {
        self.metadata().resource_version
    }
}

/// An etcd key without the cluster's prefix, such as `jobs/default/web`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub table: Table,
    /// What follows the table's name and its slash.
    pub path: String,
}

impl Key {
    pub fn new(table: Table, parts: &[&str]) -> Self {
        Self { table, path: parts.join("/") }
    }

    pub fn job_version(namespace: &str, job: &JobRef) -> Self {
        Self::new(Table::JobVersion, &[namespace, &job.name, &job.uid, &job.version.to_string()])
    }

    /// `_` stands for no namespace.
    pub fn custom(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self::new(Table::Custom, &[group, kind, if namespace.is_empty() { "_" } else { namespace }, name])
    }

    /// `None` for keys outside the tables, such as `leader`, and for those of no shape that orch writes.
    pub fn parse(text: &str) -> Option<Self> {
        let (name, path) = text.split_once('/')?;
        let table = Table::named(name)?;
        let parts = match table {
            Table::Namespace | Table::Node | Table::NodeLease | Table::SchedulerConfig => 1,
            Table::Token | Table::Role | Table::RoleBinding => 1,
            Table::Allocation | Table::Report => 3,
            Table::JobVersion | Table::Custom => 4,
            Table::Enrolment => 1,
            _ => 2,
        };
        let is_well_formed = path.split('/').count() == parts && path.split('/').all(|part| !part.is_empty());
        is_well_formed.then(|| Self { table, path: path.to_owned() })
    }

    /// The part of the path at `position`, or the empty string.
    pub fn part(&self, position: usize) -> &str {
        self.path.split('/').nth(position).unwrap_or_default()
    }

    /// The same path in another table: an allocation's report, a job's status, a node's lease.
    pub fn sibling(&self, table: Table) -> Self {
        Self { table, path: self.path.clone() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.table.name(), self.path)
    }
}
