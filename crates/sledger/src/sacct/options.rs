//! sacct's options.

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args};
use sledger_report::sacct;
use sledger_slurm::size::Unit;

#[derive(Args)]
#[command(infer_long_args = true, args_override_self = true)]
pub struct Arguments {
    /// These jobs, of any user and time: 12, 12_3, 30+1, 12.batch, or a SLUID
    #[arg(short, long, value_name = "LIST")]
    pub jobs: Vec<String>,
    /// Everyone's jobs; the default for root
    #[arg(short, long, overrides_with = "user")]
    pub allusers: bool,
    /// These users' jobs, by name or uid [default: yours]
    #[arg(short, long, alias = "uid", value_name = "LIST", allow_negative_numbers = true)]
    pub user: Vec<String>,
    /// Jobs that were waiting or running after this time [default: midnight]
    #[arg(short = 'S', long, value_name = "TIME")]
    pub starttime: Option<String>,
    /// Jobs that were waiting or running before this time [default: now]
    #[arg(short = 'E', long, value_name = "TIME")]
    pub endtime: Option<String>,
    /// Jobs that were in one of these states between the two times [default time: now]
    #[arg(short, long, value_name = "LIST")]
    pub state: Vec<String>,
    /// Jobs of these accounts
    #[arg(short = 'A', long, value_name = "LIST")]
    pub accounts: Vec<String>,
    /// Jobs in these partitions
    #[arg(short = 'r', long, value_name = "LIST")]
    pub partition: Vec<String>,
    /// Jobs with one of these qualities of service
    #[arg(short, long, value_name = "LIST")]
    pub qos: Option<String>,
    /// Jobs with one of these names
    #[arg(long, value_name = "LIST")]
    pub name: Vec<String>,
    /// Jobs on these clusters; those of sledger run are on "local" [default: this machine's, and local]
    #[arg(short = 'M', long, alias = "cluster", value_name = "LIST", allow_negative_numbers = true)]
    pub clusters: Vec<String>,
    /// Jobs on all clusters
    #[arg(short = 'L', long, overrides_with = "clusters")]
    pub allclusters: bool,
    /// Accepted, as Slurm's are. sledger knows no federations
    #[arg(long, alias = "federation", hide = true)]
    pub local: bool,
    /// Jobs of these groups, by name or gid
    #[arg(short, long, alias = "group", value_name = "LIST")]
    pub gid: Vec<String>,
    /// Jobs that ran on any of these nodes, of any user: n[1-3],gpu1
    #[arg(short = 'N', long, value_name = "NODES")]
    pub nodelist: Vec<String>,
    /// Jobs with this many nodes: 4, or 2-8
    #[arg(short = 'i', long, value_name = "RANGE")]
    pub nnodes: Option<String>,
    /// Jobs with this many CPUs
    #[arg(short = 'I', long, value_name = "RANGE")]
    pub ncpus: Option<String>,
    /// Jobs with this time limit or, with -K, at least this
    #[arg(short = 'k', long, value_name = "LIMIT")]
    pub timelimit_min: Option<String>,
    /// With -k, jobs with at most this time limit
    #[arg(short = 'K', long, value_name = "LIMIT")]
    pub timelimit_max: Option<String>,
    /// Jobs of the associations with these ids
    #[arg(short = 'x', long, value_name = "LIST")]
    pub associations: Vec<String>,
    /// Jobs with one of these workload keys
    #[arg(short = 'W', long, value_name = "LIST")]
    pub wckeys: Vec<String>,
    /// Jobs that asked for all of these node features
    #[arg(short = 'C', long, value_name = "LIST")]
    pub constraints: Vec<String>,
    /// Jobs that last waited for one of these reasons
    #[arg(short = 'R', long, value_name = "LIST")]
    pub reason: Vec<String>,
    /// Jobs with any of these flags: SchedSubmit, SchedMain, SchedBackfill, StartReceived; or None
    #[arg(short = 'F', long, value_name = "LIST")]
    pub flags: Option<String>,
    /// Whether the id of any component stands for a whole heterogeneous job [default: only the first's]
    #[arg(long, value_name = "yes|no", num_args = 0..=1, require_equals = true, default_missing_value = "yes",
        value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub whole_hetjob: Option<bool>,
    /// Cut times to those of -S and -E
    #[arg(short = 'T', long)]
    pub truncate: bool,
    /// A line for each unstarted task of an array
    #[arg(long)]
    pub array: bool,
    /// No steps
    #[arg(short = 'X', long, short_alias = 't')]
    pub allocations: bool,
    /// Every run of a job that was requeued or whose id was used again, not just the latest
    #[arg(short = 'D', long)]
    pub duplicates: bool,
    /// The fields to print, each with an optional width: JobID,JobName%30
    #[arg(short = 'o', long, alias = "fields", value_name = "LIST")]
    pub format: Vec<String>,
    /// Print JobID, State and ExitCode
    #[arg(short, long)]
    pub brief: bool,
    /// Print many fields
    #[arg(short, long, conflicts_with = "format")]
    pub long: bool,
    /// List Slurm's fields
    #[arg(short = 'e', long, alias = "help-fields")]
    pub helpformat: bool,
    /// List the states
    #[arg(long)]
    pub helpstate: bool,
    /// List the reasons for waiting
    #[arg(long)]
    pub helpreason: bool,
    /// End each field with |
    #[arg(short, long, overrides_with = "parsable2")]
    pub parsable: bool,
    /// Separate fields with |
    #[arg(short = 'P', long)]
    pub parsable2: bool,
    /// Use this in place of |
    #[arg(long, value_name = "TEXT", default_value = "|", hide_default_value = true, allow_hyphen_values = true)]
    pub delimiter: String,
    /// No header
    #[arg(short, long)]
    pub noheader: bool,
    /// Show sizes in K, M, G, T or P
    #[arg(long, value_name = "UNIT", value_parser = |unit: &str| Unit::parse(unit.get(..1).unwrap_or("?")))]
    pub units: Option<Unit>,
    /// Show sizes in the unit in which they were recorded
    #[arg(long)]
    pub noconvert: bool,
    /// Replace the % patterns in StdIn, StdOut and StdErr
    #[arg(long)]
    pub expand_patterns: bool,
    /// Show the uid that each user's name has on this machine
    #[arg(long)]
    pub use_local_uid: bool,
    /// Put jobstats' summary of a measured job in its AdminComment, if that is empty. reportseff shows GPUs by it
    #[arg(long, env = "SLEDGER_WITH_JOBSTATS", value_parser = clap::builder::FalseyValueParser::new(), hide_env_values = true)]
    pub with_jobstats: bool,
    /// Print JSON
    #[arg(long, value_name = "SCHEMA", num_args = 0..=1, require_equals = true, default_missing_value = "", overrides_with = "yaml")]
    pub json: Option<String>,
    /// Print YAML
    #[arg(long, value_name = "SCHEMA", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    pub yaml: Option<String>,
    /// Print the batch scripts of the jobs in -j, where Slurm stored them
    #[arg(short = 'B', long)]
    pub batch_script: bool,
    /// Say on standard error which times and which ledger are searched
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
    /// Print the version of Slurm that it answers as
    #[arg(short = 'V', long)]
    pub version: bool,
    #[arg(short = 'U', long, hide = true)]
    pub usage: bool,
    #[arg(long, hide = true, allow_hyphen_values = true)]
    pub autocomplete: Option<String>,
    #[arg(short, long, hide = true)]
    pub completion: bool,
    #[arg(short, long, hide = true)]
    pub file: Option<String>,
    #[arg(long, hide = true)]
    pub env_vars: bool,
}

pub fn field_help() -> String {
    let list = |fields: &[sacct::Field]| {
        fields.iter().map(|field| format!("  {:20} {}\n", field.name, field.help)).collect::<String>()
    };
    format!("Slurm's fields:\n{}\nsledger's own fields:\n{}", list(sacct::FIELDS), list(sacct::OWN_FIELDS))
}

/// For Slurm's bash completion: the long options that start so.
pub fn completions(start: &str) -> String {
    let command = Arguments::augment_args(clap::Command::new("sacct"));
    let spelled = command.get_arguments().filter_map(|option| {
        Some(format!("--{}{}\n", option.get_long()?, if option.get_action().takes_values() { "=" } else { "" }))
    });
    spelled.filter(|option| option.starts_with(start)).collect()
}
