//! Turns a panic into its message.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static IS_CAUGHT: Cell<bool> = const { Cell::new(false) };
}

/// Does some work, and gives what it panicked with in place of printing that.
pub fn without_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_CAUGHT.get() {
                usual(info)
            }
        }));
    });
    let (outer, result) = (IS_CAUGHT.replace(true), panic::catch_unwind(AssertUnwindSafe(work)));
    IS_CAUGHT.set(outer);
    result.map_err(|payload| {
        let fixed = payload.downcast_ref::<&str>().map(|text| (*text).to_owned());
        fixed.or_else(|| payload.downcast_ref::<String>().cloned()).unwrap_or_default()
    })
}
