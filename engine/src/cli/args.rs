//! The grammar of the command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::api::Scope;
use crate::topic::Role;

const EXAMPLES: &str = "\
Examples:
  gemsbok wordcount                               run the bundled sample through all three layers
  gemsbok recommend events.csv --serve            recommend at http://127.0.0.1:8080/
  gemsbok evaluate events.csv                     see how well that predicts the latest events
  gemsbok boost penguins.csv --target species     train boosted trees and print their scores
  gemsbok --dir gemsbok-data/als models list      show the kept generations
  gemsbok --conf oryx.conf serving                run one layer of a larger deployment

Exit codes:
  0 done   1 failure   2 wrong option or setting   3 refused input   4 another layer took over
  5 a peer was lost   6 a peer never came   130 interrupted";

/// Keeps machine-learning models live: rebuilt from all history, corrected after each event, and
/// served over HTTP.
#[derive(Parser)]
#[command(name = "gemsbok", version, disable_help_flag = true, after_help = EXAMPLES)]
#[command(subcommand_required = true, arg_required_else_help = true)]
pub(super) struct Root {
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options for every command")]
pub(super) struct Options {
    /// Workers in each process [default: the cores]
    #[arg(short, long, global = true, value_name = "N")]
    pub workers: Option<usize>,
    /// Processes in the cluster
    #[arg(short = 'n', long, global = true, value_name = "N")]
    pub processes: Option<usize>,
    /// This process's place among them, from 0
    #[arg(short, long, global = true, value_name = "I")]
    pub process: Option<usize>,
    /// A host:port line for each process [default: loopback, from port 2101]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub hostfile: Option<PathBuf>,
    /// A HOCON file of settings
    #[arg(long, global = true, value_name = "FILE")]
    pub conf: Option<PathBuf>,
    /// One setting, as in -D oryx.seed=7; may be repeated
    #[arg(short = 'D', global = true, value_name = "KEY=VALUE")]
    pub defines: Vec<String>,
    /// Where embedded state lives [default: ./gemsbok-data/<app>]
    #[arg(long, global = true)]
    pub dir: Option<PathBuf>,
    /// The port to serve on; 0 takes a free one [default: 8080]
    #[arg(long, global = true)]
    pub port: Option<u16>,
    /// The columns of events, by name or by number from 0, as in user=CustomerID,item=1; the
    /// roles are user, item, strength, time and basket
    #[arg(long, global = true, value_name = "ROLE=COL,...")]
    pub columns: Option<String>,
    /// The same for a catalogue; the roles are id, title, tags, facet, attribute, hidden and visible
    #[arg(long, global = true, value_name = "ROLE=COL,...")]
    pub item_columns: Option<String>,
    /// The column to predict, by name or by number from 0
    #[arg(long, global = true, value_name = "COL")]
    pub target: Option<String>,
    /// Columns to leave out; numbers may be ranges, as in 5-9
    #[arg(long, global = true, value_name = "COL,...")]
    pub ignore: Option<String>,
    /// Columns to use, though they look like ids or row numbers; for k-means, also dates
    #[arg(long, global = true, value_name = "COL,...")]
    pub include: Option<String>,
    /// Columns that hold categories, though they may look like numbers
    #[arg(long, global = true, value_name = "COL,...")]
    pub categorical: Option<String>,
    /// A column that says how much each row counts
    #[arg(long, global = true, value_name = "COL")]
    pub weight: Option<String>,
    /// A column of numbers or dates; the latest rows then test a model
    #[arg(long, global = true, value_name = "COL")]
    pub time: Option<String>,
    /// The encoding of files that are not UTF-8, such as windows-1252
    #[arg(long, global = true, value_name = "NAME")]
    pub encoding: Option<String>,
    /// Print results as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Show each operator's time on each worker after a build
    #[arg(long, global = true)]
    pub profile: bool,
    /// The form of the log on standard error
    #[arg(long, global = true, default_value = "text", value_name = "FORM")]
    pub log_format: LogFormat,
    /// Print help
    #[arg(long, global = true, action = clap::ArgAction::Help)]
    pub help: Option<bool>,
    /// Oryx's launcher took this; its -Doryx.key=value words still count.
    #[arg(long, global = true, hide = true, allow_hyphen_values = true)]
    pub jvm_args: Option<String>,
    #[arg(long, global = true, hide = true)]
    pub layer_jar: Option<PathBuf>,
    #[arg(long, global = true, hide = true)]
    pub app_jar: Option<PathBuf>,
    #[arg(long, global = true, hide = true, value_parser = ["local", "yarn"])]
    pub deployment: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

#[derive(Args, Default)]
pub(super) struct AppArgs {
    /// CSV, JSON, Parquet or .xlsx, also packed or in a folder; - is standard input. `recommend`
    /// also takes the folder of `als`
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Stay up and answer over HTTP, keeping state under --dir
    #[arg(long)]
    pub serve: bool,
    /// Show how the files' columns are understood, and stop
    #[arg(long)]
    pub dry_run: bool,
    /// Use the bundled sample, in a temporary folder
    #[arg(long, conflicts_with = "files")]
    pub sample: bool,
    /// A catalogue of items
    #[arg(long, value_name = "FILE")]
    pub items: Option<PathBuf>,
    /// Go on past bad rows, and list them in FILE [default: skipped-rows.tsv]
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true, default_missing_value = "skipped-rows.tsv")]
    pub skip_bad_rows: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run the batch layer alone
    Batch,
    /// Run the speed layer alone
    Speed,
    /// Run the serving layer alone
    Serving,
    /// Create the topics that are missing, and describe all three
    #[command(visible_alias = "kafka-setup")]
    Setup,
    /// Print a topic's messages as key<TAB>message
    #[command(visible_alias = "kafka-tail")]
    Tail(TailArgs),
    /// Send the lines of a file to a topic, unchecked
    #[command(visible_alias = "kafka-input")]
    Input(InputArgs),
    /// List the records that were set aside, as cause<TAB>message
    Rejected,
    /// Inspect, roll back, export and import generations
    #[command(subcommand)]
    Models(ModelsCommand),
    /// Make, list and revoke keys
    #[command(subcommand)]
    Keys(KeysCommand),
    /// Start experiments, and read their reports
    #[command(subcommand)]
    Experiments(ExperimentsCommand),
    /// Write predictions, clusters, every user's top items or every item's neighbours, with no server
    Predict(PredictArgs),
    /// Compare recommenders on the latest events of some files, or of --dir
    Evaluate(EvaluateArgs),
    /// Write the events under --dir as Parquet or CSV
    Export(ExportArgs),
    /// Load a server at a fixed rate, and report its latencies
    Bench(BenchArgs),
    /// Add the SequenceFiles of an Oryx data-dir to history
    Import {
        /// A path or a URL
        data_dir: String,
    },
    /// Copy the state under --dir, also while it is in use
    Backup {
        /// A folder that is new or empty; it can then be used as --dir
        to: PathBuf,
    },
    /// Print the effective settings, and where each came from
    Config,
    /// Print a script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// One layer under a supervisor, which sends the settings on standard input.
    #[command(hide = true)]
    Supervised { layer: Layer },
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Layer {
    Batch,
    Speed,
    Serving,
}

impl Layer {
    pub fn name(self) -> &'static str {
        ["batch", "speed", "serving"][self as usize]
    }
}

