//! The server's kinds, from its discovery documents.

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::Written;
use crate::cli::kind::{self, Kind, Target};
use crate::cli::text::{joined, qualified};
use crate::client::Client;
use crate::model::{API_VERSION, CustomObject, Definition, Resource, group_of, nearest};

/// A kind at one version, with all that it takes to name it and call it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::cli) struct ApiKind {
    #[serde(skip)]
    pub api_version: String,
    pub kind: String,
    #[serde(rename = "name")]
    pub plural: String,
    pub namespaced: bool,
    singular_name: String,
    short_names: Vec<String>,
}

impl ApiKind {
    pub fn built_in<R: Resource>() -> Self {
        let (api_version, kind, plural) = (R::API_VERSION.into(), R::KIND.into(), R::PLURAL.into());
        Self { api_version, kind, plural, namespaced: R::NAMESPACED, ..Self::default() }
    }

    pub fn defined(definition: &Definition, api_version: &str) -> Self {
        let (kind, plural) = (definition.names.kind.clone(), definition.names.plural.clone());
        Self {
            api_version: api_version.into(),
            kind,
            plural,
            namespaced: definition.is_namespaced(),
            ..Self::default()
        }
    }

    pub fn reference(&self, name: &str) -> String {
        qualified(&self.api_version, &self.kind, name)
    }

    /// `sites.example.com`, which is also its definition's name.
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.plural, group_of(&self.api_version))
    }

    /// `word` is one of its names, alone or followed by `.GROUP` or `.VERSION.GROUP`.
    fn answers_to(&self, word: &str) -> bool {
        let (group, version) = self.api_version.split_once('/').unwrap_or_default();
        let (name, rest) = word.split_once('.').unwrap_or((word, group));
        let mut names = [&self.plural, &self.singular_name, &self.kind].into_iter().chain(&self.short_names);
        (rest == group || rest == format!("{version}.{group}")) && names.any(|it| it.eq_ignore_ascii_case(name))
    }
}

/// Every kind outside `orch.io`, with each group's preferred version first.
pub(in crate::cli) struct Catalogue(Vec<ApiKind>);

impl Catalogue {
    /// Asks the server only if the files do not tell every kind.
    pub async fn for_files(client: &Client, objects: &[Written]) -> Result<Self> {
        if objects.iter().all(|it| it.kind.is_some()) { Ok(Self(Vec::new())) } else { Self::fetch(client).await }
    }

    async fn fetch(client: &Client) -> Result<Self> {
        let (root, _) = client.raw(Method::GET, &["apis"], &[], None, None).await?;
        let mut versions = Vec::new();
        for group in root["groups"].as_array().into_iter().flatten() {
            let all =
                [&group["preferredVersion"]].into_iter().chain(group["versions"].as_array().into_iter().flatten());
            for version in all.filter_map(|version| version["groupVersion"].as_str()) {
                if version != API_VERSION && !versions.contains(&version) {
                    versions.push(version);
                }
            }
        }
        let kinds = try_join_all(versions.into_iter().map(|version| kinds_at(client, version))).await?;
        Ok(Self(kinds.concat()))
    }

    pub fn has_any_version_of(&self, object: &CustomObject) -> bool {
        self.0.iter().any(|it| group_of(&it.api_version) == object.group() && it.kind == object.kind)
    }

    pub fn kind_of(&self, written: &Written) -> Result<ApiKind> {
        written.kind.clone().map_or_else(|| self.served_for(&written.object), Ok)
    }

    fn served_for(&self, object: &CustomObject) -> Result<ApiKind> {
        let CustomObject { api_version, kind, .. } = object;
        let in_group = || self.0.iter().filter(|it| group_of(&it.api_version) == object.group());
        let versions = || in_group().filter(|it| it.kind == *kind);
        if let Some(found) = versions().find(|it| it.api_version == *api_version) {
            return Ok(found.clone());
        }
        let advice = match nearest(kind, in_group().map(|it| it.kind.as_str())) {
            Some(meant) if meant == kind => format!("it has {}", joined(versions().map(|it| &it.api_version), ", ")),
            Some(meant) => format!("did you mean {meant:?}?"),
            None => "apply its CustomResourceDefinition first, or add that to the files".into(),
        };
        bail!("the server has no kind {kind} in {api_version}; {advice}")
    }

    fn named(&self, word: &str) -> Result<ApiKind> {
        let lower = word.to_lowercase();
        let matches = || self.0.iter().filter(|it| it.answers_to(&lower));
        match (matches().next(), full_names(matches()).as_slice()) {
            (Some(kind), [_]) => Ok(kind.clone()),
            (Some(_), several) => bail!("{word:?} could mean {}", joined(several, " or ")),
            (None, _) => Err(Kind::unknown(word, &full_names(self.0.iter()))),
        }
    }
}

fn full_names<'a>(kinds: impl Iterator<Item = &'a ApiKind>) -> Vec<String> {
    kinds.map(ApiKind::full_name).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

async fn kinds_at(client: &Client, api_version: &str) -> Result<Vec<ApiKind>> {
    let path: Vec<&str> = ["apis"].into_iter().chain(api_version.split('/')).collect();
    let list: Value = match client.raw(Method::GET, &path, &[], None, None).await {
        // Its last definition has just gone.
        Err(error) if error.code() == Some(404) => return Ok(Vec::new()),
        answer => answer?.0,
    };
    let mut kinds = Vec::<ApiKind>::deserialize(&list["resources"])
        .with_context(|| format!("cannot read the server's list of the kinds in {api_version}"))?;
    kinds.retain(|kind| !kind.plural.contains('/'));
    kinds.iter_mut().for_each(|kind| kind.api_version = api_version.into());
    Ok(kinds)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::cli) enum AnyKind {
    BuiltIn(Kind),
    Custom(ApiKind),
}

/// Like [`kind::targets`]. The server is asked only about a kind that is not built in.
pub(in crate::cli) async fn any_targets(client: &Client, words: &[String]) -> Result<Vec<Target<AnyKind>>> {
    let (mut targets, mut catalogue) = (Vec::new(), None);
    for Target { kind: word, name } in kind::split(words)? {
        let kind = match (Kind::parse(word), &catalogue) {
            (Ok(kind), _) => AnyKind::BuiltIn(kind),
            (Err(_), Some(catalogue)) => AnyKind::Custom(Catalogue::named(catalogue, word)?),
            (Err(_), None) => AnyKind::Custom(catalogue.insert(Catalogue::fetch(client).await?).named(word)?),
        };
        targets.push(Target { kind, name });
    }
    Ok(targets)
}
