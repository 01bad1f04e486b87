//! NumPy's `.npy` and `.npz` files.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::Arc;

use ndarray::{ArrayD, IxDyn, ShapeBuilder};
use npyz::{DType, Endianness, NpyFile, NpyHeader, Order, TypeChar, TypeStr, WriterBuilder};
use zip::write::SimpleFileOptions;

pub use super::mixups::NPY_MAGIC;
use super::{Data, Encoding, Kind, Output, Source, Stream, memory_size};
use crate::{Error, Result};

/// NumPy itself reads no longer one.
const MAX_HEADER: u64 = 10_240;
/// Caffe's largest blob, in doubles.
const MAX_ARRAY: u64 = 16 << 30;

/// An array of an archive: its key, its shape, and its values as float32.
pub type Entry = (String, Vec<i64>, Data);

/// Reads an array of any real number type as float32.
pub fn read_npy(path: &Path) -> Result<(Vec<i64>, Data)> {
    parse(Data::whole_file(&Source::open(path)?)).map_err(|error| error.in_file(path))
}

pub fn npy_from(source: &Arc<Source>) -> Result<ArrayD<f32>> {
    let (dims, data) = parse(Data::whole_file(source)).map_err(|error| error.in_file(source.path()))?;
    array_of(&dims, &data)
}

/// The arrays of an archive, each under its key.
pub fn npz_from(source: &Arc<Source>) -> Result<Vec<(String, ArrayD<f32>)>> {
    npz_entries(source)?.into_iter().map(|(key, dims, data)| Ok((key, array_of(&dims, &data)?))).collect()
}

/// Those that are stored as plain floats stay on disk.
pub fn npz_entries(source: &Arc<Source>) -> Result<Vec<Entry>> {
    unzip(source).map_err(|error| error.remedy("write it with numpy.savez").in_file(source.path()))
}

fn unzip(source: &Arc<Source>) -> Result<Vec<Entry>> {
    let unreadable = |error| error!("this is not a readable .npz file: {error}");
    let mut archive = zip::ZipArchive::new(BufReader::new(source.reader())).map_err(unreadable)?;
    let mut entries = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(unreadable)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        let key = name.strip_suffix(".npy").unwrap_or(&name);
        let stored_at = entry.data_start().filter(|_| entry.compression() == zip::CompressionMethod::Stored);
        let array = contents(source, entry, stored_at).map_err(damaged).and_then(parse);
        let (dims, data) = array.map_err(|error| error.context(format_args!("array \"{key}\"")))?;
        entries.push((key.to_owned(), dims, data));
    }
    Ok(entries)
}

/// Reads an entry to its end, which compares its checksum. One that is not compressed stays on disk.
fn contents(source: &Arc<Source>, entry: impl Read, stored_at: Option<u64>) -> io::Result<Data> {
    if let Some(start) = stored_at {
        let len = io::copy(&mut BufReader::with_capacity(256 << 10, entry), &mut io::sink())?;
        return Ok(Data::from_file(source, start..start + len));
    }
    let mut bytes = Vec::new();
    entry.take(MAX_ARRAY).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// The decoders report bad contents as I/O errors. A real one is ours, and has travelled through them.
fn damaged(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| error!("{error}"))
}

/// The shape and values of a `.npy` file.
fn parse(file: Data) -> Result<(Vec<i64>, Data)> {
    let (header, start) = read_header(&file)?;
    let DType::Plain(kind) = header.dtype() else { bail!("the array holds records, not numbers") };
    let dims = header.shape().iter().map(|&size| size as i64).collect();
    let size = byte_size(header.shape(), kind.size_field()).filter(|&size| size <= file.len() - start);
    let size = size.ok_or_else(|| error!("the array is truncated"))?;
    let numbers = file.part(start..start + size);

    let is_in_our_order = kind.endianness() == Endianness::Little && header.order() == Order::C;
    let encoding = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 2) if is_in_our_order => Encoding::Half,
        (TypeChar::Float, 4) if is_in_our_order => Encoding::Float,
        (TypeChar::Float, 8) if is_in_our_order => Encoding::Double,
        _ => return Ok((dims, data_of(&load(header, &kind, &numbers.to_bytes()?)?))),
    };
    Ok((dims, numbers.decoded(encoding, encoding.size())))
}

/// The header, and where the numbers start.
fn read_header(file: &Data) -> Result<(NpyHeader, u64)> {
    let mut head = file.part(0..file.len().min(MAX_HEADER)).to_bytes()?;
    blank_long_suffixes(&mut head);
    let mut rest = &head[..];
    let header = NpyHeader::from_reader(&mut rest)
        .map_err(|error| error!("this is not a .npy array: {error}").remedy("write it with numpy.save"))?;
    Ok((header, (head.len() - rest.len()) as u64))
}

