//! Reading the files that `-f` names.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::kind::Kind;
use super::output::{self, Exit, say};
use super::text::{counted, reference};
use crate::manifest::{self, Document, Object};
use crate::model::{DEFAULT_NAMESPACE, Job, Namespace, Resource, SchedulerConfig, Secret};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(clap::Args)]
pub(super) struct Files {
    /// A YAML or JSON file, a folder of them, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    pub paths: Vec<PathBuf>,
    /// Read the folders inside folders too
    #[arg(short = 'R', long)]
    pub recursive: bool,
}

/// What the files hold. Every job and secret has its namespace set.
#[derive(Default)]
pub(super) struct Objects {
    pub namespaces: Vec<Namespace>,
    pub scheduler_configs: Vec<SchedulerConfig>,
    pub secrets: Vec<Secret>,
    pub jobs: Vec<Job>,
}

impl Objects {
    /// The kind, namespace and name of each, in the order in which they are applied.
    pub fn names(&self) -> Vec<(Kind, String, String)> {
        fn of<R: Resource>(kind: Kind, objects: &[R]) -> impl Iterator<Item = (Kind, String, String)> {
            objects.iter().map(move |it| (kind, it.metadata().namespace.clone(), it.metadata().name.clone()))
        }
        of(Kind::Namespace, &self.namespaces)
            .chain(of(Kind::SchedulerConfig, &self.scheduler_configs))
            .chain(of(Kind::Secret, &self.secrets))
            .chain(of(Kind::Job, &self.jobs))
            .collect()
    }
}

impl Files {
    /// Reads and checks every file, and reports every mistake before it fails.
    pub fn read(&self, chosen_namespace: Option<&str>) -> Result<Objects> {
        let mut reader = Reader { chosen_namespace, recursive: self.recursive, ..Reader::default() };
        for path in &self.paths {
            reader.path(path);
        }
        let Reader { objects, places, mistakes, .. } = reader;
        match mistakes.as_slice() {
            [] if places.is_empty() => {
                bail!("found no job or other object; in a folder, only .yaml, .yml and .json files are read")
            }
            [] => Ok(objects),
            [mistake] => bail!("{mistake}"),
            _ => {
                mistakes.iter().for_each(|mistake| output::note(&format!("error: {mistake}")));
                bail!("found {}", counted(mistakes.len(), "mistake"))
            }
        }
    }

    pub fn validate(&self, chosen_namespace: Option<&str>) -> Result<Exit> {
        for (kind, _, name) in self.read(chosen_namespace)?.names() {
            say!("{}/{name} valid", kind.singular())?;
        }
        Ok(Exit::Success)
    }
}

#[derive(Default)]
struct Reader<'a> {
    chosen_namespace: Option<&'a str>,
    recursive: bool,
    objects: Objects,
    /// Where each object was first seen, by namespace and reference.
    places: BTreeMap<(String, String), String>,
    mistakes: Vec<String>,
}

impl Reader<'_> {
    fn path(&mut self, path: &Path) {
        let name = path.to_string_lossy();
        let result = if name == "-" {
            self.file("<stdin>", io::stdin())
        } else if path.is_dir() {
            self.folder(path)
        } else {
            File::open(path).and_then(|file| self.file(&name, file))
        };
        if let Err(error) = result {
            self.mistakes.push(format!("cannot read {name}: {error}"));
        }
    }

    fn folder(&mut self, folder: &Path) -> io::Result<()> {
        let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let wanted = if path.is_dir() {
                // A link to a folder could lead in a circle.
                self.recursive && !path.is_symlink()
            } else {
                path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known))
            };
            if wanted {
                self.path(&path);
            }
        }
        Ok(())
    }

    fn file(&mut self, name: &str, source: impl Read) -> io::Result<()> {
        let mut bytes = Vec::new();
        // One byte past the limit is enough to have the file refused.
        source.take(manifest::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        match manifest::read(name, &bytes) {
            Ok(documents) => documents.into_iter().for_each(|document| self.document(document)),
            Err(errors) => self.mistakes.extend(errors.iter().map(ToString::to_string)),
        }
        Ok(())
    }

    fn document(&mut self, Document { object, file, line }: Document) {
        let place = format!("{file}:{line}");
        match object {
            Object::Namespace(namespace) => self.add(namespace, place, |objects| &mut objects.namespaces),
            Object::SchedulerConfig(config) => self.add(config, place, |objects| &mut objects.scheduler_configs),
            Object::Secret(secret) => self.add(secret, place, |objects| &mut objects.secrets),
            Object::Job(job) => self.add(job, place, |objects| &mut objects.jobs),
        }
    }

    fn add<R: Resource>(&mut self, mut object: R, place: String, list: fn(&mut Objects) -> &mut Vec<R>) {
        let name = reference(&object);
        let namespace = &mut object.metadata_mut().namespace;
        match self.chosen_namespace {
            _ if !R::NAMESPACED => {}
            chosen if namespace.is_empty() => chosen.unwrap_or(DEFAULT_NAMESPACE).clone_into(namespace),
            Some(chosen) if chosen != namespace => {
                self.mistakes.push(format!("{place}: {name} is in namespace {namespace:?}, but -n says {chosen:?}"));
            }
            _ => {}
        }
        let key = (namespace.clone(), name);
        match self.places.get(&key) {
            Some(first) => self.mistakes.push(format!("{place}: {} is given twice; the first is at {first}", key.1)),
            None => drop(self.places.insert(key, place)),
        }
        list(&mut self.objects).push(object);
    }
}
