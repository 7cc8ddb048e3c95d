//! The commands and their arguments.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{ArgGroup, Parser, Subcommand, ValueEnum};

use super::tasks::TasksArgs;
use crate::types::{InputId, JobId, NotifyPolicy, SessionKey, time};

/// The session of a command that names none.
pub(super) const DEFAULT_SESSION: &str = "main";

/// Decides what happens when a message reaches an AI agent that is already busy.
#[derive(Parser)]
#[command(name = "turnlane", version)]
pub(super) struct Args {
    /// The configuration file [default: $TURNLANE_CONFIG, else ./config.toml, else none]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    #[command(flatten)]
    Service(ServiceCommand),
    /// Check the configuration, the store, the tokens, the models and the agents' programs
    Doctor(Format),
    /// Bring over another system's settings and task ledger
    #[command(subcommand)]
    Import(ImportCommand),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Run actor message scripts
    Script {
        /// Script files, or folders of them
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Rewrite each script's expected trace to what happened
        #[arg(long)]
        update: bool,
    },
}

/// The commands that work on a state directory.
#[derive(Subcommand)]
pub(super) enum ServiceCommand {
    /// Talk to an agent, and keep typing while it works
    Chat {
        #[command(flatten)]
        session: Session,
    },
    /// Send one message and print the answer
    Agent {
        /// What to say
        #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
        message: String,
        #[command(flatten)]
        session: Session,
        #[command(flatten)]
        format: Format,
    },
    /// Run the service and its HTTP API
    Serve {
        /// The form of the log, on standard error
        #[arg(long, value_name = "FORMAT", env = "TURNLANE_LOG_FORMAT", default_value = "text")]
        log_format: LogFormat,
    },
    /// Copy the store to a new file, whether or not the service runs
    Backup {
        /// The file to make
        file: PathBuf,
    },
    /// Print a link that signs a browser in to the control page
    Page,
    /// Show whether the service runs, and what waits in it
    Status(Format),
    /// Show each lane's slots and how many are taken
    Lanes(Format),
    /// List, read and delete sessions
    #[command(subcommand)]
    Sessions(SessionsCommand),
    /// List, read, cancel and resend inputs
    #[command(subcommand)]
    Inputs(InputsCommand),
    /// List, read, cancel and audit background tasks and flows
    Tasks(TasksArgs),
    /// Add, list, run and remove jobs that start by the clock
    #[command(subcommand)]
    Cron(CronCommand),
}

#[derive(Subcommand)]
pub(super) enum ImportCommand {
    /// Preview or import an OpenClaw state directory, which is only read
    Openclaw {
        /// The state directory, such as ~/.openclaw
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        /// Import it, and do not only show what that would do
        #[arg(long)]
        apply: bool,
    },
}

#[derive(ValueEnum, Clone, Copy, PartialEq, Eq)]
pub(super) enum LogFormat {
    Text,
    /// One object a line
    Json,
}

#[derive(Subcommand)]
pub(super) enum SessionsCommand {
    /// List the stored sessions, newest first
    List(Listing),
    /// Print a session's transcript, oldest first
    History {
        /// The session
        key: SessionKey,
        #[command(flatten)]
        listing: Listing,
    },
    /// Delete an idle session with its transcript, inputs and events
    Delete {
        /// The session
        key: SessionKey,
    },
}

#[derive(Subcommand)]
pub(super) enum InputsCommand {
    /// List the inputs that wait, are with a run or were interrupted, newest first
    List {
        /// Only this session's
        #[arg(long, short, value_name = "KEY")]
        session: Option<SessionKey>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Show an input and what has become of it
    Show {
        /// The input
        id: InputId,
        #[command(flatten)]
        session: Session,
        #[command(flatten)]
        format: Format,
    },
    /// Remove a waiting or interrupted input, or abort the run that it started
    Cancel {
        /// The input, or the active run
        id: InputId,
        #[command(flatten)]
        session: Session,
    },
    /// Queue interrupted inputs again
    Resend {
        /// The input
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        id: Option<InputId>,
        /// Every interrupted input, oldest first
        #[arg(long)]
        all: bool,
        /// The session [default: main; with --all, every session]
        #[arg(long, short, value_name = "KEY")]
        session: Option<SessionKey>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Subcommand)]
pub(super) enum CronCommand {
    /// Add a job
    Add(Box<AddJob>),
    /// List the jobs, newest first
    List(Listing),
    /// List a job's ended runs, newest first
    History {
        /// The job
        id: JobId,
        #[command(flatten)]
        listing: Listing,
    },
    /// Start a run of a job now
    Run {
        /// The job
        id: JobId,
        #[command(flatten)]
        format: Format,
    },
    /// Remove a job with its history, and cancel its run
    Remove {
        /// The job
        id: JobId,
    },
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("when").required(true)))]
pub(super) struct AddJob {
    /// What each run is asked
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: String,
    /// Run once: at 2030-01-31T09:00:00Z, at "2030-01-31 09:00" in the zone, or in 20m
    #[arg(long, group = "when", value_name = "TIME")]
    pub at: Option<String>,
    /// Run at this interval, such as 15m
    #[arg(long, group = "when", value_name = "DURATION", value_parser = time::parse_duration)]
    pub every: Option<Duration>,
    /// Run whenever the time matches, such as "30 9 * * MON-FRI"
    #[arg(long, group = "when", value_name = "EXPRESSION")]
    pub cron: Option<String>,
    /// The IANA time zone of --cron or --at [default: UTC]
    #[arg(long, visible_alias = "tz")]
    pub zone: Option<String>,
    /// A name for the job [default: a generated one]
    #[arg(long)]
    pub id: Option<JobId>,
    #[command(flatten)]
    pub session: Session,
    /// Give each run a fresh session of its own
    #[arg(long)]
    pub isolated: bool,
    /// What the session is told of an isolated run: silent, done_only or state_changes
    #[arg(long, value_name = "POLICY")]
    pub notify: Option<NotifyPolicy>,
    /// How long a run may take [default: queue.run_timeout]
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
    pub timeout: Option<Duration>,
    /// The channel that answers go to
    #[arg(long, value_name = "NAME")]
    pub channel: Option<String>,
    /// The conversation on that channel
    #[arg(long, requires = "channel")]
    pub peer: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub(super) struct Session {
    /// The session: a name, or agent:AGENT:NAME
    #[arg(long = "session", short = 's', value_name = "KEY", default_value = DEFAULT_SESSION)]
    pub key: SessionKey,
}

#[derive(clap::Args, Clone, Copy)]
pub(super) struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args, Clone, Copy)]
pub(super) struct Listing {
    /// Only the newest N
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,
    #[command(flatten)]
    pub format: Format,
}
