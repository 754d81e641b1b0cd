fn main() -> std::process::ExitCode {
    tenure::main()
}
