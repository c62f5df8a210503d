//! The orch daemon: a controller, an agent, or a whole cluster for development.

fn main() -> std::process::ExitCode {
    orch::daemon::main()
}
