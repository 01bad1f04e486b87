//! NumPy's `.npy` and `.npz` files.

use std::fs::File;
use std::io::{self, BufWriter, Cursor, Read, Seek, Write};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::Arc;

use ndarray::{ArrayD, IxDyn, ShapeBuilder};
use npyz::{DType, Endianness, NpyFile, NpyHeader, Order, TypeChar, WriterBuilder};
use zip::write::SimpleFileOptions;

use super::{Data, Encoding, Output, Source, Stream};
use crate::Result;

pub const NPY_MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself reads no longer one.
const MAX_HEADER: u64 = 10_240;
/// Caffe's largest blob, in doubles.
const MAX_ARRAY: u64 = 16 << 30;

/// An array of an archive: its key, its shape, and its values as float32.
pub type Entry = (String, Vec<i64>, Data);

/// Reads an array of any real number type as float32.
pub fn read_npy(path: &Path) -> Result<(Vec<i64>, Data)> {
    parse(Source::open(path)?.all()).map_err(|error| error.in_file(path))
}

pub fn npy_from(source: &Arc<Source>) -> Result<ArrayD<f32>> {
    let (dims, data) = parse(source.all()).map_err(|error| error.in_file(source.path()))?;
    array_of(&dims, &data)
}

/// The arrays of an archive, each under its key.
pub fn npz_from(source: &Arc<Source>) -> Result<Vec<(String, ArrayD<f32>)>> {
    npz_entries(source)?.into_iter().map(|(key, dims, data)| Ok((key, array_of(&dims, &data)?))).collect()
}

/// Those that are stored as plain floats stay on disk.
pub fn npz_entries(source: &Arc<Source>) -> Result<Vec<Entry>> {
    let entries = match source.file() {
        Some(file) => unzip(source, io::BufReader::new(file)),
        None => unzip(source, Cursor::new(source.read(0..source.len())?)),
    };
    entries.map_err(|error| error.remedy("write it with numpy.savez").in_file(source.path()))
}

fn unzip(source: &Arc<Source>, file: impl Read + Seek) -> Result<Vec<Entry>> {
    let unreadable = |error| error!("this is not a readable .npz file: {error}");
    let (mut archive, mut entries) = (zip::ZipArchive::new(file).map_err(unreadable)?, Vec::new());
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(unreadable)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        let key = name.strip_suffix(".npy").unwrap_or(&name);
        // Reading an entry to its end compares its checksum.
        let mut read = || match entry.data_start().filter(|_| entry.compression() == zip::CompressionMethod::Stored) {
            Some(start) => {
                let len = io::copy(&mut io::BufReader::with_capacity(256 << 10, &mut entry), &mut io::sink())?;
                parse(Data::from_file(source, start..start + len))
            }
            None => {
                let mut bytes = Vec::new();
                (&mut entry).take(MAX_ARRAY).read_to_end(&mut bytes)?;
                parse(bytes.into())
            }
        };
        let (dims, data) = read().map_err(|error| error.context(format_args!("array \"{key}\"")))?;
        entries.push((key.to_owned(), dims, data));
    }
    Ok(entries)
}

fn parse(file: Data) -> Result<(Vec<i64>, Data)> {
    fn cast<T: npyz::Deserialize>(file: NpyFile<&[u8]>, to_float: fn(T) -> f32) -> io::Result<Vec<f32>> {
        file.data().map_err(io::Error::other)?.map(|value| value.map(to_float)).collect()
    }
    let head = file.part(0..file.len().min(MAX_HEADER)).to_bytes()?;
    let mut rest = &head[..];
    let header = NpyHeader::from_reader(&mut rest)
        .map_err(|error| error!("this is not a .npy array: {error}").remedy("write it with numpy.save"))?;
    let DType::Plain(kind) = header.dtype() else { bail!("the array holds records, not numbers") };
    let (start, width) = ((head.len() - rest.len()) as u64, kind.size_field());
    let size = header.shape().iter().try_fold(width, |size, &axis| size.checked_mul(axis.max(1)));
    let is_empty = header.shape().contains(&0);
    let size = size
        .filter(|&size| size <= if is_empty { MAX_ARRAY } else { file.len() - start })
        .ok_or_else(|| error!("the array is truncated"))?;
    let (dims, numbers) = (
        header.shape().iter().map(|&size| size as i64).collect(),
        file.part(start..start + if is_empty { 0 } else { size }),
    );
    let encoding = [Encoding::Half, Encoding::Float, Encoding::Double]
        .into_iter()
        .find(|encoding| encoding.size() as u64 == width);
    if let (Some(encoding), TypeChar::Float, Endianness::Little, Order::C) =
        (encoding, kind.type_char(), kind.endianness(), header.order())
    {
        return Ok((dims, numbers.decoded(encoding, encoding.size())));
    }

    let shape: Vec<usize> = header.shape().iter().map(|&size| size as usize).collect();
    let (shape, bytes) = (IxDyn(&shape).set_f(header.order() == Order::Fortran), numbers.to_bytes()?);
    let file = NpyFile::with_header(header, &bytes[..]);
    let values = match (kind.type_char(), width) {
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
        _ => return Err(error!("the array's type is {kind}").remedy("save it as float32")),
    };
    let array = ArrayD::from_shape_vec(shape, values?).map_err(|error| error!("the array is damaged: {error}"))?;
    Ok((dims, data_of(&array)))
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
    let output = Output::create(path)?;
    let is_seekable = !output.is_direct();
    let write = |mut file: &File| {
        if is_seekable {
            return zip_into(file, arrays);
        }
        let mut spool = tempfile::tempfile()?;
        zip_into(&spool, arrays)?;
        Ok(spool.rewind().and_then(|()| io::copy(&mut spool, &mut file)).map(drop)?)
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
