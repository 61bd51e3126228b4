//! Arrays from and to those of other crates.

#[cfg(feature = "faer-0_24")]
mod with_faer {
    use faer::{Mat, MatRef};

    use crate::solver::array::{Array, Storage};
    use crate::{Element, Error, OpError, Result};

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

    /// A matrix, or a vector as one column. It blocks as [`Array::to_vec`] does.
    impl<T: Element> TryFrom<&Array<T>> for Mat<T> {
        type Error = Error;

        fn try_from(array: &Array<T>) -> Result<Mat<T>> {
            let (rows, columns) = match *array.shape() {
                [rows] => (rows, 1),
                [rows, columns] => (rows, columns),
                ref shape => {
                    Err(OpError::misuse("faer", format!("the shape {shape:?} is not one matrix's")))?
                }
            };
            let elements = array.to_vec()?;
            Ok(Mat::from_fn(rows, columns, |i, j| elements[i * columns + j]))
        }
    }
}

#[cfg(feature = "ndarray-0_17")]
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

    /// It fails unless the array has the axes that `D` names, and it blocks as [`Array::to_vec`] does.
    impl<T: Element, D: Dimension> TryFrom<&Array<T>> for ndarray::Array<T, D> {
        type Error = Error;

        fn try_from(array: &Array<T>) -> Result<Self> {
            let shape = array.shape();
            let elements = array.to_vec()?;
            let mismatch = LayoutError::wrong_length(shape, elements.len());
            let array = ArrayD::from_shape_vec(shape, elements).map_err(|_| mismatch)?;
            let reason = || format!("the shape {shape:?} has another number of axes than was asked for");
            Ok(array.into_dimensionality().map_err(|_| OpError::misuse("ndarray", reason()))?)
        }
    }
}
