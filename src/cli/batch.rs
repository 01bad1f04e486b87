//! `caffe2onnx batch`: progress, messages and the report.

use std::path::Path;

use indicatif::ProgressBar;
use serde_json::json;

use super::args::Batch;
use super::{manifest, report};
use crate::files::{Data, Guard, Kind, Output, refuse_to_replace};
use crate::jobs::batch::{clashes, convert_unless_clashing};
use crate::words::printable;
use crate::{Job, Result, Summary};

pub fn run(
    Batch { folders, out_dir, manifest, jobs: threads, report: report_path, options }: Batch,
    quiet: bool,
) -> Result<bool> {
    let mut jobs = crate::find_jobs(&folders, out_dir.clone().unwrap_or_default(), &options.clone().into())?;
    if let Some(path) = &manifest {
        jobs.extend(manifest::read(path, out_dir.as_deref(), &options.into())?);
    }
    if jobs.is_empty() {
        return Err(
            error!("there is nothing to convert").remedy("weight files must end in .caffemodel or .caffemodel.h5")
        );
    }
    let mut guard = Guard::reading(&manifest);
    let clashes = clashes(&jobs, &mut guard);
    if let Some(path) = &report_path {
        guard.writes(path)?;
        refuse_to_replace(path, Kind::Other)?;
    }

    // It draws only on a terminal.
    let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::new(jobs.len() as u64) };
    let results = convert_unless_clashing(&jobs, clashes, threads.map_or(0, usize::from), |job, result| {
        let output = job.output.to_string_lossy();
        match result {
            Ok(summary) if summary.notes.is_empty() && !log::log_enabled!(log::Level::Debug) => {}
            Ok(summary) => bar.suspend(|| {
                summary.notes.iter().for_each(|note| log::warn!("{}: {}", printable(&output), printable(note)));
                log::debug!("{}:\n{summary}", printable(&output));
            }),
            Err(error) => bar.suspend(|| report(error)),
        }
        bar.inc(1);
    })?;
    bar.finish_and_clear();

    let failed = results.iter().filter(|result| result.is_err()).count();
    log::info!("{} converted, {failed} failed", jobs.len() - failed);
    if let Some(path) = report_path {
        let entries: Vec<_> = jobs.iter().zip(&results).map(|(job, result)| entry(job, result)).collect();
        let text = format!("{:#}\n", json!({ "converted": jobs.len() - failed, "failed": failed, "jobs": entries }));
        Output::save(&path, Data::from(text.into_bytes()).into())?;
    }
    Ok(failed == 0)
}

fn entry(job: &Job, result: &Result<Summary>) -> serde_json::Value {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    json!({
        "prototxt": job.prototxt.as_deref().ok().map(text),
        "caffemodel": text(&job.caffemodel),
        "output": text(&job.output),
        "status": if result.is_ok() { "converted" } else { "failed" },
        "error": result.as_ref().err().map(ToString::to_string),
        "summary": result.as_ref().ok(),
    })
}
