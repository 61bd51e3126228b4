//! Rust values that a kernel takes as the C++ structs of the same members.

use super::{IndexCheck, Parameters, TENSOR_MAP_BYTES, TensorMap, TypeLayout};

/// A kernel's parameter, or a member of one.
///
/// Numbers, `bool`, arrays, [`Address`], [`TensorMap`] and [`Alarm`] are such, and so is a struct of them that
/// [`parameters!`](crate::parameters) declares.
pub trait Parameter {
    /// Of the C++ type, in bytes.
    const ALIGNMENT: usize;

    /// Where the members of the C++ type must lie.
    fn type_layout() -> TypeLayout;

    /// Adds its bytes, with the padding that C gives it.
    #[doc(hidden)]
    fn write(&self, sink: &mut impl Sink);

    /// C++ that compiles only if `type_name` has this size, and each member by the same name in the same place.
    ///
    /// It needs `prelude/core.cuh`, and may stand in a namespace or in a function.
    fn assertions(type_name: &str) -> String {
        Self::type_layout().assertions(type_name)
    }
}

/// A pointer to device memory, which is null if it is 0.
///
/// A plan replaces these when it runs on other operands. So every pointer must be one, and nothing else may be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address(pub u64);

impl Address {
    /// The null pointer.
    pub const NULL: Address = Address(0);
}

/// The `Alarm` of `layout/alarm.cuh`, by which a kernel reports a bad index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarm(pub IndexCheck);

/// What takes the members of a [`Parameter`] in turn. Each method first pads to its member's alignment.
#[doc(hidden)]
pub trait Sink {
    fn pad_to(&mut self, alignment: usize);
    fn put<const SIZE: usize>(&mut self, number: [u8; SIZE]);
    fn put_address(&mut self, address: u64);
    fn put_tensor_map(&mut self, map: TensorMap);
    fn put_alarm(&mut self, check: IndexCheck);
}

impl Parameters {
    /// Adds the kernel's next parameter.
    #[inline]
    pub fn push(&mut self, parameter: &impl Parameter) {
        self.next();
        parameter.write(self);
    }
}

impl Sink for Parameters {
    #[inline]
    fn pad_to(&mut self, alignment: usize) {
        Parameters::pad_to(self, alignment);
    }

    #[inline]
    fn put<const SIZE: usize>(&mut self, number: [u8; SIZE]) {
        Parameters::put(self, number);
    }

    #[inline]
    fn put_address(&mut self, address: u64) {
        Parameters::put_address(self, address);
    }

    fn put_tensor_map(&mut self, map: TensorMap) {
        Parameters::put_tensor_map(self, map);
    }

    fn put_alarm(&mut self, check: IndexCheck) {
        Parameters::put_alarm(self, check);
    }
}

/// Implements [`Parameter`] for a type whose members, if it has any, are not the author's concern.
macro_rules! leaf {
    ($type:ty, size: $size:expr, alignment: $alignment:expr, |$value:ident, $sink:ident| $write:expr) => {
        impl Parameter for $type {
            const ALIGNMENT: usize = $alignment;

            fn type_layout() -> TypeLayout {
                TypeLayout::opaque($size, Self::ALIGNMENT)
            }

            #[inline]
            fn write(&self, $sink: &mut impl Sink) {
                let $value = *self;
                $write;
            }
        }
    };
}

macro_rules! numbers {
    ($($type:ty),*) => {
        $(leaf!($type, size: size_of::<$type>(), alignment: size_of::<$type>(), |number, sink| {
            sink.put(number.to_ne_bytes())
        });)*
    };
}

numbers!(i8, i16, i32, i64, u8, u16, u32, u64, f32, f64);
leaf!(bool, size: 1, alignment: 1, |flag, sink| sink.put([u8::from(flag)]));
leaf!(TensorMap, size: TENSOR_MAP_BYTES, alignment: 64, |map, sink| sink.put_tensor_map(map));
leaf!(Alarm, size: 16, alignment: 8, |alarm, sink| sink.put_alarm(alarm.0));

// A kernel that is given none must never raise it.
leaf!(Option<Alarm>, size: 16, alignment: 8, |alarm, sink| match alarm {
    Some(alarm) => alarm.write(sink),
    None => [0u64; 2].write(sink),
});

impl Parameter for Address {
    const ALIGNMENT: usize = size_of::<u64>();

    fn type_layout() -> TypeLayout {
        TypeLayout::pointer()
    }

