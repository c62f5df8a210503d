//! Finds one flag's values in the environment or in a file.

use std::ffi::OsString;
use std::io::Read;
use std::path::Path;

use clap::{Arg, Command};

use super::{CONFIG, WITH_SETTINGS, flags, is_list};
use crate::manifest::{MAX_FILE_BYTES, Setting, SettingValue, read_setting_value, read_settings};
use crate::model::{nearest, printable};

const COMMA_ADVICE: &str = r#"; commas part the items, so write ["a,b", c] for one that has a comma"#;

pub(super) struct Found {
    /// A variable's name, or `FILE:LINE: KEY`.
    pub origin: String,
    pub text: String,
    /// What to add if the text turns out to be wrong.
    pub advice: &'static str,
}

/// `None` when the source does not set it.
type Lookup = Option<Result<Vec<Found>, String>>;

/// A flag's variable and its value. An empty one is not set, as Compose files and unit files expect.
pub(super) fn variable(flag: &str) -> (String, Option<OsString>) {
    let name = format!("ORCHD_{}", flag.to_ascii_uppercase().replace('-', "_"));
    let value = std::env::var_os(&name).filter(|value| !value.is_empty());
    (name, value)
}

pub(super) fn from_environment(name: &str, flag: &Arg) -> Lookup {
    let (variable, value) = variable(name);
    let Ok(text) = value?.into_string() else { return Some(Err(format!("{variable}: it is not UTF-8"))) };
    // A value from a file of Kubernetes' or Windows' making ends with its line.
    let text = text.trim_end_matches(['\r', '\n']);
    let value = match () {
        () if !is_list(flag) => SettingValue::One(text.into()),
        () if text.starts_with('[') && text.ends_with(']') => match read_setting_value(text) {
            Ok(value) => value,
            Err(why) => return Some(Err(format!("{variable}: {why}"))),
        },
        () => SettingValue::List(text.split(',').map(|item| (0, item.trim().to_owned())).collect()),
    };
    values(flag, &value, 0, |_| variable.clone())
}

pub(super) struct SettingsFile {
    name: String,
    settings: Vec<Setting>,
}

impl SettingsFile {
    pub fn read(path: &Path) -> Result<Self, String> {
        let (name, mut bytes) = (path.display().to_string().replace(char::is_control, "?"), Vec::new());
        let read =
            std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|error| format!("cannot read the settings in {name}: {error}"))?;
        let settings = read_settings(&name, &bytes).map_err(|(line, why)| format!("{name}:{line}: {why}"))?;
        Ok(Self { name, settings })
    }

    pub fn get(&self, name: &str, flag: &Arg) -> Lookup {
        let setting = self.settings.iter().find(|setting| setting.name == name)?;
        values(flag, &setting.value, setting.line, |line| format!("{}:{line}: {name}", self.name))
    }

    pub fn unknown_keys(&self, command: &Command, subcommand: &Command) -> Vec<String> {
        let has = |subcommand: &Command, key: &str| flags(subcommand).any(|(name, _)| name == key);
        let complain = |Setting { name: key, line, .. }: &Setting| {
            let mut others = WITH_SETTINGS.iter().filter_map(|name| command.find_subcommand(name));
            let near = nearest(key, flags(subcommand).map(|(name, _)| name));
            let hint = match (others.find(|other| has(other, key)), near) {
                _ if key == CONFIG => "one file cannot name another".to_owned(),
                (Some(other), _) => format!("it is one of `orchd {}`", other.get_name()),
                (None, Some(near)) => format!("did you mean \"{near}\"?"),
                (None, None) => "--help lists them".into(),
            };
            let (file, own) = (&self.name, subcommand.get_name());
            format!("{file}:{line}: `orchd {own}` has no setting \"{}\"; {hint}", printable(key))
        };
        self.settings.iter().filter(|setting| !has(subcommand, &setting.name)).map(complain).collect()
    }
}

fn values(flag: &Arg, value: &SettingValue, line: usize, origin: impl Fn(usize) -> String) -> Lookup {
    let refuse = |why: &str| Some(Err(format!("{}: {why}", origin(line))));
    let takes_pairs = flag.get_value_names().is_some_and(|names| names.iter().any(|name| name.contains('=')));
    let items = match value {
        SettingValue::Null => return None,
        SettingValue::One(text) => {
            return Some(Ok(vec![Found { origin: origin(line), text: text.clone(), advice: "" }]));
        }
        _ if !is_list(flag) => return refuse("it takes one value, not a list or a map"),
        SettingValue::Nested => return refuse("each of its items must be one piece of text"),
        SettingValue::Map(_) if !takes_pairs => return refuse("it takes a list, not a map"),
        SettingValue::List(items) | SettingValue::Map(items) => items,
    };
    // No flags at all would mean the default, which is not what an empty list asks for.
    if items.is_empty() && !flag.get_default_values().is_empty() {
        return refuse("it needs at least one item");
    }
    let found = |(line, text): &(usize, String)| {
        let advice = if takes_pairs && items.len() > 1 && !text.contains('=') { COMMA_ADVICE } else { "" };
        Found { origin: origin(*line), text: text.clone(), advice }
    };
    Some(Ok(items.iter().map(found).collect()))
}
