//! A prototxt as a list of layers in current syntax, each of which can point back into the text.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::proto::{BlobShape, InputParameter, LayerParameter, NetParameter};
use super::text::{Fault, Field, Misfit, Parser, Value, bind, tables};
use super::upgrade::Upgrader;
use crate::error::Excerpt;
use crate::files::{Source, mixups, read_text};
use crate::{Error, Result};

/// The largest published prototxts have about a megabyte.
const MAX_TEXT: u64 = 64_000_000;
const MAX_LAYERS: usize = 250_000;
/// Bytes of a line that an excerpt shows on each side of the place.
const EXCERPT_REACH: usize = 60;
const SOLVER_FIELDS: &[&str] = &["net", "train_net", "test_net", "base_lr", "lr_policy", "max_iter", "solver_mode"];

/// A parsed prototxt.
pub struct Definition {
    pub path: PathBuf,
    pub name: String,
    /// The stages that the file itself switches on.
    pub stages: Vec<String>,
    /// Inputs declared outside any layer come first, as an Input layer.
    pub layers: Vec<LayerDefinition>,
    /// Those outside any layer.
    pub misfits: Vec<Misfit>,
    text: Vec<u8>,
    line_starts: OnceLock<Vec<usize>>,
}

pub struct LayerDefinition {
    pub proto: LayerParameter,
    pub misfits: Vec<Misfit>,
    offset: usize,
}

impl Definition {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, read_text(path, MAX_TEXT)?)
    }

    pub fn from_source(source: &Source) -> Result<Self> {
        Self::parse(source.path(), source.text(MAX_TEXT)?)
    }

    /// False for a file that starts as a solver or a label map does. A damaged net is still a net.
    pub fn is_net(path: &Path) -> bool {
        let text = read_text(path, MAX_TEXT).unwrap_or_default();
        let mut parser = Parser::new(&text, 0).ok();
        let mut names = std::iter::from_fn(|| Some(parser.as_mut()?.next_entry().ok()??.first()?.name));
        let is_other = |name: &str| SOLVER_FIELDS.contains(&name) || name == "item";
        !names.find(|name| is_other(name) || name.starts_with("layer")).is_some_and(is_other)
    }

    fn parse(path: &Path, text: Vec<u8>) -> Result<Self> {
        let head = &text[..text.len().min(1024)];
        mixups::refuse(path, head)?;
        let mut net = Self {
            path: path.to_owned(),
            name: String::new(),
            stages: Vec::new(),
            layers: Vec::new(),
            misfits: Vec::new(),
            text: Vec::new(),
            line_starts: OnceLock::new(),
        };
        let (parsed, is_text) = (net.fill(&text), mixups::is_text(head));
        net.text = text;
        match parsed {
            Ok(()) if !net.layers.is_empty() => Ok(net),
            _ if !is_text => Err(error!("this is a binary file, not a prototxt")
                .remedy("check the order of the arguments: the prototxt comes first, then the caffemodel")
                .in_file(path)),
            Ok(()) => Err(error!("the file defines no layers").remedy("pass the net's deploy.prototxt").in_file(path)),
            Err(fault) => Err(net.locate(fault)),
        }
    }

    fn fill(&mut self, text: &[u8]) -> Result<(), Fault> {
        let (mut parser, mut upgrader, mut header) = (Parser::new(text, 0)?, Upgrader::default(), Vec::new());
        while let Some(entry) = parser.next_entry()? {
            for field in entry {
                let fields = match (field.name, field.value) {
                    ("layer", Value::Message(fields)) => fields,
                    ("layers", Value::Message(old)) => match upgrader.upgrade(old)? {
                        Some(fields) => fields,
                        None => continue,
                    },
                    (_, value) => {
                        header.push(Field { value, ..field });
                        continue;
                    }
                };
                if self.layers.len() == MAX_LAYERS {
                    return Err(Fault::new(
                        field.offset,
                        format!("the net has more than {MAX_LAYERS} layers"),
                        "split it",
                    ));
                }
                let mut misfits = Vec::new();
                let proto = bind(&tables::LayerParameter, field.name, &fields, &mut misfits)?;
                self.layers.push(LayerDefinition { proto, misfits, offset: field.offset });
            }
        }
        if self.layers.is_empty() {
            refuse_solver(&header)?;
        }
        let mut net: NetParameter = bind(&tables::NetParameter, "the net", &header, &mut self.misfits)?;
        self.name = net.name.take().unwrap_or_default();
        self.stages = net.state.take().unwrap_or_default().stage;
        if let Some(input) = header.iter().find(|field| field.name == "input") {
            self.layers.insert(0, input_layer(net, input.offset)?);
        }
        Ok(())
    }

    /// The fault as an error with file, line and excerpt.
    pub fn locate(&self, Fault { offset, error }: Fault) -> Error {
        let text = &self.text;
        let ends_line = |at: &usize| text[*at] == b'\n' || (text[*at] == b'\r' && text.get(at + 1) != Some(&b'\n'));
        let starts = self.line_starts.get_or_init(|| (0..text.len()).filter(ends_line).map(|at| at + 1).collect());
        let index = starts.partition_point(|&start| start <= offset);
        let start = index.checked_sub(1).map_or(0, |previous| starts[previous]);
        let end = starts.get(index).copied().unwrap_or(text.len());
        let show = |bytes| String::from_utf8_lossy(bytes).replace('\t', " ");
        let excerpt = Excerpt {
            line: index + 1,
            before: show(&text[start.max(offset.saturating_sub(EXCERPT_REACH))..offset]),
            after: show(text[offset..end.min(offset + EXCERPT_REACH)].trim_ascii_end()),
        };
        error.at(&self.path, &excerpt)
    }

    /// Ties `error` to a layer: to the first field that its cause names in backticks, else to the layer's name.
    pub fn blame(&self, layer: &LayerDefinition, error: Error) -> Error {
        let entry = Parser::new(&self.text, layer.offset).and_then(|mut parser| parser.next_entry());
        let offset = match entry.ok().flatten().as_deref() {
            Some([tree]) => {
                let mut named = error.cause().split('`').skip(1).step_by(2).chain(["name"]);
                named.find_map(|name| tree.find(name)).map_or(layer.offset, |field| field.offset)
            }
            _ => layer.offset,
        };
        self.locate(Fault { offset, error }).in_layer(layer.proto.name())
    }
}

