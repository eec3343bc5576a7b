//! The `mdp` command.

// The solvers take and return many large vectors, which this allocator reuses and backs with huge pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    mdp_tools::cli::main()
}
