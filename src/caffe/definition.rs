//! A prototxt as a list of layers in current syntax, each of which can point back into the text.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::limits::check_name;
use super::proto::{BlobShape, InputParameter, LayerParameter, NetParameter};
use super::text::{BadField, Field, Parameter, Parser, TextError, Value, bind, template};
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
    pub bad_fields: Vec<BadField>,
    /// The net's own `engine`, which Intel Caffe passes on to its layers.
    pub engine: Option<String>,
    text: Vec<u8>,
    line_starts: OnceLock<Vec<usize>>,
    implied_inputs: OnceLock<FxHashMap<String, LayerDefinition>>,
}

#[derive(Default)]
pub struct LayerDefinition {
    /// The fields that every layer may have.
    pub proto: LayerParameter,
    /// Those of them that do not fit.
    pub bad_fields: Vec<BadField>,
    /// The other fields, chiefly parameter blocks. What they mean depends on the layer's variant.
    pub own_fields: Vec<Field<'static>>,
    /// Whether it was written in V1 or V0 syntax.
    pub is_legacy: bool,
    /// Whether it stands for inputs that have five `input_dim` each.
    pub has_five_input_dims: bool,
    /// Where it starts in the text.
    pub offset: usize,
}

impl LayerDefinition {
    fn new(mut fields: Vec<Field>, offset: usize, is_legacy: bool) -> Self {
        let is_own = |field: &mut Field| !LayerParameter::SCHEMA.has(&field.name);
        let own_fields = fields.extract_if(.., is_own).map(Field::into_owned).collect();
        let mut bad_fields = Vec::new();
        let proto = bind(if is_legacy { "layers" } else { "layer" }, &fields, &mut bad_fields);
        Self { proto, bad_fields, own_fields, is_legacy, has_five_input_dims: false, offset }
    }

    fn input(names: Vec<String>, shape: Vec<BlobShape>, offset: usize) -> Self {
        let proto = LayerParameter {
            name: Some("input".into()),
            r#type: Some("Input".into()),
            top: names,
            input_param: Some(Box::new(InputParameter { shape })),
            ..LayerParameter::default()
        };
        Self { proto, offset, ..Self::default() }
    }

