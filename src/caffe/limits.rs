//! Limits that keep a file's cost in proportion to its size. Published nets stay far below them.

use crate::Result;
use crate::words::file_size;

/// A name is copied wherever it is used, be that a node, a key or a message. The longest that we know has 61 bytes.
const MAX_NAME: usize = 1024;
/// Bytes of all `LAYER:INDEX` keys, each of which repeats its layer's name.
const MAX_KEYS: usize = 64_000_000;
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
