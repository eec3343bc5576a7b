//! The commands and their options. Help and the command reference both come from here.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use encoding_rs::Encoding;

/// Exact answers for finite Markov decision processes
///
/// Every answer comes with a proven error bound. Exit status: 0 answered; 2 the call or an input is wrong; 3 the
/// answer does not exist or could not be certified; 1 anything else.
#[derive(Debug, Parser)]
#[command(
    name = "mdp",
    bin_name = "mdp",
    version,
    max_term_width = 100,
    after_help = "Example:\n  mdp solve example:gridworld --gamma 0.99"
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) global: Global,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "General")]
pub(crate) struct Global {
    /// Print one JSON object instead of a summary
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Use N threads; this changes the time and never the result [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub(crate) threads: Option<u16>,
    /// Give up after this many seconds, with exit status 3 and the best bound so far
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    pub(crate) time_limit: Option<Duration>,
    /// Read text files in this encoding, such as windows-1252 [default: UTF-8, or UTF-16 with a byte order mark]
    #[arg(long, global = true, value_name = "NAME", value_parser = encoding)]
    pub(crate) encoding: Option<&'static Encoding>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Find the optimal values, and a policy that attains them
    #[command(after_help = "Example:\n  mdp solve example:inventory --gamma 0.95")]
    Solve(Solve),
    /// Compute a policy's values
    #[command(after_help = "Example:\n  mdp eval example:gridworld --policy uniform --horizon 20")]
    Eval(Eval),
    /// Follow the distribution of states forward under a policy
    #[command(
        after_help = "Example:\n  mdp rollout example:gridworld --policy uniform --horizon 10 --start 0:0"
    )]
    Rollout(Rollout),
    /// Find the exact return of a controller that plans a few steps ahead at each step
    #[command(after_help = "Example:\n  mdp mpc example:inventory --lookahead 3 --horizon 30")]
    Mpc(super::mpc::Mpc),
    /// Compute the models of options, and plan with them
    #[command(
        after_help = "Example, with the task file in docs/tasks.md:\n  mdp options example:four-rooms --gamma 0.9 --tasks hallways.toml"
    )]
    Options(super::options::Options),
    /// Find the ranges of soft termination ε that share an optimal policy
    #[command(after_help = "Example:\n  mdp epsilon example:taxi:pickup_gamma=0 --up-to 0.1")]
    Epsilon(super::epsilon::Epsilon),
    /// Compute stationary and emphasis weights, contraction factors and TD fixed points
    #[command(after_help = "Example:\n  mdp analyze example:taxi --policy uniform --lambda 0.9")]
    Analyze(super::analyze::Analyze),
    /// Run sampled TD learners, and hold them against their exact fixed points
    #[command(after_help = "Example:\n  mdp td example:gridworld --policy uniform --gamma 0.9 --lambda 0.5")]
    Td(super::td::Td),
    /// Learn a model from a log
    #[command(
        after_help = "Example:\n  mdp rollout example:inventory --policy uniform --horizon 20 --sample 1000 -o log.csv\n  mdp learn log.csv -o learned.csv"
    )]
    Learn(super::learn::Learn),
    /// Find a policy that is better than a log's behaviour, and can be believed
    #[command(
        after_help = "Example, with the log from `mdp learn --help`:\n  mdp improve log.csv --horizon 20 -o better.csv"
    )]
    Improve(super::improve::Improve),
    /// Estimate a policy's return from a log alone
    #[command(
        after_help = "Example, with the log from `mdp learn --help`:\n  mdp audit log.csv --policy uniform --behavior uniform --horizon 20"
    )]
    Audit(super::audit::Audit),
    /// Hold a learned model against the true one
    #[command(
        after_help = "Example, with the model from `mdp learn --help`:\n  mdp compare example:inventory learned.csv --horizon 20"
    )]
    Compare(super::compare::Compare),
    /// Write a model in another format, or with another kind of discount
    #[command(after_help = "Example:\n  mdp convert example:taxi --to constant -o taxi.npz")]
    Convert(super::convert::Convert),
    /// Describe a model and its structure, or list all its faults
    #[command(after_help = "Example:\n  mdp check example:gridworld")]
    Check(Check),
    /// List the built-in models, or write one to a file
    #[command(after_help = "Example:\n  mdp example gridworld:size=10 -o grid.csv")]
    Example(Example),
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Example:\n  mdp completions bash")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    #[command(after_help = "Example:\n  mdp man man1")]
    Man {
        /// The folder to write them to
        folder: PathBuf,
    },
}