    #[inline]
    fn write(&self, sink: &mut impl Sink) {
        sink.put_address(self.0);
    }
}

impl<T: Parameter, const LENGTH: usize> Parameter for [T; LENGTH] {
    const ALIGNMENT: usize = T::ALIGNMENT;

    fn type_layout() -> TypeLayout {
        TypeLayout::array(T::type_layout(), LENGTH)
    }

    #[inline]
    fn write(&self, sink: &mut impl Sink) {
        self.iter().for_each(|element| element.write(sink));
    }
}

/// Declares structs that a kernel takes by value, and makes each a [`Parameter`](crate::kernel::Parameter).
///
/// The C++ struct has members of the same names, in the same order. A pointer there is an
/// [`Address`](crate::kernel::Address) here. Put the struct's [`assertions`](crate::kernel::Parameter::assertions)
/// in the kernel's text, and it will not compile if the two differ.
///
/// ```
/// use kernsmith_codegen::kernel::{Address, Parameter, Parameters};
/// use kernsmith_codegen::parameters;
///
/// parameters! {
///     /// `struct Image { f32* pixels; i64 row_stride; };`
///     struct Image {
///         pixels: Address,
///         row_stride: i64,
///     }
///
///     /// `struct Blur { Image from, to; bool wraps; f32 weights[3]; };`
///     struct Blur {
///         from: Image,
///         to: Image,
///         wraps: bool,
///         weights: [f32; 3],
///     }
/// }
///
/// // When the kernel is rendered:
/// let assertions = Blur::assertions("Blur");
/// assert!(assertions.contains("KS_ASSERT_MEMBER(weights, 36, 12, Blur);"));
///
/// // When it is launched:
/// let image = |address| Image { pixels: Address(address), row_stride: 640 };
/// let mut parameters = Parameters::default();
/// parameters.push(&Blur { from: image(0x1000), to: image(0x9000), wraps: true, weights: [0.25, 0.5, 0.25] });
/// ```
///
/// A struct may have type parameters, without bounds, as in `struct Pair<T> { first: T, second: T }`.
#[macro_export]
macro_rules! parameters {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident $(<$($generic:ident),+>)? {
            $($(#[$member_attribute:meta])* $member_visibility:vis $member:ident: $type:ty),* $(,)?
        }
    )*) => {$(
        $(#[$attribute])*
        $visibility struct $name $(<$($generic),+>)? {
            $($(#[$member_attribute])* $member_visibility $member: $type),*
        }

        impl $(<$($generic: $crate::kernel::Parameter),+>)? $crate::kernel::Parameter for $name $(<$($generic),+>)? {
            const ALIGNMENT: usize =
                $crate::kernel::TypeLayout::strictest(&[$(<$type as $crate::kernel::Parameter>::ALIGNMENT),*]);

            fn type_layout() -> $crate::kernel::TypeLayout {
                let members: [(&str, $crate::kernel::TypeLayout); _] =
                    [$((::core::stringify!($member), <$type as $crate::kernel::Parameter>::type_layout())),*];
                $crate::kernel::TypeLayout::of_members(members)
            }

            #[inline]
            fn write(&self, sink: &mut impl $crate::kernel::Sink) {
                let names: &[&str] = &[$(::core::stringify!($member)),*];
                if names.is_empty() {
                    // C++ gives an empty struct a byte.
                    sink.put([0]);
                }
                sink.pad_to(<Self as $crate::kernel::Parameter>::ALIGNMENT);
                $($crate::kernel::Parameter::write(&self.$member, sink);)*
                sink.pad_to(<Self as $crate::kernel::Parameter>::ALIGNMENT);
            }
        }
    )*};
}

/// Makes a type a [`Parameter`] that a kernel is given as another, which is made of it at each launch.
#[cfg(any(feature = "gemm", feature = "linalg"))]
macro_rules! passed_as {
    ($type:ty => $passed:ty, |$value:ident| $convert:expr) => {
        impl $crate::kernel::Parameter for $type {
            const ALIGNMENT: usize = <$passed as $crate::kernel::Parameter>::ALIGNMENT;

            fn type_layout() -> $crate::kernel::TypeLayout {
                <$passed as $crate::kernel::Parameter>::type_layout()
            }

            #[inline]
            fn write(&self, sink: &mut impl $crate::kernel::Sink) {
                let $value = self;
                <$passed as $crate::kernel::Parameter>::write(&$convert, sink);
            }
        }
    };
}
#[cfg(any(feature = "gemm", feature = "linalg"))]
pub(crate) use passed_as;
