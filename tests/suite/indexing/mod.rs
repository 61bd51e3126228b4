//! Tables, takes, scatters and sorts, held to plain loops.

mod scatters;
mod sorts;
pub mod tables;
mod takes;
mod text;

use fastrand::Rng;
use kernsmith::catalog::cast;
use kernsmith::{DType, Device, Layout, Tensor};

use crate::strided::writable;

const INDEX_DTYPES: [DType; 3] = [DType::I64, DType::I32, DType::U16];

/// Good indices into an axis of `size`, in a random layout and dtype.
struct Picks {
    tensor: Tensor,
    layout: Layout,
    /// For each element of the tensor, the position that it picks.
    positions: Vec<usize>,
}

impl Picks {
    fn new(device: &Device, rng: &mut Rng, shape: &[usize], size: usize) -> Picks {
        let dtype = *rng.choice(&INDEX_DTYPES).unwrap();
        let layout = writable(rng, shape);
        let positions: Vec<usize> = (0..layout.span().end).map(|_| rng.usize(..size)).collect();
        let mut spell = |position: usize| {
            position as i64 - if dtype != DType::U16 && rng.bool() { size as i64 } else { 0 }
        };
        let spelt: Vec<i64> = positions.iter().map(|&position| spell(position)).collect();
        Picks { tensor: as_dtype(&device.upload(&spelt, [spelt.len()]).unwrap(), dtype), layout, positions }
    }

    fn view(&self) -> kernsmith::View<'_> {
        self.tensor.view().with_layout(self.layout).unwrap()
    }

    fn at(&self, index: &[usize]) -> usize {
        self.positions[crate::strided::position(&self.layout, index)]
    }
}

fn as_dtype(numbers: &Tensor<i64>, dtype: DType) -> Tensor {
    cast::op().with_types([DType::I64, dtype]).unwrap().call([numbers.into()]).unwrap().remove(0)
}

/// `items` with the one at `axis` replaced by some.
fn spliced(items: &[usize], axis: usize, some: &[usize]) -> Vec<usize> {
    [&items[..axis], some, &items[axis + 1..]].concat()
}

/// A shape of rank 1 to 6, and one of its axes.
fn shape_and_axis(rng: &mut Rng, most_elements: usize) -> (Vec<usize>, usize) {
    let mut shapes = std::iter::repeat_with(|| crate::strided::shape(rng, most_elements));
    let shape = shapes.find(|shape| (1..=6).contains(&shape.len())).unwrap();
    let axis = rng.usize(..shape.len());
    (shape, axis)
}
