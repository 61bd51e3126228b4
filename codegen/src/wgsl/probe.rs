//! The shader that tells which of an adapter's built-ins are exact.

use super::interface::{Interface, Usage, WORD};
use super::shader::{Encoder, Shader, THREADS};

/// The prelude's constants that let it use a built-in.
pub const OVERRIDES: [&str; 4] = ["CONVERTS_HALVES", "FUSES_FMA", "ORDERS_FLOATS", "RAISES_TWO"];

const HALVES: usize = 1 << 16;

/// At `failures` there is a word for each of the [`OVERRIDES`]. It sets those that must stay false.
pub fn probe<E: Encoder>(encoder: &mut E, failures: u64) -> Result<(), E::Error> {
    let mut interface = Interface::default();
    interface.window("failures", failures, OVERRIDES.len() * WORD, Usage::Atomic);
    let shader = Shader {
        name: "probe".to_owned(),
        programs: &[],
        interface: &interface,
        groups: HALVES / THREADS,
        threads: THREADS,
        write: &|| Ok(kernsmith_templates::wgsl::PROBE.to_owned()),
    };
    shader.dispatch(encoder)
}
