//! An op's derivatives.

use super::Op;
use crate::family::Role;
use crate::{OpError, Result};

impl Op {
    /// The op's derivative, which gives the gradients of the parameters of these names.
    ///
    /// It takes the op's arguments, and then a gradient for each `&mut` parameter and result that can be a float. Each of
    /// its results has the shape of that parameter's argument, so the gradient of one that was broadcast is a sum.
    ///
    /// ```
    /// use kernsmith::{Device, Op};
    ///
    /// let device = Device::best()?;
    /// let x = device.upload(&[1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
    /// let gain = device.upload(&[10.0f32, 100.0], [2])?;
    /// let backward = Op::parse("x * x * gain")?.backward(["gain"])?;
    /// let d_gain = backward.call([(&x).into(), (&gain).into(), 1.0f32.into()])?.remove(0);
    /// assert_eq!(d_gain.typed::<f32>()?.to_vec()?, [10.0, 20.0]);
    /// # Ok::<(), kernsmith::Error>(())
    /// ```
    pub fn backward(&self, parameters: impl IntoIterator<Item: AsRef<str>>) -> Result<Op> {
        self.backward_from(self.0.signature().float_outputs(), parameters)
    }

    /// The same, where only the outputs at these positions have gradients. The outputs are the `&mut` parameters, and then the results.
    pub fn backward_from(
        &self,
        outputs: impl AsRef<[usize]>,
        parameters: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Op> {
        let declared = &self.0.signature().parameters;
        let slot = |name: &str| {
            declared.iter().position(|own| own.name == name && own.role != Role::Index).ok_or_else(|| {
                let known = Vec::from_iter(self.parameters()).join(", ");
                OpError::misuse(self.name(), format!("`{name}` has no gradient; the parameters are {known}"))
            })
        };
        let wanted = parameters.into_iter().map(|name| slot(name.as_ref())).collect::<Result<Vec<_>, _>>()?;
        Ok(Op(self.0.derivative(outputs.as_ref(), &wanted)?, self.1.clone()))
    }

    /// The position of each `&mut` parameter among the arguments.
    pub fn updated_arguments(&self) -> impl Iterator<Item = usize> {
        let arguments = self.0.signature().arguments().enumerate();
        arguments.filter(|(_, parameter)| parameter.role == Role::Update).map(|(position, _)| position)
    }

    /// A derivative's arguments: the op's own, with the outputs' `gradients` in their place before any lengths.
    pub fn with_gradients<A>(&self, mut arguments: Vec<A>, gradients: impl IntoIterator<Item = A>) -> Vec<A> {
        let lengths = arguments.pop_if(|_| self.1.has_lengths);
        arguments.extend(gradients.into_iter().chain(lengths));
        arguments
    }
}

/// A declared op's derivative by the parameters in these slots, for the macro's launchers.
pub fn backward(op: Op, slots: &[usize]) -> Result<Op> {
    Ok(Op(op.0.derivative(&op.0.signature().float_outputs(), slots)?, op.1))
}
