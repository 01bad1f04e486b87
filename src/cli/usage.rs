//! Usage errors that come from no command line.

use crate::{Error, ErrorKind};

/// Clap's error on one line, without the usage that it would print after it.
pub fn without_usage(error: clap::Error) -> Error {
    let text = error.to_string();
    let lines = text.trim_start_matches("error: ").lines().map(str::trim).filter(|line| !line.is_empty());
    let lines: Vec<_> = lines.take_while(|line| !line.starts_with("Usage") && !line.starts_with("For more")).collect();
    Error::new(lines.join(" ")).with_kind(ErrorKind::Usage)
}
