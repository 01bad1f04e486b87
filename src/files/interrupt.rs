//! Makes Ctrl-C wait while a folder holds a hidden file, or half of a pair.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

// Not a lock, which a fork could leave held for ever.
static DELAYS: AtomicUsize = AtomicUsize::new(0);
static IS_ENDING: AtomicBool = AtomicBool::new(false);

const PAUSE: Duration = Duration::from_millis(1);

thread_local! {
    static OWN_DELAYS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// While one exists, the command does not end by a signal. It stays on its thread.
pub(super) struct Delay(std::marker::PhantomData<*const ()>);

impl Delay {
    pub fn new() -> Self {
        let is_nested = OWN_DELAYS.replace(OWN_DELAYS.get() + 1) > 0;
        DELAYS.fetch_add(1, SeqCst);
        // Once a signal has come, a thread may finish what it has begun, but begins nothing more.
        while !is_nested && IS_ENDING.load(SeqCst) {
            DELAYS.fetch_sub(1, SeqCst);
            std::thread::sleep(PAUSE);
            DELAYS.fetch_add(1, SeqCst);
        }
        Self(std::marker::PhantomData)
    }
}

impl Drop for Delay {
    fn drop(&mut self) {
        OWN_DELAYS.set(OWN_DELAYS.get() - 1);
        DELAYS.fetch_sub(1, SeqCst);
    }
}

/// Calls `end` once nothing is half done.
#[cfg(feature = "cli")]
fn end_when_tidy(end: impl FnOnce()) {
    IS_ENDING.store(true, SeqCst);
    while DELAYS.load(SeqCst) > 0 {
        std::thread::sleep(PAUSE);
    }
    end();
    // The signal was one that the process ignores or handles.
    IS_ENDING.store(false, SeqCst);
}

/// Runs the command's `job`. Its threads inherit the blocked signals, and one other thread takes them all.
/// That thread raises each again, so a signal that is ignored, as under `nohup`, still does nothing.
#[cfg(all(feature = "cli", unix))]
pub fn with_tidy_interrupts<T>(job: impl FnOnce() -> T) -> T {
    use nix::sys::signal::{SigSet, SigmaskHow, Signal, raise};
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    let watch = move || {
        while let Ok(signal) = signals.wait() {
            // From here a second Ctrl-C ends the process at once.
            _ = signals.thread_unblock();
            end_when_tidy(|| _ = raise(signal));
            _ = signals.thread_block();
        }
    };
    let Ok(usual) = signals.thread_swap_mask(SigmaskHow::SIG_BLOCK) else { return job() };
    if std::thread::Builder::new().spawn(watch).is_err() {
        _ = usual.thread_set_mask();
    }
    let result = job();
    // Or the job's success could overtake the signal, and a shell's loop would go on.
    while IS_ENDING.load(SeqCst) {
        std::thread::sleep(PAUSE);
    }
    _ = usual.thread_set_mask();
    result
}

/// Runs the command's `job`.
#[cfg(all(feature = "cli", windows))]
pub fn with_tidy_interrupts<T>(job: impl FnOnce() -> T) -> T {
    const STATUS_CONTROL_C_EXIT: u32 = 0xC000_013A;
    _ = ctrlc::set_handler(|| end_when_tidy(|| std::process::exit(STATUS_CONTROL_C_EXIT.cast_signed())));
    job()
}
