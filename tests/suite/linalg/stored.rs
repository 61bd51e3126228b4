//! Batches on a device, among padding that must stay as it is.

use kernsmith::{Arg, Complex64, DType, Device, Layout, Tensor, View, ViewMut};

use super::oracle::{Dense, is_complex};

/// NaN in both widths, so padding that is read spoils the result.
const PADDING: u8 = 0xff;

#[derive(Clone, Copy, Debug)]
pub enum Order {
    Columns,
    Rows,
    /// Every other row, and all three axes backwards.
    Scattered,
}

pub const ORDERS: [Order; 3] = [Order::Columns, Order::Rows, Order::Scattered];

pub struct Stored {
    buffer: Tensor,
    layout: Layout,
}

pub fn described(dtype: DType, shape: &[usize]) -> Arg<'static> {
    Arg::described(dtype, Layout::contiguous(shape).unwrap())
}

fn encode(dtype: DType, x: Complex64, bytes: &mut [u8]) {
    let put = |part: f64, bytes: &mut [u8]| match bytes.len() {
        4 => bytes.copy_from_slice(&(part as f32).to_ne_bytes()),
        _ => bytes.copy_from_slice(&part.to_ne_bytes()),
    };
    if is_complex(dtype) {
        let (re, im) = bytes.split_at_mut(dtype.size() / 2);
        put(x.re, re);
        put(x.im, im);
    } else {
        put(x.re, bytes);
    }
}

pub fn decode(dtype: DType, bytes: &[u8]) -> Complex64 {
    let part = |bytes: &[u8]| match *bytes {
        [a, b, c, d] => f64::from(f32::from_ne_bytes([a, b, c, d])),
        _ => f64::from_ne_bytes(*bytes.first_chunk().unwrap()),
    };
    let half = bytes.len() / 2;
    if is_complex(dtype) {
        Complex64::new(part(&bytes[..half]), part(&bytes[half..]))
    } else {
        part(bytes).into()
    }
}

fn bytes_at(layout: &Layout, dtype: DType, [item, i, j]: [usize; 3]) -> std::ops::Range<usize> {
    let strides = layout.strides();
    let moved = item as isize * strides[0] + i as isize * strides[1] + j as isize * strides[2];
    let start = layout.offset().wrapping_add_signed(moved) * dtype.size();
    start..start + dtype.size()
}

impl Stored {
    pub fn new(device: &Device, dtype: DType, order: Order, items: &[Dense]) -> Stored {
        Stored::filled(device, dtype, order, [items.len(), items[0].nrows(), items[0].ncols()], items)
    }

    /// An output, which holds only padding.
    pub fn blank(device: &Device, dtype: DType, order: Order, shape: [usize; 3]) -> Stored {
        Stored::filled(device, dtype, order, shape, &[])
    }

    fn filled(device: &Device, dtype: DType, order: Order, shape: [usize; 3], items: &[Dense]) -> Stored {
        let [_, rows, columns] = shape.map(|size| size as isize);
        let strides = match order {
            Order::Columns => [(rows + 3) * columns + 5, 1, rows + 3],
            Order::Rows => [rows * (columns + 1) + 1, columns + 1, 1],
            Order::Scattered => [-(2 * rows + 1) * columns - 1, -2, -2 * rows - 1],
        };
        let behind = shape.iter().zip(strides).map(|(&size, stride)| size * stride.min(0).unsigned_abs());
        let layout = Layout::new(shape, strides, 1 + behind.sum::<usize>()).unwrap();
        let mut bytes = vec![PADDING; (layout.span().end + 1) * dtype.size()];
        for (item, matrix) in items.iter().enumerate() {
            for j in 0..shape[2] {
                for (i, &x) in matrix.col_as_slice(j).iter().enumerate() {
                    encode(dtype, x, &mut bytes[bytes_at(&layout, dtype, [item, i, j])]);
                }
            }
        }
        Stored { buffer: device.upload_bytes(&bytes, dtype, [bytes.len() / dtype.size()]).unwrap(), layout }
    }

    fn first_axes(&self, rank: usize) -> Layout {
        Layout::new(&self.layout.shape()[..rank], &self.layout.strides()[..rank], self.layout.offset())
            .unwrap()
    }

    /// With rank 2 it is each item's first column, and with rank 1 its first element.
    pub fn view(&self, rank: usize) -> View<'_> {
        self.buffer.view().with_layout(self.first_axes(rank)).unwrap()
    }

    pub fn view_mut(&mut self, rank: usize) -> ViewMut<'_> {
        let layout = self.first_axes(rank);
        self.buffer.view_mut().with_layout(layout).unwrap()
    }

    pub fn download(&self) -> Vec<Dense> {
        let mut bytes = self.buffer.to_bytes().unwrap();
        let dtype = self.buffer.dtype();
        let shape = self.layout.shape();
        let mut take = |index| {
            let element = &mut bytes[bytes_at(&self.layout, dtype, index)];
            let value = decode(dtype, element);
            element.fill(PADDING);
            value
        };
        let items =
            (0..shape[0]).map(|item| Dense::from_fn(shape[1], shape[2], |i, j| take([item, i, j]))).collect();
        assert!(bytes == vec![PADDING; bytes.len()], "padding was written");
        items
    }
}
