//! The `saltus` command.

fn main() -> std::process::ExitCode {
    saltus::command::main(std::env::args_os().collect()).into()
}
