//! Settings from the environment and a file. They become flags, so that clap judges all three sources alike.

mod sources;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::builder::EnumValueParser;
use clap::{Arg, ArgAction, Command, ValueEnum, value_parser};

use super::logging::LogFormat;
use sources::{Found, SettingsFile, from_environment};

const WITH_SETTINGS: [&str; 4] = ["controller", "agent", "dev", "join"];
const CONFIG: &str = "config";
const LOG_FORMAT: &str = "log-format";
const EXPLANATION: &str = "\
Settings:
  Each flag can also come from a variable or from the file that --config names. Flags beat variables, which beat the file.
    --log-format json      ORCHD_LOG_FORMAT=json     log-format: json
    --some-switch          ORCHD_SOME_SWITCH=true    some-switch: true
    --list a --list b      ORCHD_LIST=a,b            list: [a, b]

Logs go to stderr. Set RUST_LOG=orch=debug for more.";

/// Adds what the subcommands that have settings share.
pub(super) fn describe(command: Command) -> Command {
    let config = Arg::new(CONFIG).long(CONFIG).value_name("FILE").value_parser(value_parser!(PathBuf));
    let config = config.help("A YAML file of settings, whose keys are these flags' names");
    let format = Arg::new(LOG_FORMAT).long(LOG_FORMAT).value_name("FORMAT").default_value("text");
    let format = format.value_parser(EnumValueParser::<LogFormat>::new()).help("How to write the log");
    command.mut_subcommands(|subcommand| match WITH_SETTINGS.contains(&subcommand.get_name()) {
        true => subcommand.args([config.clone(), format.clone()]).after_help(EXPLANATION),
        false => subcommand,
    })
}

/// A command line, with the settings that it left out added as flags.
#[derive(Default)]
pub(super) struct Settings {
    pub arguments: Vec<OsString>,
    /// Each starts with where it is.
    pub mistakes: Vec<String>,
    /// For each flag that was added, where it came from.
    origins: Vec<(String, String)>,
}

impl Settings {
    pub fn gather(command: &Command, arguments: Vec<OsString>) -> Self {
        let name = arguments.get(1).and_then(|name| name.to_str()).filter(|name| WITH_SETTINGS.contains(name));
        let wants_help = arguments.iter().any(|argument| argument == "-h" || argument == "--help");
        let subcommand = name.filter(|_| !wants_help).and_then(|name| command.find_subcommand(name));
        let mut settings = Self { arguments, ..Self::default() };
        let Some(subcommand) = subcommand else { return settings };

        let path = settings.given(CONFIG).or_else(|| sources::variable(CONFIG).1);
        let path = path.filter(|path| !path.is_empty()).map(PathBuf::from);
        let file = path.and_then(|path| SettingsFile::read(&path).map_err(|why| settings.mistakes.push(why)).ok());
        settings.mistakes.extend(file.iter().flat_map(|file| file.unknown_keys(command, subcommand)));
        for (name, flag) in flags(subcommand) {
            if settings.given(name).is_some() {
                continue;
            }
            // clap itself reads a variable that a flag has of its own.
            let has_own_variable = flag.get_env().is_some_and(|name| std::env::var_os(name).is_some());
            let in_file = || file.as_ref().filter(|_| !has_own_variable)?.get(name, flag);
            match from_environment(name, flag).or_else(in_file) {
                Some(Ok(values)) => values.into_iter().for_each(|found| settings.add(name, flag, found)),
                Some(Err(mistake)) => settings.mistakes.push(mistake),
                None => {}
            }
        }
        settings
    }

    /// Known even when other settings are wrong, so that saying so can be in that format.
    pub fn log_format(&self) -> LogFormat {
        self.given(LOG_FORMAT).and_then(|name| LogFormat::from_str(name.to_str()?, false).ok()).unwrap_or_default()
    }

    /// Where those flags came from that a complaint of clap's names and nobody typed.
    pub fn explain(&self, complaint: &str) -> impl Iterator<Item = String> {
        let named = |name: &str| complaint.split(|c: char| c.is_whitespace() || c == '\'').any(|word| word == name);
        let origins: Vec<_> = self.origins.iter().filter(|(name, _)| named(name)).collect();
        origins.into_iter().map(|(name, origin)| format!("{name} comes from {origin}"))
    }

    /// The word that goes with a flag, if the flag is there. No flag takes a value that looks like another flag.
    fn given(&self, name: &str) -> Option<OsString> {
        self.arguments.iter().enumerate().find_map(|(position, argument)| {
            match argument.as_bytes().strip_prefix(b"--")?.strip_prefix(name.as_bytes())? {
                [] => Some(self.arguments.get(position + 1).cloned().unwrap_or_default()),
                [b'=', value @ ..] => Some(std::ffi::OsStr::from_bytes(value).to_owned()),
                _ => None,
            }
        })
    }

    fn add(&mut self, name: &str, flag: &Arg, Found { origin, text, advice }: Found) {
        let argument = match (flag.get_action().takes_values(), text.to_ascii_lowercase().as_str()) {
            (true, _) => check(name, flag, &text).map(|()| format!("--{name}={text}")),
            (false, "true" | "yes" | "on" | "1") => Ok(format!("--{name}")),
            (false, "false" | "no" | "off" | "0") => return,
            (false, _) => Err("write true or false".into()),
        };
        match argument {
            Ok(argument) => {
                self.arguments.push(argument.into());
                if self.origins.last().is_none_or(|(last, _)| last[2..] != *name) {
                    self.origins.push((format!("--{name}"), origin));
                }
            }
            Err(why) => self.mistakes.push(format!("{origin}: {}{advice}", why.replace(char::is_control, "?"))),
        }
    }
}

/// The flags that can be settings, with their names.
fn flags(subcommand: &Command) -> impl Iterator<Item = (&str, &Arg)> {
    subcommand.get_arguments().filter_map(|flag| Some((flag.get_long().filter(|name| *name != CONFIG)?, flag)))
}

fn is_list(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}

/// Tries one value on the flag's own parser. The answer leaves out clap's quoting of the value, which may be a token.
fn check(name: &str, flag: &Arg, text: &str) -> Result<(), String> {
    let alone = Arg::new("value").long(name.to_owned()).value_parser(flag.get_value_parser().clone());
    let alone = alone.action(flag.get_action().clone()).value_delimiter(flag.get_value_delimiter());
    let parsed =
        Command::new("orchd").arg(alone).try_get_matches_from(["orchd".to_owned(), format!("--{name}={text}")]);
    parsed.map(drop).map_err(|error| {
        let choices: Vec<_> = flag.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).collect();
        match std::error::Error::source(&error) {
            Some(cause) => cause.to_string(),
            None if !choices.is_empty() => format!("write one of {}", choices.join(", ")),
            None if text.is_empty() => "it cannot be empty".into(),
            None => error.kind().to_string(),
        }
    })
}
