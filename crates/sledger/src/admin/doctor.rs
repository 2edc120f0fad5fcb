//! `sledger doctor`

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use sledger_model::{NodeStatus, Problem, hostlist};
use sledger_protocol::{Client, Error, Question, Role, Standing, route};
use sledger_report::{count, fleet, printable};

use crate::location::Location;
use crate::node::Place;
use crate::settings::{AgentSettings, Settings};

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
#[command(
    after_help = "As root, it also checks the server's own health and every node. The exit status is 1 if anything needs mending."
)]
pub struct Arguments {
    #[command(flatten)]
    place: Place,
}

/// What is right, or what is wrong.
type Finding = std::result::Result<String, Problem>;

fn cure_for(error: &Error) -> &'static str {
    match error {
        Error::Address(_) => "correct server in /etc/sledger/sledger.toml, or SLEDGER_SERVER",
        Error::Certificate { .. } => "copy /etc/sledger from the server's host",
        Error::Unreachable { cause, .. } if cause.contains("certificate") => {
            "copy /etc/sledger/server.pem from the server's host, and call the host by the name that sledger setup was given"
        }
        Error::Unreachable { .. } | Error::CutOff(_) => "start sledger-server there, and open its port",
        Error::NoCredential(_) | Error::Refused { status: 401, .. } => {
            "run munged here and on the server's host, with one key and right clocks; or get a new token"
        }
        Error::Refused { .. } | Error::Garbled(_) => "see the server's log, and upgrade it first",
    }
}

/// By Slurm's sinfo, where there is one.
fn nodes_in_service() -> Vec<String> {
    let states = "idle,mixed,allocated";
    let listed = std::process::Command::new("sinfo")
        .args(["--noheader", "--responding", "--states", states, "--format", "%n"])
        .output();
    let names = listed.map(|listed| String::from_utf8_lossy(&listed.stdout).into_owned()).unwrap_or_default();
    names
        .lines()
        .map(|name| name.split('.').next().unwrap_or(name).to_owned())
        .filter(|name| name != "localhost")
        .collect()
}

fn of_nodes(nodes: &[NodeStatus], standing: &Standing) -> Vec<Finding> {
    const START: &str = "start sledger-agent there";
    let known: std::collections::HashSet<_> = nodes.iter().map(|node| &*node.node).collect();
    let in_service = nodes_in_service();
    let missing: Vec<_> = in_service.iter().map(String::as_str).filter(|name| !known.contains(name)).collect();
    let heard = match (nodes.len(), &missing[..]) {
        (0, []) => Err(Problem::new("no agent has reported", "start sledger-agent on each node")),
        (heard, []) => Ok(format!("{} reported", count(heard as u64, "agent"))),
        _ => Err(Problem::new(format_args!("no agent has reported from {}", hostlist::compress(missing)), START)),
    };
    [heard].into_iter().chain(fleet::all_problems(nodes, standing.time).into_iter().map(Err)).collect()
}

fn of_server(client: &mut Client, findings: &mut Vec<Finding>) -> std::result::Result<(), Error> {
    let standing: Standing = client.post(route::QUESTIONS, &Question::Standing)?;
    let Standing { version, caller, role, known_by, .. } = &standing;
    findings.push(Ok(format!("sledger {version} answers at {}", client.address())));
    findings.push(Ok(format!("it knows you by {known_by} as {caller}, with the role {}", role.name())));
    if crate::site::true_clock().now.0.abs_diff(standing.time.0) > fleet::WRONG_CLOCK {
        findings
            .push(Err(Problem::new("this machine's clock is over a minute from the server's", "run a time service")));
    }
    let is_staff = matches!(role, Role::Operator | Role::Administrator);
    findings.extend(match (&client.warning, standing.follows_slurmdbd) {
        (_, false) => Some(Err(Problem::new(
            "it does not follow slurmdbd",
            "set slurmdbd_conf in [server], unless sledger import --follow feeds it",
        ))),
        (None, true) => Some(Ok("it is up to date with slurmdbd".to_owned())),
        (Some(warning), true) => (!is_staff).then(|| Err(Problem::new(warning, "tell an administrator"))),
    });
    findings.extend(standing.problems.iter().cloned().map(Err));
    if is_staff {
        findings.extend(of_nodes(&client.post::<Vec<_>>(route::QUESTIONS, &Question::Nodes)?, &standing));
    }
    Ok(())
}

impl Arguments {
    fn examine(&self, location: &Location) -> Vec<Finding> {
        let settings = match self
            .place
            .setup()
            .and_then(|_| self.place.settings::<Settings<AgentSettings, sledger_server::Settings>>())
        {
            Ok(settings) => settings,
            Err(error) => return vec![Err(Problem::new(format_args!("{error:#}"), "correct the file"))],
        };
        let mut findings = Vec::new();
        let uses_file = location.file.is_some() && location.server.is_none();
        let checked = match settings
            .client
            .connect(location.server.as_deref(), None, PATIENCE)
            .map(|client| client.filter(|_| !uses_file))
        {
            Ok(Some(mut client)) => of_server(&mut client, &mut findings).map_err(anyhow::Error::from),
            Ok(None) => location
                .open_file(false)
                .map(|ledger| findings.push(Ok(format!("no server is named, and {} opens", ledger.address())))),
            Err(error) => Err(error),
        };
        let cure = |error: &anyhow::Error| {
            error.downcast_ref().map_or("mend that, or name another ledger with --db", cure_for)
        };
        findings.extend(checked.err().map(|error| Err(Problem::new(format_args!("{error:#}"), cure(&error)))));
        findings
    }

    pub fn check(self, location: &Location) -> Result<u8> {
        let findings = self.examine(location);
        for finding in &findings {
            match finding {
                Ok(fact) => writeln!(std::io::stdout(), "ok    {}", printable(fact))?,
                Err(Problem { cause, cure }) => {
                    writeln!(std::io::stdout(), "MEND  {}\n      Cure: {}", printable(cause), printable(cure))?
                }
            }
        }
        Ok(findings.iter().any(Finding::is_err).into())
    }
}
