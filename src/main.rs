fn main() -> std::process::ExitCode {
    malbeot::cli::main()
}
