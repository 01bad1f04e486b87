//! Runs graphs on the embedded engine, and deals with the arrays that go in and come out.

mod compare;
mod detections;
mod digest;
#[cfg_attr(not(feature = "engine"), path = "no_engine.rs")]
mod engine;
mod feed;
#[cfg(feature = "engine")]
mod images;
mod verification;

pub use self::compare::Difference;
pub use self::detections::Detections;
pub use self::digest::{digest, digest_as, read_labels};
pub use self::engine::{Cache, Engine};
#[cfg(not(feature = "engine"))]
pub use self::engine::{read_image, save_picture};
pub use self::feed::{Feed, ImageFormat, Slot, load_feeds, random_input};
#[cfg(feature = "engine")]
pub use self::images::{read_image, save_picture};
pub use self::verification::{Omission, Reference, Verification};

/// Arrays by name, in order.
pub type Blobs = Vec<(String, ndarray::ArrayD<f32>)>;
