//! QR and least squares for sparse matrices, with the rank.
//!
//! A [`Pattern`] says where the entries are. Its [`Analysis`] is done once, on the CPU, and then factors any number
//! of sets of values on the device, in `f32`, `f64`, `Complex32` or `Complex64`.
//!
//! ```
//! use kernsmith::Device;
//! use kernsmith::sparse::{Analysis, Options, Pattern};
//!
//! let device = Device::best()?;
//! let pattern = Pattern::triplets([3, 2], &[0, 1, 2, 2], &[0, 1, 0, 1])?;
//! let analysis = Analysis::new(&device, &pattern, &Options::new())?;
//!
//! let qr = analysis.factor(&device.upload(&[1.0f64, 2.0, 1.0, 1.0], [4])?).run()?;
//! let solution = qr.solve(&device.upload(&[3.0f64, 8.0, 7.0], [3])?)?;
//! assert_eq!(solution.rank.to_vec()?, [2]);
//! let x = solution.x.typed::<f64>()?.to_vec()?;
//! assert!((x[0] - 3.0).abs() < 1e-14 && (x[1] - 4.0).abs() < 1e-14);
//! # Ok::<(), kernsmith::Error>(())
//! ```

mod analysis;
mod arena;
mod background;
mod check;
mod compressed;
mod elimination;
mod factor;
mod factors;
mod family;
mod fronts;
mod given;
mod item;
mod kernels;
mod lstsq;
mod operands;
mod ordering;
mod pass;
mod pattern;
mod qr;
mod rule;
mod schedule;
mod solve;
mod solving;
mod storage;
mod symbolic;
mod tables;
mod upper;

pub use crate::family::reachable;
pub use analysis::Analysis;
pub use factor::Factor;
pub use family::Call;
pub use lstsq::{Job, LeastSquares, Plan};
pub use ordering::{Options, Ordering};
pub use pattern::Pattern;
pub use qr::Qr;
pub use upper::Upper;
