//! One function for each subcommand.

use clap::CommandFactory;

use super::args::{Cli, Command, Convert, Inspect, Rewrite, Run, Verify, Weights};
use super::{batch, print, tables};
use crate::files::{Guard, Kind, numpy, refuse_to_replace, with_tidy_interrupts};
use crate::jobs::inputs::option_files;
use crate::words::{count, printable, unknown_name};
use crate::{Net, Options, Result, RewriteOptions, Summary, VerifyOptions};

/// `Ok(false)` is a failure that has been reported already.
pub fn run(cli: Cli) -> Result<bool> {
    with_tidy_interrupts(|| dispatch(cli))
}

fn dispatch(cli: Cli) -> Result<bool> {
    match cli.command {
        None => {
            let [prototxt, caffemodel, output] =
                [cli.prototxt, cli.caffemodel, cli.output].map(Option::unwrap_or_default);
            announce(&crate::convert(prototxt, caffemodel, output, &cli.options.into())?);
        }
        Some(Command::Convert(Convert { prototxt, caffemodel, output, options })) => {
            announce(&crate::convert(prototxt, caffemodel, output, &options.into())?);
        }
        Some(Command::Batch(arguments)) => return batch::run(arguments, cli.quiet),
        Some(Command::Verify(arguments)) => return verify(arguments),
        Some(Command::Inspect(arguments)) => inspect(arguments)?,
        Some(Command::Run(arguments)) => forward(arguments)?,
        Some(Command::Rewrite(arguments)) => rewrite(arguments)?,
        Some(Command::Weights(Weights::Export { input, output })) => {
            let exported = crate::export_weights(input, output)?;
            log::info!("exported {}", count(exported, "array"));
        }
        Some(Command::Weights(Weights::Import { caffemodel, npz, output })) => {
            let replaced = crate::import_weights(caffemodel, npz, output)?;
            log::info!("replaced {}", count(replaced, "blob"));
        }
        Some(Command::Layers { markdown }) => print(tables::layer_types(markdown))?,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "caffe2onnx", &mut script);
            print(String::from_utf8_lossy(&script))?;
        }
        Some(Command::Man { subcommand }) => man_page(subcommand)?,
    }
    Ok(true)
}

fn announce(summary: &Summary) {
    summary.notes.iter().for_each(|note| log::warn!("{}", printable(note)));
    log::info!("{summary}");
}

fn inspect(Inspect { files, json, dot, options }: Inspect) -> Result<()> {
    for found in crate::inspect(&files, &options.into(), !dot)? {
        print(match (json, dot) {
            (true, _) => serde_json::to_string_pretty(&found).map_err(|error| error!("{error}"))?,
            (_, true) => found.to_dot(),
            _ => tables::inspection(&found),
        })?;
    }
    Ok(())
}

fn forward(Run { prototxt, caffemodel, feed, blobs, save, labels, picture, rgb_net, options }: Run) -> Result<()> {
    let options = Options::from(options);
    let mut guard = Guard::reading([&prototxt, &caffemodel]);
    guard.reads(feed.iter().map(|feed| &feed.path).chain(&labels));
    guard.reads(option_files(&options));
    for output in save.iter().chain(&picture) {
        guard.writes(output)?;
        refuse_to_replace(output, Kind::Other)?;
    }
    let labels = labels.as_deref().map(crate::read_labels).transpose()?.unwrap_or_default();

    let net = Net::open_with(&prototxt, &caffemodel, options.clone())?;
    let inputs = net.read_feeds(&feed, rgb_net)?;
    let inputs: Vec<_> = inputs.iter().map(|(name, array)| (name.as_str(), array.view())).collect();
    let results = net.forward(&inputs, &blobs.iter().map(String::as_str).collect::<Vec<_>>())?;
    net.take_notes().iter().for_each(|note| log::warn!("{}", printable(note)));
    if let (Some(path), Some((_, first))) = (picture, results.first()) {
        crate::save_picture(&path, first.view())?;
    }
    match save {
        Some(path) => numpy::write_npz(
            &path,
            results.iter().map(|(name, array)| (name.clone(), numpy::dims_of(array), numpy::data_of(array))),
        ),
        None => results.iter().try_for_each(|(name, array)| print(net.digest(name, array.view(), &labels))),
    }
}

fn verify(Verify { prototxt, caffemodel, onnx, feed, expect, tolerance, options }: Verify) -> Result<bool> {
    let options = Options { tolerance, ..options.into() };
    let verification = crate::verify(prototxt, caffemodel, onnx, &options, &VerifyOptions { feeds: feed, expect })?;
    print(&verification).map(|()| verification.passed())
}

fn rewrite(arguments: Rewrite) -> Result<()> {
    let Rewrite { input, output, passes, target, keep_nms, rename, list_passes, verify, feed, tolerance } = arguments;
    match (input, output) {
        (Some(input), Some(output)) if !list_passes => {
            let options = RewriteOptions { passes, target, keep_nms, verify, tolerance, feeds: feed, renames: rename };
            announce(&crate::rewrite(input, output, &options)?);
            Ok(())
        }
        _ => print(tables::passes()),
    }
}

fn man_page(subcommand: Option<String>) -> Result<()> {
    let mut command = Cli::command();
    let mut page = Vec::new();
    command.build();
    if let Some(name) = subcommand {
        let names = || command.get_subcommands().map(clap::Command::get_name);
        command = command.find_subcommand(&name).ok_or_else(|| unknown_name("subcommand", &name, names()))?.clone();
    }
    clap_mangen::Man::new(command).render(&mut page)?;
    print(String::from_utf8_lossy(&page))
}
