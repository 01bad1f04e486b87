//! A layer's parameter blocks, bound against the messages that one variant lists.

use crate::caffe::LayerDefinition;
use crate::caffe::text::{BadField, Complaint, Field, Parameter, Schema, Value, bind, check};

/// A block that a variant reads, and its message. A fork that adds fields to a message lists the block twice: with
/// the original message, and then with one of its own, whose fields come first.
#[derive(Clone, Copy)]
pub struct Block {
    pub name: &'static str,
    pub schema: &'static Schema,
    pub may_repeat: bool,
}

#[derive(Clone, Copy)]
pub struct Parameters<'a> {
    layer: &'a LayerDefinition,
    blocks: &'static [Option<Block>],
    /// Under `--alias MyConv=Convolution`, `my_conv_param` stands for the variant's first block.
    renamed: Option<&'a str>,
}

impl<'a> Parameters<'a> {
    pub(super) fn new(layer: &'a LayerDefinition, blocks: &'static [Option<Block>], is_aliased: bool) -> Self {
        let letters = |name: &str| name.replace('_', "").to_lowercase();
        let is_namesake = |name: &&str| letters(name) == letters(layer.proto.r#type()) + "param";
        let mut names = layer.own_fields.iter().map(|field| &*field.name);
        let renamed = if is_aliased { names.find(is_namesake) } else { None };
        Self { layer, blocks, renamed }
    }

    /// Those of a layer that has no variant.
    pub fn none(layer: &'a LayerDefinition) -> Self {
        Self::new(layer, &[], false)
    }

    fn blocks(self) -> impl DoubleEndedIterator<Item = &'static Block> {
        self.blocks.iter().flatten()
    }

    /// The name that the variant knows a field by.
    fn name_of<'f>(self, field: &'f Field) -> &'f str {
        match self.blocks().next() {
            Some(first) if self.renamed == Some(&field.name) => first.name,
            _ => &field.name,
        }
    }

    /// The fields of a written block that belong to the message of `block`. Those that no message has go to the
    /// first, which reports them.
    fn share(self, block: &'static Block, written: &'a Field<'static>) -> impl Iterator<Item = &'a Field<'a>> {
        let messages = move || self.blocks().filter(move |other| other.name == block.name);
        written.value.fields().iter().filter(move |field| {
            let owner = messages().rfind(|other| other.schema.has(&field.name)).or_else(|| messages().next());
            owner.is_some_and(|owner| std::ptr::eq(owner, block))
        })
    }

    /// The message `M` each time that the prototxt gives its block.
    pub fn all<M: Parameter>(self) -> impl Iterator<Item = M> {
        let block = self.blocks().find(|block| block.schema.name == M::SCHEMA.name);
        self.layer.own_fields.iter().filter_map(move |written| {
            let block = block.filter(|block| block.name == self.name_of(written))?;
            Some(bind(block.name, self.share(block, written), &mut Vec::new()))
        })
    }

    /// The layer's own fields that are none of the variant's blocks.
    pub(super) fn unread(self) -> impl Iterator<Item = &'a Field<'static>> {
        self.layer.own_fields.iter().filter(move |field| self.blocks().all(|block| block.name != self.name_of(field)))
    }

    /// What is wrong within the variant's blocks.
    pub(super) fn bad_fields(self) -> Vec<BadField> {
        let mut bad = Vec::new();
        for block in self.blocks() {
            let mut first: Option<&Field> = None;
            for written in self.layer.own_fields.iter().filter(|field| self.name_of(field) == block.name) {
                if !matches!(written.value, Value::Message(_)) {
                    let complaint = Complaint::Value { found: "a value".into(), wanted: "a block in braces".into() };
                    bad.push(BadField::new(written, "layer", complaint));
                } else if !block.may_repeat && first.is_some_and(|first| first.value != written.value) {
                    bad.push(BadField::new(written, "layer", Complaint::GivenTwice));
                } else {
                    check(block.schema, &written.name, self.share(block, written), &mut bad);
                }
                first.get_or_insert(written);
            }
        }
        bad
    }
}