impl Command {
    /// The page that was asked for.
    pub(crate) fn report(&self) -> Option<PathBuf> {
        let args = match self {
            Self::Solve(Solve { question, .. }) | Self::Eval(Eval { question, .. }) => &question.report,
            Self::Rollout(args) => &args.report,
            Self::Epsilon(args) => &args.report,
            Self::Analyze(args) => &args.report,
            Self::Td(args) => &args.report,
            Self::Learn(args) => &args.report,
            Self::Compare(args) => &args.report,
            _ => return None,
        };
        args.report.clone()
    }
}

#[derive(Debug, Args)]
pub(crate) struct ReportArgs {
    /// Also draw the answer on an HTML page that works offline
    #[arg(long, value_name = "FILE.html", value_parser = page)]
    report: Option<PathBuf>,
}

/// A model file, and how to read it.
#[derive(Debug, Args)]
pub(crate) struct ModelArgs {
    /// A table (.csv, .tsv, .parquet, .xlsx), .npz, .json, .drn, .tra, .umb, `-` for standard input, or example:NAME
    pub(crate) model: PathBuf,
    /// Use the reward_NAME column, or the reward structure NAME
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    pub(crate) reward: Option<String>,
    /// Take the rewards from a table `state, action, reward`, as MDPSolver keeps them
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    pub(crate) reward_file: Option<PathBuf>,
    /// Take the labels from the table that `mdp convert` wrote beside the model
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    pub(crate) labels: Option<PathBuf>,
    /// Discount every transition that does not terminate by G
    #[arg(long, value_name = "G", allow_negative_numbers = true, help_heading = "Model")]
    pub(crate) gamma: Option<f64>,
    /// Leave out the model's own discounts
    #[arg(long, help_heading = "Model")]
    pub(crate) ignore_gamma_column: bool,
    /// Accept factors above 1, as in pricing kernels and growth
    #[arg(long, help_heading = "Model")]
    pub(crate) allow_gamma_above_one: bool,
    /// End the process on entering STATE, whose value is then 0 (repeatable)
    #[arg(long, value_name = "STATE", allow_negative_numbers = true, help_heading = "Model")]
    pub(crate) terminal: Vec<String>,
    /// Make every state without rows terminal
    #[arg(long, help_heading = "Model")]
    pub(crate) terminal_dead_ends: bool,
    /// Rescale each action's probabilities to sum to 1, however far off they are
    #[arg(long, help_heading = "Model")]
    pub(crate) normalize: bool,
}

/// What `eval` and `solve` share.
#[derive(Debug, Args)]
pub(crate) struct Question {
    #[command(flatten)]
    pub(crate) model: ModelArgs,
    /// Count H steps, t = 0 … H−1, with no discount unless one is given
    #[arg(long, value_name = "H", value_parser = steps, allow_negative_numbers = true, help_heading = "Objective")]
    pub(crate) horizon: Option<usize>,
    /// Add the value of the state at time H, from a table `state, value`
    #[arg(
        long,
        value_name = "FILE",
        requires = "horizon",
        conflicts_with = "reach",
        help_heading = "Objective"
    )]
    pub(crate) final_value: Option<PathBuf>,
    /// The probability of reaching this state or named set (repeatable)
    #[arg(long, value_name = "X", allow_negative_numbers = true, conflicts_with_all = ["until", "average"], help_heading = "Objective")]
    pub(crate) reach: Vec<String>,
    /// The reward until this state or named set; a policy that may miss it scores inf (repeatable)
    #[arg(long, value_name = "X", allow_negative_numbers = true, conflicts_with_all = ["average", "horizon"], help_heading = "Objective")]
    pub(crate) until: Vec<String>,
    /// The long-run reward per step, and the bias
    #[arg(long, conflicts_with_all = ["horizon", "q_values"], help_heading = "Objective")]
    pub(crate) average: bool,
    /// Answer each task of this TOML file
    #[arg(long, value_name = "FILE", help_heading = "Objective")]
    pub(crate) tasks: Option<PathBuf>,
    /// In a model with counts, call a pair thin if it was seen fewer than N times
    #[arg(long, value_name = "N", default_value_t = mdp_horizon::THIN, help_heading = "Answer")]
    pub(crate) thin: f64,
    /// Also give the mean value from a state, a named set, `uniform`, or a table `state, probability`
    #[arg(long, value_name = "START", allow_negative_numbers = true, help_heading = "Answer")]
    pub(crate) start: Option<String>,
    /// Also give each action's value, and each state's best actions
    #[arg(long, help_heading = "Answer")]
    pub(crate) q_values: bool,
    /// The largest error to accept [default: 1e-8 of the largest value or reward; with a target, 1e-6 of each value]
    #[arg(long, value_name = "ERROR", allow_negative_numbers = true, help_heading = "Answer")]
    pub(crate) tolerance: Option<f64>,
    /// Use a textbook method, for teaching or as a cross-check
    #[arg(long, value_enum, default_value_t, conflicts_with_all = ["horizon", "average"], help_heading = "Answer")]
    pub(crate) method: Method,
    /// Write the results for each state to a .csv, .tsv, .parquet, .xlsx or .npz file
    #[arg(short, long, value_name = "FILE", help_heading = "Answer")]
    pub(crate) output: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) report: ReportArgs,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub(crate) enum Method {
    #[default]
    Auto,
    ValueIteration,
    PolicyIteration,
}

