//! The solver: its answers by each route, and its conduct as a service.

mod arrays;
pub mod fitting;
pub mod rank;
mod ratios;
mod service;
mod statuses;
mod weights;

use kernsmith::solver::{Array, Field, Route, Solver};
use kernsmith::{Complex32, Complex64, Element};

use crate::linalg::oracle::Dense;
use crate::support::cpp_device;

/// The routes that the device under test has. On a GPU the second needs cuSOLVER.
const ROUTES: [Route; 2] = [Route::Generated, Route::Library];

fn solver() -> Solver {
    Solver::new(cpp_device()).unwrap()
}

trait Wide: Element {
    fn wide(self) -> Complex64;
    fn from_wide(wide: Complex64) -> Self;
}

macro_rules! wide {
    ($($type:ty: $widen:expr, $narrow:expr;)*) => {$(
        impl Wide for $type {
            fn wide(self) -> Complex64 {
                $widen(self)
            }

            fn from_wide(wide: Complex64) -> $type {
                $narrow(wide)
            }
        }
    )*};
}

wide! {
    f32: |x| f64::from(x).into(), |z: Complex64| z.re as f32;
    f64: Complex64::from, |z: Complex64| z.re;
    Complex32: |z: Complex32| Complex64::new(z.re.into(), z.im.into()), |z: Complex64| Complex32::new(z.re as f32, z.im as f32);
    Complex64: |z| z, |z| z;
}

trait Tested: Field<Real: Wide> + Wide {}
impl<T: Field<Real: Wide> + Wide> Tested for T {}

/// Calls a generic function with each of the four types, side by side. That blocks rayon's threads, as users may.
macro_rules! for_each_type {
    ($function:ident $arguments:tt) => {
        rayon::scope(|scope| {
            scope.spawn(|_| $function::<f32> $arguments);
            scope.spawn(|_| $function::<f64> $arguments);
            scope.spawn(|_| $function::<kernsmith::Complex32> $arguments);
            scope.spawn(|_| $function::<kernsmith::Complex64> $arguments);
        })
    };
}
use for_each_type;

fn batch<T: Wide>(items: &[Dense]) -> Array<T> {
    let columns = items.iter().flat_map(|item| (0..item.ncols()).flat_map(|j| item.col_as_slice(j)));
    let shape = [items.len(), items[0].ncols(), items[0].nrows()];
    Array::new(columns.map(|&x| T::from_wide(x)).collect(), shape).unwrap().transposed()
}

/// The matrices of a batch, or its vectors as columns.
fn items<T: Wide>(array: &Array<T>) -> Vec<Dense> {
    let shape = array.shape();
    let elements = array.to_vec().unwrap();
    let rows = shape[1];
    let columns = shape.get(2).copied().unwrap_or(1);
    let item =
        |item| Dense::from_fn(rows, columns, |i, j| T::wide(elements[(item * rows + i) * columns + j]));
    (0..shape[0]).map(item).collect()
}
