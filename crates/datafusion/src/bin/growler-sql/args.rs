//! The command-line arguments of `growler-sql`.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{ArgAction, Parser, Subcommand};
use datafusion::error::Result;
use growler_datafusion::ClusterSecret;
use growler_shell::{Connection, parse};

use crate::output::Format;

const EXAMPLES: &str = "Examples:
  growler sql \"SELECT carrier, count(*) FROM flights GROUP BY 1\"
  growler sql --catalog prod --file nightly.sql
  growler sql --catalog prod --cluster scheduler.internal:50050";

/// Run SQL on Iceberg tables: the statements given, a file of them, or a prompt
#[derive(Parser)]
#[command(name = "growler sql", bin_name = "growler sql", version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    /// Statements, with `;` between them [default: those on stdin, or a prompt]
    pub(crate) statements: Option<String>,
    /// Run the statements in this file
    #[arg(long, short, conflicts_with = "statements")]
    pub(crate) file: Option<PathBuf>,
    /// The encoding of a file or stdin without a byte-order mark, as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = parse::encoding)]
    pub(crate) encoding: Option<&'static encoding_rs::Encoding>,
    /// Print each row as a line of JSON
    #[arg(long)]
    json: bool,
    /// Print rows as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Read and write on the cluster of this scheduler, with the secret in GROWLER_CLUSTER_SECRET
    #[arg(long, value_name = "HOST:PORT")]
    pub(crate) cluster: Option<String>,
    /// Say on stderr what is being done; repeat for more
    #[arg(long, short, global = true, action = ArgAction::Count)]
    pub(crate) verbose: u8,
    #[command(flatten)]
    pub(crate) connection: Connection,
    #[command(subcommand)]
    pub(crate) server: Option<Server>,
}

impl Cli {
    pub(crate) fn format(&self) -> Format {
        match (self.json, self.csv) {
            (true, _) => Format::Json,
            (_, true) => Format::Csv,
            _ => Format::Grid,
        }
    }
}

/// Reads the cluster's shared secret from the environment. There is no option for the secret,
/// because other users of the machine can see a process's arguments.
pub(crate) fn cluster_secret() -> Result<Option<ClusterSecret>> {
    let text = std::env::var_os("GROWLER_CLUSTER_SECRET").filter(|text| !text.is_empty());
    text.map(|text| ClusterSecret::new(&text.to_string_lossy())).transpose()
}

#[derive(Subcommand)]
pub(crate) enum Server {
    /// Run a cluster's scheduler
    Scheduler {
        /// The address to listen at. Any but loopback needs GROWLER_CLUSTER_SECRET
        #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:50050")]
        listen: SocketAddr,
        /// The host name by which executors reach this scheduler [default: the IP in --listen]
        #[arg(long)]
        host: Option<String>,
        /// How long an executor may be silent before its tasks go to others
        #[arg(long, value_name = "SECONDS", default_value_t = 60)]
        executor_timeout: u64,
    },
    /// Run one of a cluster's executors
    Executor {
        /// The address to listen at. Any but loopback needs GROWLER_CLUSTER_SECRET
        #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:50051")]
        listen: SocketAddr,
        /// The scheduler to work for
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
        scheduler: String,
        /// The host name by which other nodes reach this executor [default: the IP in --listen]
        #[arg(long)]
        host: Option<String>,
        /// How many partitions to work on at once [default: one for each core]
        #[arg(long)]
        cores: Option<usize>,
        /// Where shuffled rows wait [default: the system's temporary folder]
        #[arg(long, value_name = "FOLDER")]
        work_folder: Option<PathBuf>,
    },
}
