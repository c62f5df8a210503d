//! Contexts in a kubeconfig-style file. No message shows a value other than a name or a path.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::builder::bad;
use super::{Client, ClientBuilder, Error};
use crate::manifest;

const FILE_FIELDS: &[&str] = &["apiVersion", "kind", "clusters", "users", "contexts", "current-context", "preferences"];
const CONTEXT_FIELDS: &[&str] = &["cluster", "user", "namespace"];
/// orch never compresses, so `disable-compression` always holds.
const CLUSTER_FIELDS: &[&str] =
    &["server", "certificate-authority", "certificate-authority-data", "tls-server-name", "disable-compression"];
const USER_FIELDS: &[&str] =
    &["token", "tokenFile", "client-certificate", "client-certificate-data", "client-key", "client-key-data"];

pub(crate) struct Kubeconfig {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub root: Value,
}

/// The names in a context. Those that it leaves out are empty.
pub(crate) struct Context {
    pub name: String,
    pub cluster: String,
    pub user: String,
    pub namespace: String,
}

impl Client {
    /// A client for a context in a kubeconfig-style file: by default, its current one. Every file is read once.
    pub fn from_kubeconfig(path: impl AsRef<Path>, context: Option<&str>) -> Result<Self, Error> {
        let file = Kubeconfig::read(path.as_ref())?;
        let context = file.context(context)?;
        file.with_user(file.cluster(&context)?, &context)?.build()
    }
}

impl Kubeconfig {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(manifest::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| bad(format!("cannot read {}: {error}", path.display())))?;
        let root = manifest::read_text_tree(&path.to_string_lossy(), &bytes).map_err(|error| bad(error.to_string()))?;
        let file = Self { path: path.into(), bytes, root };
        file.top().only(FILE_FIELDS)?;
        Ok(file)
    }

    pub fn current_context(&self) -> Result<Option<String>, Error> {
        self.top().text("current-context")
    }

    pub fn contexts(&self) -> Result<Vec<Context>, Error> {
        self.entries("context")?.into_iter().map(|(name, section)| section.context(name)).collect()
    }

    /// The context of that name, or else the current one.
    pub fn context(&self, name: Option<&str>) -> Result<Context, Error> {
        let Some(name) = name.map(str::to_owned).or(self.current_context()?) else {
            return Err(self.top().mistake("has no current-context: choose one with `orchctl config use-context`"));
        };
        let section = self.entry("context", &name)?;
        section.only(CONTEXT_FIELDS)?;
        section.context(name)
    }

    /// Where the context's server is, and how it is recognised.
    pub fn cluster(&self, context: &Context) -> Result<ClientBuilder, Error> {
        let cluster = self.entry("cluster", &context.cluster)?;
        cluster.only(CLUSTER_FIELDS)?;
        let mut builder = Client::builder(&cluster.text("server")?.ok_or_else(|| cluster.mistake("has no server"))?);
        builder.authority = cluster.pem("certificate-authority")?;
        builder.server_name = cluster.text("tls-server-name")?;
        Ok(builder)
    }

    pub fn with_user(&self, builder: ClientBuilder, context: &Context) -> Result<ClientBuilder, Error> {
        if context.user.is_empty() {
            return Ok(builder);
        }
        let user = self.entry("user", &context.user)?;
        user.only(USER_FIELDS)?;
        let token = match (user.text("token")?, user.file("tokenFile")?) {
            (Some(_), Some(_)) => return Err(user.mistake("has both token and tokenFile: keep one")),
            (token, file) => token.or(file.map(|bytes| String::from_utf8_lossy(&bytes).into())),
        };
        match (token, user.pem("client-certificate")?, user.pem("client-key")?) {
            (None, None, None) => Ok(builder),
            (Some(token), None, None) => Ok(builder.token(token)),
            (None, Some(certificate), Some(key)) => Ok(builder.identity_pem(certificate, key)),
            (Some(_), ..) => Err(user.mistake("has both a token and a client certificate: keep one")),
            (None, ..) => Err(user.mistake("needs both client-certificate and client-key")),
        }
    }

    fn top(&self) -> Section<'_> {
        Section { path: &self.path, label: "the file".into(), fields: &self.root }
    }

    fn entries(&self, kind: &str) -> Result<Vec<(String, Section<'_>)>, Error> {
        let items = match &self.root[format!("{kind}s")] {
            Value::Null => &[][..],
            Value::Array(items) => items,
            _ => return Err(self.top().mistake(&format!("must have a list under {kind}s"))),
        };
        let mut entries = Vec::new();
        for (number, fields) in (1..).zip(items) {
            let item = Section { path: &self.path, label: format!("{kind} number {number}"), fields };
            item.only(&["name", kind])?;
            let name = item.text("name")?.ok_or_else(|| item.mistake("has no name"))?;
            let section = Section { path: &self.path, label: format!("{kind} {name:?}"), fields: &fields[kind] };
            if entries.iter().any(|(other, _)| *other == name) {
                return Err(section.mistake("is given twice"));
            }
            entries.push((name, section));
        }
        Ok(entries)
    }

    fn entry(&self, kind: &str, name: &str) -> Result<Section<'_>, Error> {
        let entries = self.entries(kind)?;
        let names: Vec<String> = entries.iter().map(|(name, _)| name.clone()).collect();
        let found = entries.into_iter().find(|(other, _)| other == name).map(|(_, section)| section);
        found.ok_or_else(|| self.top().mistake(&format!("has no {kind} {name:?}; its {kind}s are {names:?}")))
    }
}

