//! Files that people pass for a model by mistake, told by their first bytes.

use std::path::Path;

use crate::Result;

pub const HDF5_MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";
pub const NPY_MAGIC: &[u8] = b"\x93NUMPY";

/// Fails if `head`, the start of a file, shows that it is not a model of any kind.
pub fn refuse(path: &Path, head: &[u8]) -> Result<()> {
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
    let starts = |prefix: &[u8]| text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    let archives: [&[u8]; 5] = [b"PK\x03\x04", b"\x1f\x8b", b"7z\xbc\xaf", b"Rar!", b"\xfd7zXZ"];
    let error = if head.is_empty() {
        error!("the file is empty").remedy("download or copy it again")
    } else if [&b"<!doctype"[..], b"<html", b"<?xml", b"<head", b"<!--"].into_iter().any(starts) {
        error!("this is an HTML web page, not a model file")
            .remedy("download the file itself (on GitHub, through the Raw button) instead of the page that shows it")
    } else if starts(b"version https://git-lfs") {
        error!("this is a Git LFS pointer, not the file that it stands for")
            .remedy("run `git lfs pull` in its repository")
    } else if archives.iter().any(|magic| head.starts_with(magic)) {
        error!("this is a compressed archive").remedy("unpack it, and pass the files inside")
    } else {
        return Ok(());
    };
    Err(error.in_file(path))
}

/// Whether `head` is all but free of the control bytes that protobuf's keys and lengths are made of.
pub fn is_text(head: &[u8]) -> bool {
    let controls = head.iter().filter(|byte| **byte < b' ' && !byte.is_ascii_whitespace()).count();
    head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff") || (controls * 50 <= head.len() && !is_onnx(head))
}

/// Whether `head` starts as an ONNX model does, with its IR version.
pub fn is_onnx(head: &[u8]) -> bool {
    head.first() == Some(&0x08)
}
