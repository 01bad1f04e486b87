//! Limits that keep a file's cost in proportion to its size. Published nets stay far below them.

use crate::Result;
use crate::words::file_size;

/// A name is copied wherever it is used, be that a node, a key or a message. The longest that we know has 61 bytes.
const MAX_NAME: usize = 1024;
/// Bytes of all `LAYER:INDEX` keys, each of which repeats its layer's name.
const MAX_KEYS: usize = 64_000_000;
/// A list repeats its field's name for each item.
const MAX_FIELD_NAME: usize = 100;
/// Of a prototxt, where two bytes can ask for hundreds of memory. Each block and each item of a list is one.
const MAX_FIELDS: usize = 3_000_000;
/// Of a caffemodel, where two bytes can ask for a hundred of memory: its layers, bottoms, tops, blobs and runs of values.
const MAX_RECORDS: usize = 2_000_000;

pub fn check_name(len: u64) -> Result<()> {
    if len > MAX_NAME as u64 {
        let cause = error!(Unsupported: "a name of {len} bytes is over the limit of {MAX_NAME}");
        return Err(cause.remedy("shorten it, in the prototxt and in the caffemodel"));
    }
    Ok(())
}

pub fn check_keys(len: usize) -> Result<()> {
    if len > MAX_KEYS {
        let cause =
            error!(Unsupported: "the names of its blobs are together over the limit of {}", file_size(MAX_KEYS as u64));
        return Err(cause.remedy("shorten the layers' names"));
    }
    Ok(())
}

/// For the prototxt's field `number`, counted from 1.
pub fn check_field(name: &str, number: usize) -> Result<()> {
    if number > MAX_FIELDS {
        let cause = error!(Unsupported: "the file is over the limit of {MAX_FIELDS} fields");
        return Err(cause.remedy("keep weights in a caffemodel, or split the net"));
    }
    if name.len() > MAX_FIELD_NAME {
        return Err(
            error!("a field's name is over the limit of {MAX_FIELD_NAME} bytes").remedy("correct or remove the field")
        );
    }
    Ok(())
}

/// Counts the parts of a weights file that are kept in memory.
#[derive(Default)]
pub struct Records(usize);

impl Records {
    pub fn count(&mut self) -> Result<()> {
        self.0 += 1;
        if self.0 > MAX_RECORDS {
            let cause =
                error!(Unsupported: "the file is over the limit of {MAX_RECORDS} layers, blobs and their parts");
            return Err(cause.remedy("check that it is a caffemodel, and download or copy it again"));
        }
        Ok(())
    }
}
