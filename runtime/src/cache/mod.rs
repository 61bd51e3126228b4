//! Compiled kernels at rest: the disk cache, bundles and records.

mod bundle;
mod container;
mod counters;
mod disk;
mod folder;
mod record;

pub use bundle::Bundle;
pub use counters::Counters;
pub(crate) use counters::HitCounter;
pub use disk::{Cache, CacheStats};
pub use record::Record;
