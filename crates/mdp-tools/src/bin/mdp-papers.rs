//! The `mdp-papers` command.

fn main() -> std::process::ExitCode {
    mdp_tools::papers::main()
}
