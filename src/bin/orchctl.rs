//! The command-line client.

fn main() -> std::process::ExitCode {
    orch::cli::main()
}
