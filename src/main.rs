//! The `turnlane` command.

fn main() -> std::process::ExitCode {
    turnlane::cli::main()
}