fn refuse_solver(header: &[Field]) -> Result<(), Fault> {
    let Some(field) = header.iter().find(|field| SOLVER_FIELDS.contains(&field.name)) else { return Ok(()) };
    let net = header.iter().find(|field| field.name.ends_with("net")).and_then(|field| field.value.scalar());
    let named = net.map(|net| format!(", or the file that the solver names: {net}")).unwrap_or_default();
    Err(Fault::new(field.offset, "this is a solver file, not a net", format!("pass the net's deploy file{named}")))
}

fn input_layer(net: NetParameter, offset: usize) -> Result<LayerDefinition, Fault> {
    let mut shape = net.input_shape;
    if !net.input_dim.is_empty() {
        if !shape.is_empty() || net.input_dim.len() != 4 * net.input.len() {
            let remedy = "give four `input_dim` for each `input`, or one `input_shape` for each";
            return Err(Fault::new(offset, "the `input_dim` lines do not match the inputs", remedy));
        }
        let shape_of = |dims: &[i32]| BlobShape { dim: dims.iter().map(|&size| size.into()).collect() };
        shape = net.input_dim.chunks(4).map(shape_of).collect();
    }
    let proto = LayerParameter {
        name: Some("input".into()),
        r#type: Some("Input".into()),
        top: net.input,
        input_param: Some(Box::new(InputParameter { shape })),
        ..LayerParameter::default()
    };
    Ok(LayerDefinition { proto, misfits: Vec::new(), offset })
}
