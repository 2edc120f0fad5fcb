//! The options of sbatch and srun that mean nothing on one machine. They are accepted, and named once.

use std::marker::PhantomData;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

/// Options as `s:long`, with a short name or without. `=` at the end takes a value, and `?` may take one.
pub trait Options {
    const OWN: &str;
}

const OF_BOTH: &str = "acctg-freq= bb= bbf= b:begin= cluster-constraint= M:clusters= C:constraint= container= \
    container-id= contiguous S:core-spec= cores-per-socket= cpu-freq= deadline= delay-boot= d:dependency= \
    m:distribution= x:exclude= exclusive? extra= B:extra-node-info= gid= gpu-bind= gpu-freq= gpus-per-socket= \
    gres-flags= hint= H:hold L:licenses= mail-type= mail-user= mcs-label= mem-bind= mincpus= network= nice? k:no-kill \
    F:nodefile= w:nodelist= ntasks-per-core= ntasks-per-gpu= ntasks-per-socket= oom-kill-step? O:overcommit \
    s:oversubscribe power= prefer= priority= profile= propagate? reboot reservation= resv-ports? segment= \
    sockets-per-node= spread-job stepmgr switches= thread-spec= threads-per-core= time-min= tmp= tres-bind= \
    tres-per-task= uid= use-min-nodes v:verbose wckey=";

pub struct Sbatch;

impl Options for Sbatch {
    const OWN: &str = "batch= export-file= get-user-env? ignore-pbs kill-on-invalid-dep= no-requeue parsable requeue? \
        wait-all-nodes=";
}

pub struct Srun;

impl Options for Srun {
    const OWN: &str = "A:account= accel-bind= bcast? bcast-exclude= comment= compress? cpu-bind= cpu_bind= \
        X:disable-status epilog= het-group= I:immediate? jobid= mpi= msg-timeout= p:partition= E:preserve-env prolog= \
        pty? q:qos= Q:quiet quit-on-interrupt r:relative= send-libs? signal= slurmd-debug= task-epilog= task-prolog= \
        T:threads= W:wait=";
}

/// Those that were given, as `--name`.
pub struct Ignored<T>(pub Vec<String>, PhantomData<T>);

fn options<T: Options>() -> impl Iterator<Item = (Option<char>, &'static str, &'static str)> {
    OF_BOTH.split_whitespace().chain(T::OWN.split_whitespace()).map(|option| {
        let (short, long) = option.split_once(':').map_or((None, option), |(short, long)| (short.chars().next(), long));
        let (long, value) = long.split_at(long.find(['=', '?']).unwrap_or(long.len()));
        (short, long, value)
    })
}

impl<T: Options> FromArgMatches for Ignored<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = options::<T>().filter(|(_, long, _)| matches.value_source(long) == Some(ValueSource::CommandLine));
        Ok(Self(given.map(|(_, long, _)| format!("--{long}")).collect(), PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

impl<T: Options> Args for Ignored<T> {
    fn augment_args(command: Command) -> Command {
        command.args(options::<T>().map(|(short, long, value)| {
            let argument = Arg::new(long).long(long).short(short).hide(true);
            match value {
                "=" => argument.allow_negative_numbers(true),
                "?" => argument.num_args(0..=1).require_equals(true),
                _ => argument.action(ArgAction::Count),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