    /// The first of its own fields that is called `name`.
    pub fn own_field(&self, name: &str) -> Option<&Field<'static>> {
        self.own_fields.iter().find(|field| field.name == name)
    }

    /// The text of `field` in `block`, whatever any schema says of it.
    pub fn written(&self, block: &str, field: &str) -> Option<String> {
        self.own_field(block)?.value.fields().iter().find(|own| own.name == field)?.value.scalar()
    }

    /// A block as the message `M`, without the fields that do not fit.
    pub fn block_as<M: Parameter>(&self, block: &str) -> Option<M> {
        Some(bind(block, self.own_field(block)?.value.fields(), &mut Vec::new()))
    }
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
        let mut names = std::iter::from_fn(|| Some(parser.as_mut()?.next_entry().ok()??.pop()?.name));
        let is_other = |name: &str| SOLVER_FIELDS.contains(&name) || name == "item";
        !names.find(|name| is_other(name) || name.starts_with("layer")).is_some_and(|name| is_other(&name))
    }

    fn parse(path: &Path, text: Vec<u8>) -> Result<Self> {
        let head = &text[..text.len().min(1024)];
        mixups::refuse(path, head)?;
        let mut net = Self {
            path: path.to_owned(),
            name: String::new(),
            stages: Vec::new(),
            layers: Vec::new(),
            bad_fields: Vec::new(),
            engine: None,
            text: Vec::new(),
            line_starts: OnceLock::new(),
            implied_inputs: OnceLock::new(),
        };
        let is_text = mixups::is_text(head);
        let parsed = net.fill(&text);
        net.text = text;
        match parsed {
            Ok(()) if !net.layers.is_empty() => Ok(net),
            _ if !is_text => Err(error!("this is a binary file, not a prototxt")
                .remedy("check the order of the arguments: the prototxt comes first, then the caffemodel")
                .in_file(path)),
            Ok(()) => Err(error!("the file defines no layers").remedy("pass the net's deploy.prototxt").in_file(path)),
            Err(error) => Err(net.locate_unless_template(error)),
        }
    }

    fn fill(&mut self, text: &[u8]) -> Result<(), TextError> {
        let mut parser = Parser::new(text, 0)?;
        let mut upgrader = Upgrader::default();
        let mut header = Vec::new();
        while let Some(entry) = parser.next_entry()? {
            for field in entry {
                let is_legacy = field.name == "layers";
                let fields = match (&*field.name, field.value) {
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
                    let cause = format!("the net has more than {MAX_LAYERS} layers");
                    return Err(TextError::new(field.offset, cause, "split it"));
                }
                let layer = LayerDefinition::new(fields, field.offset, is_legacy);
                check_names(&layer.proto).map_err(|error| TextError { offset: field.offset, error })?;
                self.layers.push(layer);
            }
        }
        if self.layers.is_empty() {
            refuse_solver(&header)?;
        }
        let mut net: NetParameter = bind("the net", &header, &mut self.bad_fields);
        self.name = net.name.take().unwrap_or_default();
        self.stages = net.state.take().unwrap_or_default().stage;
        self.engine = header.iter().find(|field| field.name == "engine").and_then(|field| field.value.scalar());
        if let Some(input) = header.iter().find(|field| field.name == "input") {
            // A size that was left out as a bad field would make the count of the others look wrong.
            if let Some(size) = self.bad_fields.iter().find(|field| field.name == "input_dim") {
                return Err(size.error());
            }
            let layer = input_layer(net, input.offset)?;
            check_names(&layer.proto).map_err(|error| TextError { offset: input.offset, error })?;
            self.layers.insert(0, layer);
        }
        Ok(())
    }

    /// An Input layer without a shape for `blob`, if some layer reads it before any has written it.
    pub fn implied_input(&self, blob: &str) -> Option<&LayerDefinition> {
        let find_all = || {
            let mut written = FxHashSet::default();
            let mut inputs = FxHashMap::default();
            for layer in &self.layers {
                for name in layer.proto.bottom.iter().filter(|name| !written.contains(name)) {
                    let input = || LayerDefinition::input(vec![name.clone()], Vec::new(), layer.offset);
                    inputs.entry(name.clone()).or_insert_with(input);
                }
                written.extend(&layer.proto.top);
            }
            inputs
        };
        self.implied_inputs.get_or_init(find_all).get(blob)
    }

    /// [`Self::locate`] for an error in the syntax or in a value, of which a placeholder may be the real cause.
    pub fn locate_unless_template(&self, error: TextError) -> Error {
        self.locate(template::explain(&self.text, error.offset).unwrap_or(error))
    }

    /// The error with its file, line and excerpt.
    pub fn locate(&self, TextError { offset, error }: TextError) -> Error {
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

    /// All of a layer's fields as they are written. For one in old syntax, its own fields as they are upgraded.
    pub fn fields<'a>(&'a self, layer: &LayerDefinition) -> Vec<Field<'a>> {
        match self.entry(layer) {
            Some(Field { value: Value::Message(fields), .. }) if !layer.is_legacy => fields,
            _ => layer.own_fields.clone(),
        }
    }

    /// Parses a layer again, since no tree is kept.
    fn entry(&self, layer: &LayerDefinition) -> Option<Field<'_>> {
        let mut entry = Parser::new(&self.text, layer.offset).ok()?.next_entry().ok()??;
        entry.pop().filter(|_| entry.is_empty())
    }

    /// Ties `error` to a layer: to the first field that its cause names in backticks, else to the layer's name.
    pub fn blame(&self, layer: &LayerDefinition, error: Error) -> Error {
        let offset = match self.entry(layer) {
            Some(tree) => {
                let mut named = error.cause().split('`').skip(1).step_by(2).chain(["name"]);
                named.find_map(|name| tree.find(name)).map_or(layer.offset, |field| field.offset)
            }
            _ => layer.offset,
        };
        self.locate(TextError { offset, error }).in_layer(layer.proto.name())
    }
}

fn check_names(layer: &LayerParameter) -> Result<()> {
    let mut names = layer.name.iter().chain(&layer.r#type).chain(&layer.bottom).chain(&layer.top);
    names.try_for_each(|name| check_name(name.len() as u64))
}

fn refuse_solver(header: &[Field]) -> Result<(), TextError> {
    let Some(field) = header.iter().find(|field| SOLVER_FIELDS.contains(&&*field.name)) else { return Ok(()) };
    let net = header.iter().find(|field| field.name.ends_with("net")).and_then(|field| field.value.scalar());
    let named = net.map(|net| format!(", or the file that the solver names: {net}")).unwrap_or_default();
    Err(TextError::new(field.offset, "this is a solver file, not a net", format!("pass the net's deploy file{named}")))
}

fn input_layer(net: NetParameter, offset: usize) -> Result<LayerDefinition, TextError> {
    let mut shape = net.input_shape;
    // C3D-v1.0 and other forks for volumes give five.
    let axes = if net.input_dim.len() == 5 * net.input.len() { 5 } else { 4 };
    if !net.input_dim.is_empty() {
        if !shape.is_empty() || net.input_dim.len() != axes * net.input.len() {
            let remedy = "give four `input_dim` for each `input`, or one `input_shape` for each";
            return Err(TextError::new(offset, "the `input_dim` lines do not match the inputs", remedy));
        }
        let shape_of = |dims: &[i32]| BlobShape { dim: dims.iter().map(|&size| size.into()).collect() };
        shape = net.input_dim.chunks(axes).map(shape_of).collect();
    }
    Ok(LayerDefinition { has_five_input_dims: axes == 5, ..LayerDefinition::input(net.input, shape, offset) })
}