/// Python 2 wrote a shape as `(3L, 256L, 256L)` on Windows, which is no literal of Python 3.
fn blank_long_suffixes(head: &mut [u8]) {
    // The magic, the version and the header's length come before the text.
    let text_start = if head.get(NPY_MAGIC.len()) == Some(&1) { 10 } else { 12 };
    for at in text_start + 1..head.len() {
        if head[at] == b'L' && head[at - 1].is_ascii_digit() {
            head[at] = b' ';
        }
    }
}

/// `None` for an absurd shape, which an empty array cannot hide either.
fn byte_size(shape: &[u64], width: u64) -> Option<u64> {
    let size = shape.iter().try_fold(width, |size, &axis| size.checked_mul(axis.max(1)))?;
    if shape.contains(&0) { (size <= MAX_ARRAY).then_some(0) } else { Some(size) }
}

/// Converts numbers of any type and order in memory.
fn load(header: NpyHeader, kind: &TypeStr, bytes: &[u8]) -> Result<ArrayD<f32>> {
    fn cast<T: npyz::Deserialize>(file: NpyFile<&[u8]>, to_float: fn(T) -> f32) -> io::Result<Vec<f32>> {
        file.data().map_err(io::Error::other)?.map(|value| value.map(to_float)).collect()
    }
    let shape: Vec<usize> = header.shape().iter().map(|&size| memory_size(size)).collect::<Result<_>>()?;
    let shape = IxDyn(&shape).set_f(header.order() == Order::Fortran);
    let file = NpyFile::with_header(header, bytes);
    let values = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 2) => cast(file, half::f16::to_f32),
        (TypeChar::Float, 4) => cast(file, |value: f32| value),
        (TypeChar::Float, 8) => cast(file, |value: f64| value as f32),
        (TypeChar::Int, 1) => cast(file, |value: i8| value.into()),
        (TypeChar::Int, 2) => cast(file, |value: i16| value.into()),
        (TypeChar::Int, 4) => cast(file, |value: i32| value as f32),
        (TypeChar::Int, 8) => cast(file, |value: i64| value as f32),
        (TypeChar::Uint, 1) => cast(file, |value: u8| value.into()),
        (TypeChar::Uint, 2) => cast(file, |value: u16| value.into()),
        (TypeChar::Uint, 4) => cast(file, |value: u32| value as f32),
        (TypeChar::Uint, 8) => cast(file, |value: u64| value as f32),
        (TypeChar::Bool, 1) => cast(file, |value: bool| value.into()),
        _ => return Err(error!(Unsupported: "the array's type is {kind}").remedy("save it as float32")),
    };
    ArrayD::from_shape_vec(shape, values.map_err(damaged)?).map_err(|error| error!("the array is damaged: {error}"))
}

/// The floats of an array, in row-major order.
pub fn data_of(array: &ArrayD<f32>) -> Data {
    array.as_slice().map_or_else(|| Data::from_floats(&array.iter().copied().collect::<Vec<_>>()), Data::from_floats)
}

pub fn dims_of(array: &ArrayD<f32>) -> Vec<i64> {
    array.shape().iter().map(|&size| size as i64).collect()
}

pub fn array_of(dims: &[i64], data: &Data) -> Result<ArrayD<f32>> {
    let dims: Vec<usize> = dims.iter().map(|&size| size as usize).collect();
    ArrayD::from_shape_vec(dims, data.to_floats()?).map_err(|_| error!("the values do not fill the shape"))
}

/// A `.npy` file of float32.
pub fn npy(dims: &[i64], data: Data) -> Result<Stream> {
    let mut stream = Stream::default();
    let shape: Vec<u64> = dims.iter().map(|&size| size as u64).collect();
    let dtype = DType::Plain("<f4".parse().map_err(|error| error!("{error}"))?);
    npyz::WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(stream.bytes()).write_header_only()?;
    stream.push(data);
    Ok(stream)
}

/// Writes float32 arrays, each a key with a shape and its values, as an uncompressed `.npz` file.
pub fn write_npz(path: &Path, arrays: impl IntoIterator<Item = Entry>) -> Result<()> {
    let output = Output::create(path, Kind::Other)?;
    let is_seekable = !output.is_direct();
    let write = |mut file: &File| {
        if is_seekable {
            return zip_into(file, arrays);
        }
        let mut spool = tempfile::tempfile()?;
        zip_into(&spool, arrays)?;
        spool.rewind()?;
        io::copy(&mut spool, &mut file)?;
        Ok(())
    };
    output.written(write)?.commit()
}

fn zip_into(file: &File, arrays: impl IntoIterator<Item = Entry>) -> Result<()> {
    // Dropped after a failure, it would try to finish and complain on stderr.
    let mut archive = ManuallyDrop::new(zip::ZipWriter::new(BufWriter::new(file)));
    for (key, dims, data) in arrays {
        let array = npy(&dims, data)?;
        let options = SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored);
        archive
            .start_file(format!("{key}.npy"), options.large_file(array.len() >= u32::MAX.into()))
            .map_err(io::Error::from)?;
        array.write_to(&mut *archive)?;
    }
    Ok(ManuallyDrop::into_inner(archive).finish().map_err(io::Error::from)?.flush()?)
}
