//! The `retrysim` command.

fn main() -> std::process::ExitCode {
    retrysim::cli::main()
}