#[derive(Debug, Args)]
pub(crate) struct Solve {
    /// Treat rewards as costs
    #[arg(long)]
    pub(crate) minimize: bool,
    #[command(flatten)]
    pub(crate) question: Question,
}

#[derive(Debug, Args)]
pub(crate) struct Eval {
    /// `uniform`, or a table `state, action[, probability][, t]`; a model without choices needs none
    #[arg(long, value_name = "POLICY")]
    pub(crate) policy: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) question: Question,
}

#[derive(Debug, Args)]
pub(crate) struct Rollout {
    /// `uniform`, or a table `state, action[, probability][, t]`; a model without choices needs none
    #[arg(long, value_name = "POLICY")]
    pub(crate) policy: Option<PathBuf>,
    /// Follow H steps, t = 0 … H−1
    #[arg(long, value_name = "H", value_parser = steps, allow_negative_numbers = true)]
    pub(crate) horizon: usize,
    /// A state, a named set, `uniform`, or a table `state, probability` [default: the model's own]
    #[arg(long, value_name = "START", allow_negative_numbers = true)]
    pub(crate) start: Option<String>,
    /// Add the value of the state at time H, from a table `state, value`
    #[arg(long, value_name = "FILE")]
    pub(crate) final_value: Option<PathBuf>,
    /// The largest error in the return to accept [default: 1e-8 of the rewards' total size]
    #[arg(long, value_name = "ERROR", allow_negative_numbers = true)]
    pub(crate) tolerance: Option<f64>,
    /// Also give the return's variance, distribution, quantiles and CVaR
    #[arg(long)]
    pub(crate) risk: bool,
    /// The levels of the quantiles and CVaR
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "0.05,0.25,0.5,0.75,0.95", value_parser = level, requires = "risk")]
    pub(crate) levels: Vec<f64>,
    /// Round returns to multiples of this [default: exact if the rewards allow it]
    #[arg(long, value_name = "STEP", requires = "risk")]
    pub(crate) resolution: Option<f64>,
    /// Write a log of N sampled episodes to the output, in place of the occupancy
    #[arg(long, value_name = "N", requires = "output", value_parser = clap::value_parser!(u64).range(1..=1 << 40))]
    pub(crate) sample: Option<u64>,
    /// The seed of the sample
    #[arg(long, value_name = "K", default_value_t = 0, requires = "sample")]
    pub(crate) seed: u64,
    /// Write the occupancy of each stage, state and action to a .csv, .tsv, .parquet, .xlsx or .npz file
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) report: ReportArgs,
    #[command(flatten)]
    pub(crate) model: ModelArgs,
}

#[derive(Debug, Args)]
pub(crate) struct Check {
    #[command(flatten)]
    pub(crate) model: ModelArgs,
}

#[derive(Debug, Args)]
pub(crate) struct Example {
    /// NAME, or NAME:key=value,key=value [default: list them all]
    pub(crate) name: Option<String>,
    /// Write the model to a file in any format of `mdp convert` [default: CSV on standard output]
    #[arg(short, long, value_name = "FILE", requires = "name")]
    pub(crate) output: Option<PathBuf>,
}

pub(super) fn steps(text: &str) -> Result<usize, String> {
    let valid = text.parse().ok().filter(|steps| (1..=mdp_horizon::MAX_STEPS).contains(steps));
    valid.ok_or_else(|| format!("it must be a whole number of steps from 1 to {}", mdp_horizon::MAX_STEPS))
}

fn seconds(text: &str) -> Result<Duration, String> {
    let valid = text.parse().ok().filter(|seconds| *seconds > 0.0 && *seconds <= 1e9);
    valid.map(Duration::from_secs_f64).ok_or_else(|| "it must be a positive number of seconds".into())
}

fn page(text: &str) -> Result<PathBuf, String> {
    let is_page = [".html", ".htm"].iter().any(|ending| text.to_lowercase().ends_with(ending));
    is_page.then(|| text.into()).ok_or_else(|| "the name must end in .html".into())
}

fn level(text: &str) -> Result<f64, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|&level| level > 0.0 && level <= 1.0)
        .ok_or_else(|| "a level must be above 0 and at most 1".into())
}

fn encoding(name: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or_else(|| "try utf-8, utf-16le, windows-1252, shift_jis or gbk".into())
}
