fn main() -> std::process::ExitCode {
    mdp_tools::cli::main()
}
