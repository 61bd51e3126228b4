//! Derivatives that authors give.

use kernsmith::catalog::detach;
use kernsmith::{Error, Float, Op, OpError, Result, Row, check_gradient, op};

use super::{singles, values};
use crate::support::{assert_says, cpp_device};

#[op(backward = clipped)]
fn straight_through<T: Float>(x: T, step: f32) -> T {
    (x / step as T).round() * step as T
}

/// It is not linear in `dy`.
#[op]
fn clipped<T: Float>(_x: T, _step: f32, dy: T) -> T {
    dy.min(3.0)
}

#[test]
fn it_stands_for_the_body_wherever_the_op_is_called() -> Result<()> {
    #[op]
    fn repeated(x: f32, rounds: u32) -> f32 {
        let mut y = x;
        for _ in 0..rounds {
            y = 2.0 * straight_through(y, 0.5) + detach(y);
        }
        y
    }

    let x = singles(&[0.3, 2.2], &[2]);
    assert_eq!(values(&straight_through::backward(&x, 1.0, &x)?), [0.3, 2.2]);
    assert_eq!(values(&repeated::backward(&x, 3, 1.0)?), [8.0; 2]);
    let text = Op::parse_with("grad(sum(straight_through(x, 0.5) ** 2), x)", &[straight_through::op()])?;
    assert_eq!(values(&text.call([(&x).into()])?[0]), [1.0, 3.0]);

    let by_step = straight_through::op().backward(["step"])?;
    assert_says(by_step.call([(&x).into(), 1f32.into(), 1f32.into()]), "no gradient for `step`");
    Ok(())
}

#[test]
fn a_wrong_one_fails_the_check() {
    #[op(backward = halved)]
    fn total(x: Row<f32>) -> f32 {
        x.sum()
    }
    #[op]
    fn halved(_x: Row<f32>, dy: f32) -> Row<f32> {
        dy / 2.0
    }
    #[op(backward = halved)]
    fn mismatched(x: f32) -> f32 {
        x
    }

    let x = singles(&[0.3, 2.2], &[2]);
    let outcome = check_gradient(&total::op(), [(&x).into()]);
    assert!(matches!(outcome, Err(Error::Op(OpError::WrongGradient { element: 0, .. }))), "{outcome:?}");
    assert_says(mismatched::backward(&x, &x), "must be `halved(x: f32, d_result: f32) -> f32`");
}

#[test]
fn cpp_with_none_is_an_error() -> Result<()> {
    #[op]
    unsafe fn cube(x: f32) -> f32 {
        cuda!("return x * x * x;")
    }
    #[op(gradients(x))]
    unsafe fn scaled(x: f32, y: f32) -> f32 {
        x * cube(y)
    }
    #[op(backward = slope)]
    unsafe fn square(x: f32) -> f32 {
        cuda!("return x * x;")
    }
    #[op]
    unsafe fn slope(x: f32, dy: f32) -> f32 {
        cuda!("return 2 * x * dy;")
    }

    let x = cpp_device().upload(&[3f32], [1])?;
    // SAFETY: the C++ is only arithmetic.
    unsafe {
        assert_says(cube::backward(&x, 1.0), "`cube` is in C++");
        assert_eq!(values(&scaled::backward(&x, &x, 1.0)?), [27.0]);
        assert_eq!(values(&square::backward(&x, 1.0)?), [6.0]);
    }
    Ok(())
}
