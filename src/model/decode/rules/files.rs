//! Rules for what is put in a task's folders: templates, artifacts, volumes and a payload.

use std::collections::{BTreeMap, BTreeSet};

use super::{Names, Rules, filled_in, has_blanks};
use crate::model::decode::paths::{self, tidy};
use crate::model::decode::report::{Path, quoted};
use crate::model::decode::spelling::file_mode;
use crate::model::decode::{SPEC, names};
use crate::model::{Artifact, ArtifactMode, ChangeMode, Group, PayloadRule, Task, Template, check_template};

impl Rules<'_> {
    pub(super) fn files(&mut self, task: &Task, path: &Path, volumes: &Names) {
        for (index, name) in task.secrets.iter().enumerate() {
            self.require(&path.item("secrets", index), names::JOB.check(name));
        }
        let unread = !task.secrets.is_empty() && task.templates.is_empty() && self.knows(path, &["templates"]);
        let message = "has no effect without a template, which puts a secret in a file or in the environment";
        self.refuse_if(unread, &path.field("secrets"), message);
        let secrets = self.knows(path, &["secrets"]).then_some(task.secrets.as_slice());
        for (index, template) in task.templates.iter().enumerate() {
            self.template(template, secrets, &path.item("templates", index));
        }
        for (index, artifact) in task.artifacts.iter().enumerate() {
            self.artifact(artifact, &path.item("artifacts", index));
        }
        self.volume_mounts(task, path, volumes);
        if let Some(file) = &task.payload_file {
            self.payload_file(file, &path.field("payloadFile"));
        }
    }

    fn template(&mut self, template: &Template, secrets: Option<&[String]>, path: &Path) {
        let mut readable = !self.report.is_full();
        for (field, mark) in
            [("leftDelimiter", &template.left_delimiter), ("rightDelimiter", &template.right_delimiter)]
        {
            let blank = mark.as_deref().is_some_and(has_blanks);
            self.refuse_if(blank, &path.field(field), "must not have spaces");
            readable &= !blank && self.knows(path, &[field]);
        }
        if let Some(secrets) = secrets.filter(|_| readable) {
            self.require(&path.field("data"), check_template(template, secrets));
        }
        let destination = path.field("destination");
        match &template.destination {
            Some(file) => self.require(&destination, paths::check_destination(file, true)),
            None if !template.env => {
                self.refuse_if(self.knows(path, &["env"]), &destination, "is required, unless `env: true`");
            }
            None => {
                let unused = template.perms.is_some() && self.report.knows(&destination);
                self.refuse_if(unused, &path.field("perms"), "has no effect without a destination");
            }
        }
        if let Some(perms) = template.perms.as_ref().filter(|perms| file_mode(perms).is_none()) {
            let message = format!("{} is not a mode in octal digits from \"0000\" to \"0777\"", quoted(perms));
            self.report.error(&path.field("perms"), message);
        }
        let signal = path.field("changeSignal");
        match (template.change_mode, template.change_signal) {
            (ChangeMode::Signal, _) if template.env => {
                let message =
                    "a signal cannot change a running task's environment; with `env: true` use restart or noop";
                self.report.error(&path.field("changeMode"), message);
            }
            (ChangeMode::Signal, None) => self.report.error(&signal, "is required with `changeMode: signal`"),
            (ChangeMode::Restart | ChangeMode::Noop, Some(_)) if self.knows(path, &["changeMode"]) => {
                self.report.error(&signal, "has no effect without `changeMode: signal`");
            }
            _ => {}
        }
    }

    /// Refuses two writers of one file, and a file that another needs as a folder. All tasks share `alloc/`.
    pub(super) fn shared_destinations(&mut self, group: &Group, path: &Path) {
        let mut files = BTreeMap::new();
        for (task_index, task) in group.tasks.iter().enumerate() {
            let place = |file: &str| match tidy(file) {
                file if file.starts_with("alloc/") => format!("{file}/"),
                file => format!("{task_index}/{file}/"),
            };
            if let Some(file) = &task.payload_file {
                files.insert(place(&format!("local/{file}")), "payloadFile".to_owned());
            }
            for (index, template) in task.templates.iter().enumerate() {
                let valid = template.destination.as_ref().filter(|file| paths::check_destination(file, true).is_ok());
                let Some(file) = valid else { continue };
                let place = place(file);
                // No two of `files` lie inside each other, so only the neighbours can clash.
                let above = files.range(..place.clone()).next_back().filter(|(other, _)| place.starts_with(*other));
                let below = files.range(place.clone()..).next().filter(|(other, _)| other.starts_with(&place));
                if let Some((_, writer)) = above.or(below) {
                    let message = format!("{} clashes with the file of {writer}", quoted(file));
                    let task_path = path.item("tasks", task_index);
                    self.report.error(&task_path.item("templates", index).field("destination"), message);
                } else {
                    files.insert(place, format!("tasks[{task_index}].templates[{index}]"));
                }
            }
        }
    }

    fn artifact(&mut self, artifact: &Artifact, path: &Path) {
        let source = check_url(&artifact.source);
        let name = source.is_ok().then(|| Artifact::file_name(&artifact.source));
        self.require(&path.field("source"), source);
        let is_file = artifact.mode == ArtifactMode::File;
        self.require(&path.field("destination"), paths::check_destination(&artifact.destination, is_file));
        if self.knows(path, &["mode"]) {
            let nameless = artifact.mode == ArtifactMode::Auto && name == Some("");
            let message = "ends in no file's name; set mode to tar or zip, or to file with a file as the destination";
            self.refuse_if(nameless && !artifact.source.starts_with("${"), &path.field("source"), message);
            let unpacked = artifact.mode.resolve(name.unwrap_or_default()) != ArtifactMode::File;
            let message = "has no effect on an archive, whose files keep their own modes";
            self.refuse_if(artifact.executable && unpacked, &path.field("executable"), message);
        }
        if let Some(checksum) = &artifact.checksum {
            self.require(&path.field("checksum"), check_checksum(checksum));
        }
        let mut seen = BTreeSet::new();
        for (name, value) in &artifact.headers {
            let is_token = name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c));
            let fault = if name.is_empty() || !is_token {
                "is not the name of an HTTP header"
            } else if value.contains(|c: char| c.is_control() && c != '\t') {
                "must be one line of text"
            } else if !seen.insert(name.to_ascii_lowercase()) {
                "duplicate: a header's name is the same in upper and lower case"
            } else {
                continue;
            };
            self.report.error(&path.field("headers").field(name), fault);
        }
    }

    fn volume_mounts(&mut self, task: &Task, path: &Path, volumes: &Names) {
        let driver_known = task.docker.is_some() != task.process.is_some()
            && self.report.knows(&path.field("process").field("sandbox"));
        for (index, mount) in task.volume_mounts.iter().enumerate() {
            let path = path.item("volumeMounts", index);
            self.reference(&path.field("volume"), &mount.volume, volumes);
            let place = match task.is_isolated() {
                _ if !driver_known => Ok(()),
                true => paths::check_absolute(&mount.destination, false),
                false => paths::check_relative(&mount.destination, "the task's folder, unless it has a sandbox"),
            };
            self.require(&path.field("destination"), place.and_then(|()| check_mount_point(&mount.destination)));
        }
        self.distinct(path, "volumeMounts", "destination", task.volume_mounts.iter().map(|it| tidy(&it.destination)));
    }

    fn payload_file(&mut self, file: &str, path: &Path) {
        match &self.spec.parameterized {
            None if self.spec.launch.is_none() && self.knows(&SPEC, &["parameterized", "launch"]) => {
                self.report.error(path, "has no effect unless the job is parameterized");
            }
            Some(parameterized) if parameterized.payload == PayloadRule::Forbidden => {
                self.report.error(path, "has no effect with `payload: forbidden`");
            }
            _ => match tidy(file).strip_prefix("local/") {
                Some(rest) => self.report.error(path, format!("is under local/ already; write {}", quoted(rest))),
                None if file.ends_with('/') => self.report.error(path, "is a folder; add the file's name"),
                None => self.require(path, paths::check_relative(file, "local/")),
            },
        }
    }
}

