//! Compiles the schemas, and turns Caffe's into static tables for the prototxt reader.
//! Tables cost nothing at start-up, where decoding a descriptor pool would outlast a small conversion.

use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorProto};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=proto");
    let mut files = vec![PathBuf::from("proto/caffe.proto"), PathBuf::from("proto/onnx.proto")];
    for entry in fs::read_dir("proto/forks")? {
        files.push(entry?.path());
    }
    files.retain(|path| path.extension().is_some_and(|extension| extension == "proto"));
    files.sort();

    let schemas = protox::compile(files, ["proto"])?;
    let caffe: Vec<_> = schemas.file.iter().filter(|file| file.package() == "caffe").collect();
    fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("caffe_tables.rs"), tables(&caffe)?)?;

    let mut config = prost_build::Config::new();
    // Few layers have one of these messages; inline, they would take a kilobyte in every layer.
    let layer = messages(&caffe).find(|message| message.name() == "LayerParameter").ok_or("no LayerParameter")?;
    for field in layer.field.iter().filter(|field| field.name().ends_with("_param")) {
        config.boxed(format!(".caffe.LayerParameter.{}", field.name()));
    }
    Ok(config.compile_fds(schemas)?)
}

fn messages<'a>(files: &[&'a FileDescriptorProto]) -> impl Iterator<Item = &'a DescriptorProto> {
    files.iter().flat_map(|file| &file.message_type)
}

/// Every enum with its full name.
fn enums<'a>(files: &[&'a FileDescriptorProto]) -> Vec<(String, &'a EnumDescriptorProto)> {
    let outer = files.iter().flat_map(|file| &file.enum_type);
    let mut enums: Vec<_> = outer.map(|own| (format!(".caffe.{}", own.name()), own)).collect();
    for message in messages(files) {
        enums.extend(message.enum_type.iter().map(|own| (format!(".caffe.{}.{}", message.name(), own.name()), own)));
    }
    enums
}

/// A `Schema` for each message, and the `Parameter` that ties it to prost's type.
fn tables(files: &[&FileDescriptorProto]) -> Result<String> {
    let enums = enums(files);
    let mut out = String::new();
    for message in messages(files) {
        let name = message.name();
        write!(out, "static {name}: Schema = Schema {{ name: {name:?}, fields: &[")?;
        for field in &message.field {
            let kind = match field.r#type() {
                Type::Message => format!("Message(&{})", field.type_name().trim_start_matches(".caffe.")),
                Type::Enum => {
                    let (_, found) = enums.iter().find(|(name, _)| name == field.type_name()).ok_or("unknown enum")?;
                    let values: Vec<_> = found.value.iter().map(|value| (value.name(), value.number())).collect();
                    format!("Enum(&{values:?})")
                }
                scalar => format!("{scalar:?}"),
            };
            let repeated = field.label() == Label::Repeated;
            write!(out, "Slot {{ name: {:?}, number: {}, ", field.name(), field.number())?;
            write!(out, "repeated: {repeated}, kind: Kind::{kind} }},")?;
        }
        writeln!(out, "] }};")?;
        let rust_name = heck::ToUpperCamelCase::to_upper_camel_case(name);
        writeln!(out, "impl Parameter for proto::{rust_name} {{ const SCHEMA: &'static Schema = &{name}; }}")?;
    }
    Ok(out)
}
