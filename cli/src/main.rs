//! The `kernsmith` program.

mod axes;
mod cast;
mod commands;
mod files;
mod kernels;
mod linalg;
mod matrix;
mod mtx;
mod npy;
mod npz;
mod operands;
mod report;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use commands::Command;
use tracing::Level;

/// Run, inspect, bundle and time CUDA kernels that are compiled when first needed.
#[derive(Parser)]
#[command(name = "kernsmith", version, after_help = ENVIRONMENT)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Print one JSON value on standard output
    #[arg(long, global = true)]
    json: bool,

    /// Say on standard error where each kernel comes from
    #[arg(long, global = true)]
    verbose: bool,
}

const ENVIRONMENT: &str = "\
Environment:
  KERNSMITH_DEVICE     host, cuda, cuda:N or webgpu [default: a GPU if there is one]
  KERNSMITH_CACHE_DIR  Where compiled kernels are kept
  KERNSMITH_NVRTC      The NVRTC library, or its folder";

fn main() -> ExitCode {
    let cli = Cli::parse();
    tracing_subscriber::fmt()
        .with_max_level(if cli.verbose { Level::DEBUG } else { Level::WARN })
        .with_writer(io::stderr)
        .with_target(false)
        .without_time()
        .log_internal_errors(false)
        .init();

    match cli.command.execute().and_then(|report| report.print(cli.json)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // With standard error closed, the exit status is all that is left to say it.
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
