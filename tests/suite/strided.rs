//! Random views, and what they hold by plain index arithmetic.

use std::fmt::Debug;

use fastrand::Rng;
use kernsmith::{Complex64, Element, Layout, f16};

/// A type that holds the numbers below 100 exactly.
pub trait Small: Element + Debug {
    fn of(n: u8) -> Self;
}

macro_rules! small {
    ($($type:ty: $of:expr),*) => {$(
        impl Small for $type {
            fn of(n: u8) -> Self {
                $of(n)
            }
        }
    )*};
}

small!(u8: u8::from, f16: f16::from, i32: i32::from, f32: f32::from, f64: f64::from, Complex64: |n| Complex64::new(f64::from(n), 0.0));

pub fn convert<T: Small>(numbers: &[u8]) -> Vec<T> {
    numbers.iter().map(|&n| T::of(n)).collect()
}

/// Numbers below 50, enough for `layout` and a few more.
pub fn numbers(rng: &mut Rng, layout: &Layout) -> Vec<u8> {
    (0..layout.span().end + 3).map(|_| rng.u8(..50)).collect()
}

/// Every index of `shape`, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut flat: usize| {
        let mut index = vec![0; shape.len()];
        for (coordinate, size) in index.iter_mut().zip(shape).rev() {
            *coordinate = flat % size;
            flat /= size;
        }
        index
    })
}

/// Where the element at `index` is, broadcasting as NumPy does.
pub fn position(layout: &Layout, index: &[usize]) -> usize {
    let axes = layout.shape().iter().zip(layout.strides()).rev().zip(index.iter().rev());
    let steps: isize =
        axes.map(|((&size, stride), &at)| if size == 1 { 0 } else { at as isize * stride }).sum();
    layout.offset().checked_add_signed(steps).unwrap()
}

/// A shape of rank 0 to 8, with sizes around the vector widths and tile sides.
pub fn shape(rng: &mut Rng, most_elements: usize) -> Vec<usize> {
    const SIZES: &[usize] = &[1, 2, 2, 3, 3, 4, 5, 8, 16, 17, 32, 63, 64, 72, 129, 256, 300, 1031];
    let rank = *rng.choice(&[0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 6, 7, 8]).unwrap();
    let mut shape = vec![];
    for left in (0..rank).rev() {
        let room = ((most_elements / shape.iter().product::<usize>()) >> left).max(2);
        shape.push(SIZES[rng.usize(..SIZES.partition_point(|&size| size <= room))]);
    }
    rng.shuffle(&mut shape);
    shape
}

/// `shape` laid out in any order, with any padding, steps, directions and offset. No element repeats.
pub fn writable(rng: &mut Rng, shape: &[usize]) -> Layout {
    let mut sometimes = {
        let mut rng = rng.fork();
        move |odds: u8| rng.u8(..odds) == 0
    };
    let mut order: Vec<usize> = (0..shape.len()).rev().collect();
    if sometimes(3) {
        rng.shuffle(&mut order);
    }
    let mut strides = vec![0; shape.len()];
    let mut run = if sometimes(8) { 2 } else { 1 };
    let mut offset = if sometimes(3) { rng.usize(1..20) } else { 0 };
    for axis in order {
        strides[axis] = run as isize;
        if sometimes(8) {
            strides[axis] = -strides[axis];
            offset += run * (shape[axis] - 1);
        }
        run = run * shape[axis] + if sometimes(4) { *rng.choice(&[1, 3, 16]).unwrap() } else { 0 };
    }
    Layout::new(shape, strides, offset).unwrap()
}

/// A layout that broadcasts to `shape`, and may repeat elements.
pub fn readable(rng: &mut Rng, shape: &[usize]) -> Layout {
    let dropped = if rng.u8(..5) == 0 { rng.usize(..=shape.len()) } else { 0 };
    let shape: Vec<usize> =
        shape[dropped..].iter().map(|&size| if rng.u8(..6) == 0 { 1 } else { size }).collect();
    let layout = writable(rng, &shape);
    let squeezed = layout.strides().iter().map(|&stride| if rng.u8(..10) == 0 { stride / 2 } else { stride });
    Layout::new(&shape, squeezed.collect::<Vec<_>>(), layout.offset()).unwrap()
}

/// The same, sometimes with axes made constant.
pub fn maybe_fixed(rng: &mut Rng, layout: Layout) -> Layout {
    let fixes = rng.u8(..5) == 0;
    layout.fix((0..layout.shape().len()).filter(|_| fixes && rng.u8(..4) > 0).collect::<Vec<_>>()).unwrap()
}
