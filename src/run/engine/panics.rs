//! Tract reports some graphs that it cannot handle by panicking. Such a panic becomes an error, and its text goes to
//! the debug log instead of standard error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};

thread_local! {
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// The calls of [`contained`] that are under way, on any thread.
static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

/// `None` if `work` panics.
pub fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);

    UNDER_WAY.fetch_add(1, Ordering::Relaxed);
    let was_contained = IS_CONTAINED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CONTAINED.set(was_contained);
    UNDER_WAY.fetch_sub(1, Ordering::Relaxed);
    outcome.ok()
}

/// The program's own panics go on to the hook that it had.
fn install_hook() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let is_helping = crate::threads::is_pool_thread() && UNDER_WAY.load(Ordering::Relaxed) > 0;
        if IS_CONTAINED.get() || is_helping {
            log::debug!("{}", crate::words::printable(&panic.to_string()));
        } else {
            usual(panic);
        }
    }));
}
