//! The steps of doubles.cuh, which an epilogue in `f64` has in place of those with `f32` factors.

use super::epilogue::Builder;
use super::instance::{Argument, Instance};
use super::operands::Given;
use super::{Field, Part};
use crate::dtype::DType;
use crate::kernel::Address;
use crate::op::OpError;
use crate::parameters;

parameters! {
    #[derive(Clone, Copy)]
    struct DoubleFactor { address: Address, item_stride: u32, is_f32: u32, value: f64 }

    struct Multiply { factor: DoubleFactor }
    struct AddMultiple { field: Field, factors: [DoubleFactor; 2] }
    struct StoreNearest { field: Field, factor: DoubleFactor }
}

impl DoubleFactor {
    const ONE: DoubleFactor = DoubleFactor { address: Address::NULL, item_stride: 0, is_f32: 0, value: 1.0 };

    fn new(given: Given, items: usize) -> Result<DoubleFactor, OpError> {
        if let Some(value) = given.number() {
            return Ok(DoubleFactor { value, ..DoubleFactor::ONE });
        }
        let is_f32 = given.operand.dtype == DType::F32;
        let is_shared = given.layout()?.len() == 1;
        let address =
            given.exactly(if is_f32 { DType::F32 } else { DType::F64 }, if is_shared { 1 } else { items })?;
        let item_stride = u32::from(!is_shared);
        Ok(DoubleFactor { address: Address(address), item_stride, is_f32: is_f32.into(), value: 1.0 })
    }
}

/// The step that stores a field with this many columns.
pub(super) fn store(label: &'static str, field: Field, columns: usize) -> Instance {
    Instance::new(label, "StoreNearest", StoreNearest { field, factor: DoubleFactor::ONE })
        .of([Argument::field(&field, true, columns), Argument::Flag(false)])
}

impl Builder<'_, '_> {
    fn double_factor(&self, part: Part) -> Result<DoubleFactor, OpError> {
        self.operands.get(part).map_or(Ok(DoubleFactor::ONE), |given| DoubleFactor::new(given, self.items()))
    }

    /// Multiplies by each factor that plays this part.
    pub fn multiply_doubles(&mut self, label: &'static str, part: Part) -> Result<(), OpError> {
        for given in self.operands.all(part) {
            self.push(Instance::new(
                label,
                "Multiply",
                Multiply { factor: DoubleFactor::new(given, self.items())? },
            ));
        }
        Ok(())
    }

    pub fn add_doubles(&self, field: Field, field_type: Argument, beta: Given) -> Result<Instance, OpError> {
        let factors = [DoubleFactor::new(beta, self.items())?, self.double_factor(Part::CScale)?];
        Ok(Instance::new("add", "AddMultiple", AddMultiple { field, factors }).of([field_type]))
    }

    pub fn save_doubles(&self, field: Field) -> Result<Instance, OpError> {
        let members = StoreNearest { field, factor: self.double_factor(Part::AuxScale)? };
        let arguments = [Argument::field(&field, true, self.columns), Argument::Flag(true)];
        Ok(Instance::new("aux", "StoreNearest", members).of(arguments))
    }
}
