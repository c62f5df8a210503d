//! Definitions, leases and custom objects in files: checking them, and finding their kinds.

use std::sync::Arc;

use anyhow::Result;

use super::{ApiKind, Catalogue};
use crate::cli::files::refuse;
use crate::cli::text::qualified;
use crate::client::{self, Client};
use crate::manifest::Source;
use crate::model::{CustomObject, Definition, FieldError, Preview, admit_definition, nearest};

/// An object outside `orch.io`, and where it stands.
pub(in crate::cli) struct Written {
    pub object: CustomObject,
    pub source: Source,
    /// Known without a server if the kind always exists, or is defined in the files.
    pub kind: Option<ApiKind>,
}

impl Written {
    pub fn reference(&self) -> String {
        qualified(&self.object.api_version, &self.object.kind, &self.object.metadata.name)
    }

    /// Holds it to its definition, if that is among `known`, and gives it as the server would store it.
    fn conform(&mut self, known: &[Arc<Definition>]) -> Result<CustomObject, Vec<FieldError>> {
        let mut object = self.object.clone();
        let in_group = || known.iter().filter(|it| it.group == self.object.group());
        let Some(definition) = in_group().find(|it| it.names.kind == object.kind) else {
            // No definition can add a kind to the groups of those that always exist.
            let standard = Definition::standard().iter().filter(|it| it.group == object.group());
            return match nearest(&object.kind, standard.map(|it| it.names.kind.as_str())) {
                Some(meant) => Err(vec![FieldError::new("kind", format!("unknown kind; did you mean {meant:?}?"))]),
                None => Ok(object),
            };
        };
        let served = || definition.versions.iter().filter(|version| version.served);
        let api_version = |name: &str| format!("{}/{name}", definition.group);
        let Some(version) = served().find(|version| api_version(&version.name) == object.api_version) else {
            let all: Vec<_> = served().map(|version| api_version(&version.name)).collect();
            let why = format!("is not served by {}, which has [{}]", definition.name(), all.join(", "));
            return Err(vec![FieldError::new("apiVersion", why)]);
        };
        self.kind = Some(ApiKind::defined(definition, &object.api_version));
        if version.subresources.status.is_some() || object.is_definition() {
            object.fields.shift_remove("status");
        }
        let mut mistakes = version.prune(&mut object);
        mistakes.extend(version.validate(&object, None));
        if mistakes.is_empty() { Ok(object) } else { Err(mistakes) }
    }
}

/// Checks the definitions, then the objects against them, and gives every mistake.
pub(in crate::cli) fn check_together(definitions: &mut [Written], objects: &mut [Written]) -> Vec<String> {
    let (mut known, mut mistakes) = (Definition::standard().to_vec(), Vec::new());
    for written in definitions {
        let read = written.conform(&known).and_then(|mut object| {
            admit_definition(&mut object, None, &known)?;
            Definition::read(&object).map_err(|why| vec![FieldError::new("spec", why)])
        });
        match read {
            Ok(definition) => known.push(Arc::new(definition)),
            Err(errors) => mistakes.extend(written.source.locate(errors)),
        }
    }
    for written in objects {
        let errors = written.conform(&known).err().unwrap_or_default();
        mistakes.extend(written.source.locate(errors));
    }
    mistakes
}

/// An object from a file, ready to be sent.
pub(in crate::cli) struct Bound {
    pub kind: ApiKind,
    pub object: CustomObject,
    /// What applying it would do, if the server was asked.
    pub preview: Option<Preview>,
}

impl Bound {
    pub fn reference(&self) -> String {
        self.kind.reference(&self.object.metadata.name)
    }
}

/// Finds each object's kind. The server checks those that the files alone could not, and every mistake is reported.
pub(in crate::cli) async fn bind(client: &Client, objects: &[Written]) -> Result<Vec<Bound>> {
    let catalogue = Catalogue::for_files(client, objects).await?;
    let (mut bound, mut mistakes) = (Vec::new(), Vec::new());
    for written @ Written { object, source, kind: known } in objects {
        let kind = match catalogue.kind_of(written) {
            Ok(kind) => kind,
            Err(why) => {
                mistakes.extend(source.locate(vec![FieldError::new("kind", why.to_string())]));
                continue;
            }
        };
        let mut object = object.clone();
        if !kind.namespaced {
            object.metadata.namespace.clear();
        }
        let preview = if known.is_none() { kind.preview(client, &object).await.map(Some) } else { Ok(None) };
        match preview {
            Ok(preview) => bound.push(Bound { kind, object, preview }),
            Err(error) => match error.downcast_ref().and_then(client::Error::status).map(|it| &it.details.causes) {
                Some(causes) if !causes.is_empty() => mistakes.extend(source.locate(causes.clone())),
                _ => return Err(error.context(kind.reference(&object.metadata.name))),
            },
        }
    }
    refuse(&mistakes).map(|()| bound)
}
