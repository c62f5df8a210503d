//! `completion`, for both programs.

use anyhow::Result;
use clap_complete::aot::{Shell, generate};

use super::output;

#[derive(clap::Args)]
pub(crate) struct Completion {
    /// Load the script from the shell's startup file; for bash: source <(PROGRAM completion bash)
    shell: Shell,
}

impl Completion {
    pub fn print(&self, program: &clap::Command) -> Result<()> {
        // The generators offer hidden subcommands like any others.
        let shown = program.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()).cloned();
        let name = program.get_name().to_owned();
        let bare = clap::Command::new(name.clone()).version(env!("CARGO_PKG_VERSION"));
        let mut script = Vec::new();
        generate(self.shell, &mut bare.args(program.get_arguments().cloned()).subcommands(shown), name, &mut script);
        output::raw(&script)
    }
}
