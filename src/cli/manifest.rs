//! A batch's manifest: one job to a line, written as the arguments of a conversion.

use std::path::{Path, PathBuf};

use clap::{CommandFactory, FromArgMatches, Parser};

use super::options::ConvertOptions;
use super::usage::without_usage;
use crate::error::Excerpt;
use crate::files::read_text;
use crate::words::printable;
use crate::{Job, Options, Result};

const MAX_TEXT: u64 = 64_000_000;

#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true, disable_help_flag = true)]
struct Line {
    prototxt: PathBuf,
    caffemodel: PathBuf,
    output: Option<PathBuf>,
    #[command(flatten)]
    options: ConvertOptions,
}

/// Relative paths start at the manifest's folder, and outputs at `out_dir` if there is one.
/// A job has the `common` options, with its own on top. A bad line is a job that fails.
pub fn read(path: &Path, out_dir: Option<&Path>, common: &Options) -> Result<Vec<Job>> {
    let text = String::from_utf8_lossy(&read_text(path, MAX_TEXT)?).replace("\r\n", "\n");
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut reader = Reader { command: Line::command(), path, folder, out_dir: out_dir.unwrap_or(folder), common };
    let mut jobs = Vec::new();
    for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
        if line.trim().is_empty() || line.trim().starts_with('#') {
            continue;
        }
        jobs.push(reader.job(number, line).unwrap_or_else(|error| {
            let excerpt = Excerpt { line: number, before: String::new(), after: format!("{line:.100}") };
            let error = error
                .remedy("write PROTOTXT CAFFEMODEL [OUTPUT] [OPTIONS], with spaces between them")
                .at(path, &excerpt);
            Job { prototxt: Err(error), caffemodel: PathBuf::new(), output: PathBuf::new(), options: common.clone() }
        }));
    }
    Ok(jobs)
}

struct Reader<'a> {
    command: clap::Command,
    path: &'a Path,
    folder: &'a Path,
    out_dir: &'a Path,
    common: &'a Options,
}

impl Reader<'_> {
    fn job(&mut self, number: usize, text: &str) -> Result<Job> {
        let matches = self.command.try_get_matches_from_mut(words(text)?).map_err(without_usage)?;
        let line = Line::from_arg_matches(&matches).map_err(without_usage)?;
        let request = line.options.request;
        let options = request.over(self.common.clone(), self.folder)?;

        // A stored manifest must go on working, so what is a usage error elsewhere is a note here.
        let place = format!("{}:{number}", self.path.display());
        if let Err(error) = request.refuse_contradictions() {
            let rule = "of two values the last counts, and --passes and --layer come before other options";
            log::warn!("{}: {}; {rule}", printable(&place), printable(error.cause()));
        }
        if let Err(error) = request.refuse_idle_options(&options) {
            log::warn!("{}: {}", printable(&place), printable(error.cause()));
        }

        let output = match line.output {
            Some(output) => output,
            None => line.caffemodel.with_extension("onnx").file_name().unwrap_or_default().into(),
        };
        Ok(Job {
            prototxt: Ok(self.folder.join(line.prototxt)),
            caffemodel: self.folder.join(line.caffemodel),
            output: self.out_dir.join(output),
            options,
        })
    }
}

/// Splits at spaces outside quotes, up to a `#`. A backslash is no escape, as it is in Windows paths.
fn words(line: &str) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    for c in line.chars() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None, '#') if word.is_none() => break,
            // An apostrophe inside a word is part of a name.
            (None, '"' | '\'') if c == '"' || word.as_ref().is_none_or(|word| word.ends_with('=')) => quote = Some(c),
            (None, _) if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    ensure!(quote.is_none(), Usage: "a quote is not closed");
    Ok(words.into_iter().chain(word).collect())
}
