//! Lets writers take turns in a folder. The system frees the lock however its holder ends, and no file stays behind.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

/// We hold a lock for four system calls, so whoever holds one this long is another program.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct FolderLock(Option<File>);

impl FolderLock {
    pub fn take(folder: &Path) -> io::Result<Self> {
        let start = Instant::now();
        loop {
            match try_lock(folder) {
                Ok(file) => return Ok(Self(Some(file))),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // The file system has no locks, which must not keep a lone writer from working.
                Err(_) => return Ok(Self(None)),
            }
            if start.elapsed() > PATIENCE {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "another program keeps its folder locked"));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for FolderLock {
    /// Closing is not enough if a child that was forked meanwhile has the file open too.
    fn drop(&mut self) {
        if let Some(file) = &self.0 {
            _ = file.unlock();
        }
    }
}

#[cfg(unix)]
fn try_lock(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    file.try_lock()?;
    Ok(file)
}

/// Windows cannot lock a folder, but has files that one process alone can open, and that go when they are closed.
#[cfg(windows)]
fn try_lock(folder: &Path) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;
    const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
    const ERROR_ACCESS_DENIED: i32 = 5;
    const ERROR_SHARING_VIOLATION: i32 = 32;
    let mut options = File::options();
    options.write(true).create(true).truncate(true).share_mode(0).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    options.open(folder.join(".caffe2onnx-lock")).map_err(|error| match error.raw_os_error() {
        // Access is denied while the file is being deleted.
        Some(ERROR_SHARING_VIOLATION | ERROR_ACCESS_DENIED) => io::ErrorKind::WouldBlock.into(),
        _ => error,
    })
}