pub(super) fn check_mount_point(path: &str) -> Result<(), String> {
    let tidy = tidy(path);
    if tidy == "/" || paths::is_task_folder(tidy.trim_start_matches('/')) {
        return Err(format!("a mount at {} would hide the task's own files", quoted(path)));
    }
    Ok(())
}

/// The URL is not quoted, because it may hold a password or a token.
fn check_url(source: &str) -> Result<(), &'static str> {
    let url = filled_in(source).to_ascii_lowercase();
    if has_blanks(&url) {
        return Err("a URL has no spaces or line breaks; write %20 for a space");
    }
    if ["?checksum=", "&checksum="].iter().any(|option| url.contains(&format!("{option}sha"))) {
        return Err("a checksum in the URL would not be checked; move it to the checksum field");
    }
    let Some(rest) = url.strip_prefix("https://").or(url.strip_prefix("http://")) else {
        return if source.starts_with("${") { Ok(()) } else { Err("must start with http:// or https://") };
    };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let address = authority.rsplit('@').next().unwrap_or_default();
    match address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, "0")) {
        ("", _) => Err("has no host"),
        (_, port) if port.parse::<u16>().is_err() => Err("its port is not a number up to 65535"),
        _ => Ok(()),
    }
}

fn check_checksum(checksum: &str) -> Result<(), String> {
    let (algorithm, digits) = checksum.split_once(':').unwrap_or(("", checksum));
    let length = match algorithm.to_ascii_lowercase().as_str() {
        "sha256" => 64,
        "sha512" => 128,
        "md5" | "sha1" => return Err(format!("{algorithm} can be forged; use sha256 or sha512")),
        _ => return Err("must start with sha256: or sha512:".into()),
    };
    if digits.len() != length || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(format!("needs {length} hexadecimal digits after {algorithm}:, and nothing else"));
    }
    Ok(())
}
