//! The stdio wrapper: JSON commands in, JSON events out. Run it with `--help`.

fn main() -> std::process::ExitCode {
    turnwise::proxy::main(std::env::args_os().skip(1))
}
