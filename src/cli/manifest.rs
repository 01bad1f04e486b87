//! A batch's manifest: one job to a line, written as the arguments of a conversion.

use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser};

use super::options::ConvertOptions;
use super::usage_error;
use crate::error::Excerpt;
use crate::files::read_text;
use crate::{Job, Options, Result, Values};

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
    let (folder, mut command, mut jobs) = (path.parent().unwrap_or(Path::new("")), Line::command(), Vec::new());
    for (index, line) in text
        .split(['\n', '\r'])
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty() && !line.trim().starts_with('#'))
    {
        let mut parse = || {
            let matches = command.try_get_matches_from_mut(words(line)?).map_err(usage_error)?;
            let Line { prototxt, caffemodel, output, options } =
                Line::from_arg_matches(&matches).map_err(usage_error)?;
            let is_given = |name: &str| matches.value_source(name) == Some(ValueSource::CommandLine);
            let options = merged(common.clone(), anchored(options.into(), folder), is_given);
            let output =
                output.unwrap_or_else(|| caffemodel.with_extension("onnx").file_name().unwrap_or_default().into());
            let (caffemodel, output) = (folder.join(caffemodel), out_dir.unwrap_or(folder).join(output));
            Result::<Job>::Ok(Job { prototxt: Ok(folder.join(prototxt)), caffemodel, output, options })
        };
        jobs.push(parse().unwrap_or_else(|error| {
            let excerpt = Excerpt { line: index + 1, before: String::new(), after: format!("{line:.100}") };
            let error = error
                .remedy("write PROTOTXT CAFFEMODEL [OUTPUT] [OPTIONS], with spaces between them")
                .at(path, &excerpt);
            Job { prototxt: Err(error), caffemodel: PathBuf::new(), output: PathBuf::new(), options: common.clone() }
        }));
    }
    Ok(jobs)
}

/// Splits at spaces outside quotes, up to a `#`. A backslash is no escape, as it is in Windows paths.
fn words(line: &str) -> Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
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
    ensure!(quote.is_none(), "a quote is not closed");
    Ok(words.into_iter().chain(word).collect())
}

fn anchored(mut options: Options, folder: &Path) -> Options {
    let arrays = options.set_weights.iter_mut().map(|weight| &mut weight.values).chain(&mut options.preprocessing.mean);
    let arrays = arrays.filter_map(|values| if let Values::File(path) = values { Some(path) } else { None });
    arrays.chain(options.custom_layers.iter_mut().map(|(_, path)| path)).for_each(|path| *path = folder.join(&path));
    options
}

/// Each option that the line gives replaces the common one.
fn merged(mut common: Options, own: Options, is_given: impl Fn(&str) -> bool) -> Options {
    macro_rules! take {
        ($($name:ident => $($field:ident).+),* $(,)?) => {
            $(if is_given(stringify!($name)) { common.$($field).+ = own.$($field).+; })*
        };
    }
    take!(
        input_shape => input_shapes, inputs => inputs, outputs => outputs, phase => phase, stage => stages, level => level,
        set_weight => set_weights, ignore_field => ignore_fields, dialect => dialect, alias => aliases, layer => custom_layers,
        proposal_pre_nms => proposal.pre_nms, proposal_post_nms => proposal.post_nms,
        proposal_nms_threshold => proposal.nms_threshold, proposal_min_size => proposal.min_size,
        mean => preprocessing.mean, scale => preprocessing.scale, rgb => preprocessing.rgb, input_layout => preprocessing.layout,
        input_type => preprocessing.input_type, preprocess => preprocessing.inputs,
        opset => opset, fp16 => fp16, external_data => external_data, no_optimize => optimize, passes => passes,
        dynamic => dynamic, variant => variants, verify => verify, tolerance => tolerance,
    );
    common
}
