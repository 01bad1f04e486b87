//! Small pieces of wording that messages share.

use std::borrow::Cow;
use std::fmt::{Display, Write};

/// The last part of a path.
pub fn file_name(path: &std::path::Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Escapes what a terminal would act on, so that a name from a file stays text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Caffe's names are bytes. Those that are not UTF-8 are spelt `\xNN`, which keeps different names different.
pub(crate) fn name_from_bytes(bytes: &[u8]) -> String {
    let mut name = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        name.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| _ = write!(name, "\\x{byte:02x}"));
    }
    name
}

/// A shape, as `[1, 3, 224, 224]`.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    format!("[{}]", join(items, ", "))
}

/// The items with `separator` between them.
pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// `1 layer`, `2 layers`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A file size in decimal units.
pub fn file_size(bytes: u64) -> String {
    match [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")].into_iter().find(|(unit, _)| bytes as f64 >= *unit) {
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit),
        None => format!("{bytes} bytes"),
    }
}

/// The candidate that `name` is most likely a slip for.
pub(crate) fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The comparison is quadratic in the length, and no slip hides past the first hundred characters.
    let key = |text: &str| text.chars().take(100).collect::<String>().to_lowercase();
    let name = key(name);
    let scored = candidates.into_iter().map(|candidate| (strsim::jaro_winkler(&name, &key(candidate)), candidate));
    let best = scored.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)))?;
    (best.0 > 0.8).then_some(best.1)
}

/// Whether `written` can only be a misspelling of `known`. Forks' names for other things often differ from a known
/// one by a short word or a prefix, as `pad_l` from `pad_h` and PReLU from ReLU, so this allows less than [`nearest`].
pub(crate) fn is_slip_for(written: &str, known: &str) -> bool {
    const SHORTEST: usize = 6;
    let letters = |name: &str| name.replace('_', "").to_lowercase();
    if written.len() > known.len() + 2 {
        return false;
    }
    if letters(written) == letters(known) {
        return true;
    }
    let is_plain =
        |name: &str| name.split('_').all(|word| word.len() > 2 && !word.contains(|c: char| c.is_ascii_digit()));
    is_plain(written)
        && is_plain(known)
        && known.len() >= SHORTEST
        && letters(written).chars().next() == letters(known).chars().next()
        && strsim::osa_distance(&letters(written), &letters(known)) == 1
}

/// `did you mean "x"? `, to go in front of a remedy; empty if nothing is near.
pub(crate) fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, candidates).map(|near| format!("did you mean \"{near}\"? ")).unwrap_or_default()
}

/// The error for a name that is not among `known`, which it suggests or lists.
pub(crate) fn unknown_name<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> crate::Error {
    const LISTED: usize = 12;
    let known: Vec<_> = known.into_iter().collect();
    let error = error!("there is no {what} named \"{name}\"");
    match nearest(name, known.iter().copied()) {
        Some(near) => error.remedy(format!("did you mean \"{near}\"?")),
        None if known.is_empty() => error,
        None => {
            let rest = if known.len() > LISTED { ", …" } else { "" };
            error.remedy(format!("choose among {}{rest}", join(known.iter().take(LISTED), ", ")))
        }
    }
}

/// A path in JSON. Serde itself refuses one that is not Unicode.
pub(crate) fn serialize_optional_path<S: serde::Serializer>(
    path: &Option<std::path::PathBuf>,
    out: S,
) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&path.as_ref().map(|path| path.to_string_lossy()), out)
}