/// The whole file, or one cluster, user or context in it.
struct Section<'a> {
    path: &'a Path,
    label: String,
    fields: &'a Value,
}

impl Section<'_> {
    fn mistake(&self, what: &str) -> Error {
        bad(format!("{}: {} {what}", self.path.display(), self.label))
    }

    /// Refuses any other field that asks for something. Extensions are other tools' notes.
    fn only(&self, known: &[&str]) -> Result<(), Error> {
        if !self.fields.is_object() && !self.fields.is_null() {
            return Err(self.mistake(&format!("must be a map with fields such as {}", known.join(", "))));
        }
        for (key, value) in self.fields.as_object().into_iter().flatten() {
            // Without a space after the colon, the value is a part of the key.
            let name = key.split([':', ' ', '=']).next().unwrap_or_default();
            let is_unset = name == key && (value.is_null() || *value == false || *value == "");
            if !is_unset && key != "extensions" && !known.contains(&key.as_str()) {
                let known = known.join(", ");
                return Err(self.mistake(&format!("has {name:.32}, which orch does not support; it takes {known}")));
            }
        }
        Ok(())
    }

    fn context(&self, name: String) -> Result<Context, Error> {
        let cluster = self.text("cluster")?.ok_or_else(|| self.mistake("names no cluster"))?;
        let (user, namespace) = (self.text("user")?.unwrap_or_default(), self.text("namespace")?.unwrap_or_default());
        Ok(Context { name, cluster, user, namespace })
    }

    fn text(&self, field: &str) -> Result<Option<String>, Error> {
        match &self.fields[field] {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
            _ => Err(self.mistake(&format!("must have text as its {field}"))),
        }
    }

    /// The file that a field names, from the folder that the configuration is in.
    fn file(&self, field: &str) -> Result<Option<Vec<u8>>, Error> {
        let Some(name) = self.text(field)? else { return Ok(None) };
        // The path is not shown: it may be a key or token that was put in the wrong field.
        let unreadable = |error| self.mistake(&format!("has a {field} that cannot be read as a file: {error}"));
        fs::read(self.path.parent().unwrap_or(self.path).join(name)).map(Some).map_err(unreadable)
    }

    /// What `field` names, or `field-data` holds.
    fn pem(&self, field: &str) -> Result<Option<Vec<u8>>, Error> {
        let Some(data) = self.text(&format!("{field}-data"))? else { return self.file(field) };
        if self.text(field)?.is_some() {
            return Err(self.mistake(&format!("has both {field} and {field}-data: keep one")));
        }
        let decoded = STANDARD.decode(data.split_whitespace().collect::<String>());
        decoded.map(Some).map_err(|_| self.mistake(&format!("must have base64 as its {field}-data")))
    }
}
