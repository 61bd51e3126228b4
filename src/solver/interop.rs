//! Arrays from and to those of other crates.

#[cfg(feature = "faer")]
mod with_faer {
    use faer::{Mat, MatRef};

    use crate::solver::array::{Array, Storage};
    use crate::{Element, OpError, Result};

    impl<T: Element> From<MatRef<'_, T>> for Array<T> {
        fn from(matrix: MatRef<'_, T>) -> Array<T> {
            let elements: Vec<T> = matrix.col_iter().flat_map(|column| column.iter().copied()).collect();
            Array::from_parts(Storage::Host(elements.into()), &[matrix.nrows(), matrix.ncols()], true)
        }
    }

    impl<T: Element> From<&Mat<T>> for Array<T> {
        fn from(matrix: &Mat<T>) -> Array<T> {
            matrix.as_ref().into()
        }
    }

    impl<T: Element> From<Mat<T>> for Array<T> {
        fn from(matrix: Mat<T>) -> Array<T> {
            matrix.as_ref().into()
        }
    }

    impl<T: Element> Array<T> {
        /// A matrix, or a vector as one column. It blocks as [`Array::to_vec`] does.
        pub fn to_faer(&self) -> Result<Mat<T>> {
            let (rows, columns) = match *self.shape() {
                [rows] => (rows, 1),
                [rows, columns] => (rows, columns),
                ref shape => {
                    Err(OpError::misuse("to_faer", format!("the shape {shape:?} is not one matrix's")))?
                }
            };
            let elements = self.to_vec()?;
            Ok(Mat::from_fn(rows, columns, |i, j| elements[i * columns + j]))
        }
    }
}

#[cfg(feature = "ndarray")]
mod with_ndarray {
    use ndarray::{ArrayBase, ArrayD, Data, Dimension, Ix1, Ix2, Ix3};

    use crate::solver::array::{Array, Storage};
    use crate::{Element, Error, LayoutError, OpError, Result};

    macro_rules! conversions {
        ($($axes:ty),*) => {$(
            impl<T: Element, S: Data<Elem = T>> From<&ArrayBase<S, $axes>> for Array<T> {
                fn from(array: &ArrayBase<S, $axes>) -> Array<T> {
                    Array::from_parts(Storage::Host(Vec::from_iter(array.iter().copied()).into()), array.shape(), false)
                }
            }

            impl<T: Element, S: Data<Elem = T>> From<ArrayBase<S, $axes>> for Array<T> {
                fn from(array: ArrayBase<S, $axes>) -> Array<T> {
                    Array::from(&array)
                }
            }
        )*};
    }

    conversions!(Ix1, Ix2, Ix3);

    /// It fails if there are more axes than a tensor may have.
    impl<T: Element> TryFrom<&ArrayD<T>> for Array<T> {
        type Error = Error;

        fn try_from(array: &ArrayD<T>) -> Result<Array<T>> {
            Array::new(array.iter().copied().collect(), array.shape())
        }
    }

    impl<T: Element> Array<T> {
        /// An array with the axes that `D` names, such as `Array2<f64>` has. It blocks as [`Array::to_vec`] does.
        pub fn to_ndarray<D: Dimension>(&self) -> Result<ndarray::Array<T, D>> {
            let (shape, elements) = (self.shape(), self.to_vec()?);
            let mismatch = LayoutError::wrong_length(shape, elements.len());
            let array = ArrayD::from_shape_vec(shape, elements).map_err(|_| mismatch)?;
            let reason = || format!("the shape {shape:?} has another number of axes than was asked for");
            Ok(array.into_dimensionality().map_err(|_| OpError::misuse("to_ndarray", reason()))?)
        }
    }
}
