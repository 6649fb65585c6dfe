fn main() -> std::process::ExitCode {
    foredeck::main()
}
