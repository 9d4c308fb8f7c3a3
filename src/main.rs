fn main() -> std::process::ExitCode {
    spotdrain::main()
}
