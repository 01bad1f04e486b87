//! The `caffe2onnx` command: arguments, printing and exit codes. The work is the library's.

mod args;
mod batch;
mod commands;
mod manifest;
mod options;
mod tables;
mod usage;

use std::ffi::OsString;
use std::io::Write;

use clap::{CommandFactory, Parser};
use log::{Level, LevelFilter};

use self::args::Cli;
use crate::{Error, Options, Result};

const FAILURE: u8 = 1;
const USAGE_ERROR: u8 = 2;

/// Runs the command with these arguments, of which the first is its own name, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(subcommand_first(arguments.into_iter().collect())) {
        Ok(cli) => cli,
        Err(usage) => {
            _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    if let Err(error) = cli.check() {
        report(&error);
        return USAGE_ERROR;
    }
    start_logging(if cli.quiet {
        LevelFilter::Error
    } else if cli.verbose > 0 {
        LevelFilter::Debug
    } else {
        LevelFilter::Info
    });
    match commands::run(cli) {
        Ok(true) => 0,
        Ok(false) => FAILURE,
        Err(error) => {
            report(&error);
            FAILURE
        }
    }
}

/// Reads the options of a conversion from words such as `--opset=17`, exactly as the command does.
pub fn parse_options(words: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Result<Options> {
    #[derive(Parser)]
    #[command(no_binary_name = true, args_override_self = true, disable_help_flag = true)]
    struct Words {
        #[command(flatten)]
        options: options::ConvertOptions,
    }
    let Words { options } = Words::try_parse_from(words).map_err(usage::without_usage)?;
    options.check()?;
    Ok(options.into())
}

/// Clap takes any argument as the start of a conversion, so `-q batch …` becomes `batch -q …`.
fn subcommand_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let is_flag = |word: &&OsString| ["-q", "--quiet", "-v", "-vv", "--verbose"].iter().any(|flag| *word == flag);
    let flags = arguments.iter().skip(1).take_while(is_flag).count();
    if flags > 0 && arguments.get(flags + 1).is_some_and(|word| Cli::command().find_subcommand(word).is_some()) {
        arguments[1..flags + 2].rotate_right(1);
    }
    arguments
}

fn start_logging(level: LevelFilter) {
    let mut logger = env_logger::Builder::new();
    logger.filter_level(LevelFilter::Off);
    if level == LevelFilter::Info && std::env::var_os("RUST_LOG").is_some_and(|filter| !filter.is_empty()) {
        logger.parse_default_env();
    } else {
        logger.filter_module(env!("CARGO_CRATE_NAME"), level);
    }
    logger.format(|out, record| match record.level() {
        Level::Warn => writeln!(out, "note: {}", record.args()),
        _ => writeln!(out, "{}", record.args()),
    });
    _ = logger.try_init();
}

fn report(error: &Error) {
    let mut stderr = std::io::stderr().lock();
    for problem in error.problems() {
        _ = writeln!(stderr, "error: {problem}");
    }
}

/// Prints a line. A reader that has seen enough, as `head` does, is no error.
fn print(text: impl std::fmt::Display) -> Result<()> {
    let mut stdout = std::io::BufWriter::new(std::io::stdout().lock());
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error!("cannot write to standard output: {error}").caused_by(error))
        }
        _ => Ok(()),
    }
}
