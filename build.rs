//! Compiles the two schemas, and turns Caffe's into static tables for the prototxt reader.
//! Tables cost nothing at start-up, where decoding a descriptor pool would outlast a small conversion.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;

use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{EnumDescriptorProto, FileDescriptorProto};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let schemas = protox::compile(["caffe.proto", "onnx.proto"], ["proto"])?;
    let caffe = schemas.file.iter().find(|file| file.package() == "caffe").ok_or("caffe.proto has no package")?;
    std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("caffe_tables.rs"), tables(caffe)?)?;

    let mut config = prost_build::Config::new();
    // A layer uses one of its seventy parameter messages; inline, they would take kilobytes per layer.
    let layer = caffe.message_type.iter().find(|message| message.name() == "LayerParameter").ok_or("no layers")?;
    for field in layer.field.iter().filter(|field| field.name().ends_with("_param")) {
        config.boxed(format!(".caffe.LayerParameter.{}", field.name()));
    }
    Ok(config.compile_fds(schemas)?)
}

fn tables(file: &FileDescriptorProto) -> Result<String, Box<dyn Error>> {
    let mut enums: Vec<(String, &EnumDescriptorProto)> =
        file.enum_type.iter().map(|e| (format!(".caffe.{}", e.name()), e)).collect();
    for message in &file.message_type {
        enums.extend(message.enum_type.iter().map(|e| (format!(".caffe.{}.{}", message.name(), e.name()), e)));
    }

    let mut out = String::new();
    for message in &file.message_type {
        write!(out, "pub static {}: Schema = Schema {{ name: {:?}, fields: &[", message.name(), message.name())?;
        for field in &message.field {
            let kind = match field.r#type() {
                Type::Message => format!("Message(&{})", field.type_name().trim_start_matches(".caffe.")),
                Type::Enum => {
                    let (_, found) = enums.iter().find(|(name, _)| name == field.type_name()).ok_or("unknown enum")?;
                    format!("Enum(&{:?})", found.value.iter().map(|v| (v.name(), v.number())).collect::<Vec<_>>())
                }
                scalar => format!("{scalar:?}"),
            };
            let (name, number, repeated) = (field.name(), field.number(), field.label() == Label::Repeated);
            write!(out, "Slot {{ name: {name:?}, number: {number}, repeated: {repeated}, kind: Kind::{kind} }},")?;
        }
        writeln!(out, "] }};")?;
    }
    Ok(out)
}