#[derive(Args)]
pub(super) struct TailArgs {
    /// [default: input and update]
    #[arg(long)]
    pub topic: Option<Role>,
    /// Start at the first kept message, not the next new one
    #[arg(long)]
    pub from_beginning: bool,
    /// End where the topic ends now
    #[arg(long)]
    pub exit: bool,
}

#[derive(Args)]
pub(super) struct InputArgs {
    #[arg(long, default_value = "input")]
    pub topic: Role,
    /// Read each line as key<TAB>message
    #[arg(long)]
    pub keyed: bool,
    /// - is standard input
    #[arg(long, value_name = "FILE")]
    pub input_file: PathBuf,
}

#[derive(Subcommand)]
pub(super) enum ModelsCommand {
    /// List the kept generations
    List,
    /// Show a generation's settings and scores [default: the served one]
    Show { id: Option<u64> },
    /// Serve an older generation, with all later events, until `release`
    Rollback { id: Option<u64> },
    /// Serve the newest generation again
    Release,
    /// Write the served generation in Oryx's layout
    Export {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Serve a model in Oryx's layout, or a PMML file, as a new generation
    Import {
        #[arg(value_name = "DIR")]
        path: PathBuf,
    },
}

#[derive(Subcommand)]
pub(super) enum KeysCommand {
    /// Make a key, and print it this once
    Create {
        name: String,
        /// What it may do
        #[arg(long, required = true, value_delimiter = ',', value_name = "SCOPE,...")]
        scope: Vec<Scope>,
    },
    /// List the keys, without their secrets
    List,
    /// Revoke a key, and the tokens that it signed
    Revoke { name: String },
}

#[derive(Subcommand)]
pub(super) enum ExperimentsCommand {
    /// Start an experiment
    Start {
        name: String,
        /// JSON with its arms; - is standard input
        file: PathBuf,
    },
    /// Print each arm's conversion and lift [default: of every experiment]
    Report { name: Option<String> },
    /// Write who was shown what, as CSV
    Shown { name: String },
    /// Stop an experiment, and keep its report
    Stop { name: String },
    /// Delete an experiment and all that it recorded
    Delete { name: String },
}

#[derive(Args)]
pub(super) struct PredictArgs {
    /// Rows to score, or users or items to make lists for [default: all of those]
    pub file: Option<PathBuf>,
    /// The length of each user's list
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub top: u32,
    /// Write each item's neighbours, in place of each user's list
    #[arg(long)]
    pub similar: bool,
    /// Parameters for each list, as in 'tag=sale&atMost=2:brand:'
    #[arg(long, value_name = "QUERY")]
    pub rules: Option<String>,
    /// Add a preset's parameters; may be repeated
    #[arg(long, value_name = "NAME")]
    pub preset: Vec<String>,
    /// Add a column for each class, with its probability
    #[arg(long)]
    pub probabilities: bool,
    /// Add what each column contributes to the prediction
    #[arg(long)]
    pub explain: bool,
    /// For k-means, add each distance as a percentile of the training rows'
    #[arg(long)]
    pub percentile: bool,
    /// Columns of the file to copy to the output, by name or by number from 0; may be repeated
    #[arg(long, value_name = "COL,...")]
    pub keep: Vec<String>,
    /// --json also selects jsonl
    #[arg(long, default_value = "csv", value_parser = ["csv", "jsonl", "parquet"])]
    pub format: String,
}

#[derive(Args)]
pub(super) struct EvaluateArgs {
    /// Events; - is standard input [default: the history under --dir]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// A catalogue of items
    #[arg(long, value_name = "FILE")]
    pub items: Option<PathBuf>,
    /// Go on past bad rows, and list them in FILE [default: skipped-rows.tsv]
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true, default_missing_value = "skipped-rows.tsv")]
    pub skip_bad_rows: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct ExportArgs {
    /// Ends in .parquet or .csv; - is CSV on standard output
    pub file: PathBuf,
    /// Also write the catalogue, as JSON lines
    #[arg(long, value_name = "FILE")]
    pub items: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct BenchArgs {
    /// The app to start, in a temporary folder, when there is no --url
    #[arg(conflicts_with = "url")]
    pub app: Option<String>,
    /// Its input [default: the bundled sample]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// A running server
    #[arg(long)]
    pub url: Option<String>,
    /// Requests a second; 0 sends each connection's next request as soon as the last is answered
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    pub rate: u32,
    /// The share of requests that write made-up events, which stay [default: 0.1, or 0 with --url]
    #[arg(long, value_name = "SHARE")]
    pub writes: Option<f64>,
    /// How long to run
    #[arg(long, default_value_t = 10, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    pub duration: u32,
    /// The most requests under way at once [default: 1024, or 32 with --rate 0]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub connections: Option<u16>,
    /// Where to write the HdrHistogram log
    #[arg(long, default_value = "bench.hlog", value_name = "FILE")]
    pub log: PathBuf,
    /// Where to write the plot of percentiles
    #[arg(long, default_value = "bench.svg", value_name = "FILE")]
    pub plot: PathBuf,
}

/// Makes a bare `-h` ask for help, and takes the `-D` pairs out: of a repeated option, clap keeps
/// only those on one side of the command.
pub(super) fn prepare(arguments: impl Iterator<Item = OsString>) -> (Vec<OsString>, Vec<String>) {
    let (mut kept, mut defines, mut rest) =
        (Vec::<OsString>::new(), Vec::new(), arguments.peekable());
    while let Some(argument) = rest.next() {
        let has_value = rest.peek().is_some_and(|next| !next.to_string_lossy().starts_with('-'));
        match argument.to_str().unwrap_or_default() {
            "--" => kept.extend(std::iter::once(argument).chain(&mut rest)),
            "--jvm-args" => kept.extend(std::iter::once(argument).chain(rest.next())),
            "-h" if !has_value => kept.push("--help".into()),
            "-D" if has_value => {
                defines.extend(rest.next().map(|it| it.to_string_lossy().into_owned()))
            }
            joined if joined.len() > 2 && joined.starts_with("-D") => {
                defines.push(joined[2..].to_owned())
            }
            _ => kept.push(argument),
        }
    }
    (kept, defines)
}
