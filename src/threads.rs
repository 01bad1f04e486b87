//! The threads that jobs share.
//!
//! A forked child inherits a pool but none of its threads, so work that is handed to it waits for ever. Python's
//! `multiprocessing` forks. All parallel work therefore runs inside [`in_pool`], and never on rayon's global pool,
//! which cannot be replaced.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Result;

/// What a main thread usually has.
const STACK_BYTES: usize = 8 << 20;
const NAME_PREFIX: &str = "caffe2onnx-";

struct SharedPool {
    pool: Arc<ThreadPool>,
    /// The process that has its threads.
    owner: u32,
}

static SHARED: Mutex<Option<SharedPool>> = Mutex::new(None);

/// Runs `work` where its parallel iterators have live threads: on the pool that the caller is part of, else on ours.
pub fn in_pool<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if rayon::current_thread_index().is_some() {
        return work();
    }
    pool_of_this_process()?.install(work)
}

fn pool_of_this_process() -> Result<Arc<ThreadPool>> {
    // The lock is never waited for, since a thread that the fork left behind may hold it.
    let Ok(mut shared) = SHARED.try_lock() else { return new_pool() };
    let owner = std::process::id();
    if let Some(shared) = shared.as_ref().filter(|shared| shared.owner == owner) {
        return Ok(shared.pool.clone());
    }
    let pool = new_pool()?;
    let inherited = shared.replace(SharedPool { pool: pool.clone(), owner });
    // Dropping it would signal threads that are gone, through locks that they may hold.
    std::mem::forget(inherited);
    Ok(pool)
}

fn new_pool() -> Result<Arc<ThreadPool>> {
    let builder = ThreadPoolBuilder::new().stack_size(STACK_BYTES).thread_name(|index| format!("{NAME_PREFIX}{index}"));
    builder.build().map(Arc::new).map_err(|error| error!("cannot start threads: {error}"))
}

#[cfg(feature = "engine")]
pub fn is_pool_thread() -> bool {
    std::thread::current().name().is_some_and(|name| name.starts_with(NAME_PREFIX))
}

/// Locks state that is whole at all times, so that a panic on another thread does not matter.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
