//! Which fork's variant each layer is read as.
//!
//! [`choose`] decides for one layer. Where that leaves a doubt, [`settle`] tries the readings on the whole net, and
//! its picks go into the next walk.

mod choose;
mod report;
mod settle;

pub use self::choose::{Choice, Picks, Requests, choose};
pub use self::report::report;
pub use self::settle::{Attempt, needs_settling, settle};
