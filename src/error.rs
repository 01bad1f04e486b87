//! The one error type: a list of problems, each with its place, cause and remedy.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::words::printable;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job failed. `Display` gives the message, with advice in the spelling of [`Interface`].
#[derive(Clone)]
pub struct Error(Vec<Problem>);

/// Where options come from, which decides how messages spell them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interface {
    /// `options.input_shapes = vec!["data=1,3".parse()?]`
    #[default]
    Rust,
    /// `--input-shape data=1,3`
    Command,
    /// `input_shape={"data": (1, 3)}`
    Python,
}

/// The kind of a problem, for a program to act on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file cannot be read or written. [`Error::io_error`] has the system's reason, if it gave one.
    Io,
    /// A file or an array is malformed, or does not fit the rest of the model.
    #[default]
    Invalid,
    /// The model may be valid, but it has something that cannot be converted or run exactly.
    Unsupported,
    /// The call itself is wrong whatever the files hold: a bad value, or options that contradict each other.
    Usage,
    /// Verification did not find the results to agree.
    Mismatch,
    /// A [`LayerFunction`](crate::LayerFunction) failed. Its error is the [`source`](std::error::Error::source).
    LayerFunction,
    /// The job was asked to stop, as by Ctrl-C.
    Interrupted,
}

/// One thing that is wrong.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Problem {
    /// Its kind.
    pub kind: ErrorKind,
    /// What is wrong.
    pub cause: String,
    /// What to do about it.
    pub remedy: Option<String>,
    /// The layer concerned.
    pub layer: Option<String>,
    /// The file concerned.
    pub file: Option<PathBuf>,
    /// The place in that file, if it is text.
    pub excerpt: Option<Excerpt>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// A place in a text file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Excerpt {
    /// Counted from 1.
    pub line: usize,
    /// The text of the line before the place, shortened if it is long.
    pub before: String,
    /// The text from the place on, likewise.
    pub after: String,
}

impl Error {
    /// An error with one problem, about which only the cause is known.
    pub fn new(cause: impl Into<String>) -> Self {
        Self(vec![Problem { cause: cause.into(), ..Problem::default() }])
    }

    /// The kind of the first problem.
    pub fn kind(&self) -> ErrorKind {
        self.0[0].kind
    }

    /// Sets the kind, which is [`ErrorKind::Invalid`] at first.
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        self.each(|problem| problem.kind = kind)
    }

    /// Keeps the system's error as the source, and makes the kind [`ErrorKind::Io`].
    pub(crate) fn caused_by(self, source: io::Error) -> Self {
        self.with_kind(ErrorKind::Io).with_source(Arc::new(source))
    }

    pub(crate) fn with_source(self, source: Arc<dyn std::error::Error + Send + Sync>) -> Self {
        self.each(|problem| problem.source = Some(source.clone()))
    }

    /// The system's error behind the first problem, which is also the [`source`](std::error::Error::source).
    pub fn io_error(&self) -> Option<&io::Error> {
        self.0[0].source.as_deref()?.downcast_ref()
    }

    /// The problems, in the order of the file.
    pub fn problems(&self) -> &[Problem] {
        &self.0
    }

    /// Fails with all the problems of `errors`, if there are any.
    pub(crate) fn all(errors: impl IntoIterator<Item = Error>) -> Result<()> {
        let problems: Vec<_> = errors.into_iter().flat_map(|error| error.0).collect();
        if problems.is_empty() { Ok(()) } else { Err(Self(problems)) }
    }

    pub(crate) fn cause(&self) -> &str {
        &self.0[0].cause
    }

    pub(crate) fn each(mut self, change: impl FnMut(&mut Problem)) -> Self {
        self.0.iter_mut().for_each(change);
        self
    }

    /// Says what to do, unless that has been said by code closer to the cause.
    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        let remedy = remedy.into();
        self.each(|problem| _ = problem.remedy.get_or_insert_with(|| remedy.clone()))
    }

    /// Replaces the remedy.
    pub(crate) fn with_remedy(self, remedy: String) -> Self {
        self.each(|problem| problem.remedy = Some(remedy.clone()))
    }

    /// Adds to the end of the cause.
    pub(crate) fn and(self, more: impl fmt::Display) -> Self {
        self.each(|problem| problem.cause += &more.to_string())
    }

    pub(crate) fn followed_by(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Names the file, unless one is named already.
    pub fn in_file(self, path: &Path) -> Self {
        self.each(|problem| _ = problem.file.get_or_insert_with(|| path.to_owned()))
    }

    pub(crate) fn in_layer(self, name: &str) -> Self {
        self.each(|problem| _ = problem.layer.get_or_insert_with(|| name.to_owned()))
    }

    pub(crate) fn at(self, path: &Path, excerpt: &Excerpt) -> Self {
        self.each(|problem| {
            if problem.file.is_none() {
                problem.file = Some(path.to_owned());
                problem.excerpt = Some(excerpt.clone());
            }
        })
    }

    /// Puts `context` in front of the cause.
    pub(crate) fn context(self, context: impl fmt::Display) -> Self {
        self.each(|problem| problem.cause = format!("{context}: {}", problem.cause))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(file) = &self.file {
            let line = self.excerpt.as_ref().map(|excerpt| format!(":{}", excerpt.line)).unwrap_or_default();
            write!(f, "{}{line}: ", printable(&file.to_string_lossy()))?;
        }
        if let Some(layer) = &self.layer {
            write!(f, "layer \"{}\": ", printable(layer))?;
        }
        write!(f, "{}", printable(&self.cause))?;
        if let Some(Excerpt { line, before, after }) = &self.excerpt {
            let before = printable(before);
            let margin = line.to_string().len();
            write!(f, "\n  {line} | {before}{}", printable(after))?;
            write!(f, "\n  {:margin$} | {:indent$}^", "", "", indent = before.chars().count())?;
        }
        if let Some(remedy) = &self.remedy {
            write!(f, "\n  help: {}", printable(remedy))?;
        }
        Ok(())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))
    }
}

/// The same as `Display`, so that `?` in `main` and `unwrap` show the message.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0[0].source.as_deref()?)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // One of ours may have travelled through an `io::Write`.
        error.downcast().unwrap_or_else(|error| Self::new(error.to_string()).caused_by(error))
    }
}

/// Makes an [`Error`] from format arguments. A kind may come first, here and in `bail!` and `ensure!`:
/// `error!(Unsupported: "…")`.
macro_rules! error {
    ($kind:ident: $($cause:tt)*) => { error!($($cause)*).with_kind($crate::ErrorKind::$kind) };
    ($($cause:tt)*) => { $crate::Error::new(format!($($cause)*)) };
}

/// Returns an [`Error`] made from format arguments.
macro_rules! bail {
    ($($cause:tt)*) => { return Err(error!($($cause)*)) };
}

/// Returns an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($cause:tt)*) => {
        match $condition {
            true => {}
            false => bail!($($cause)*),
        }
    };
}
