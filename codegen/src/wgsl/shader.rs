//! One dispatch of a shader.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::interface::{Interface, MAX_COUNT, grid};
use super::link::link;
use crate::kernel::{Geometry, Launchable, Limits, Parameters, Source, Spec};
use crate::op::{OpError, Program};

/// The most that WebGPU promises a workgroup.
pub(super) const THREADS: usize = 256;
/// The least that memory moves. Neighbouring threads should read as much.
pub(super) const SECTOR_WORDS: usize = 8;

/// What takes a call's dispatches, in order.
pub trait Encoder {
    #[allow(missing_docs)]
    type Error: From<OpError>;

    /// Those of the device.
    fn limits(&self) -> Limits;

    /// The address of some bytes of workspace.
    fn allocate(&mut self, bytes: usize) -> u64;

    /// It may have no workgroups.
    fn dispatch(&mut self, shader: &Shader) -> Result<(), Self::Error>;
}

/// A shader with its parameters.
pub struct Shader<'a> {
    /// With the `programs`, it must tell all that the text depends on.
    pub(super) name: String,
    pub(super) programs: &'a [&'a Program],
    pub(super) interface: &'a Interface<'a>,
    pub(super) groups: usize,
    pub(super) threads: usize,
    /// Writes `fn run(group: u32)`, and whatever that needs beyond the prelude and the interface.
    pub(super) write: &'a dyn Fn() -> Result<String, OpError>,
}

impl Shader<'_> {
    /// Whether it has nothing to do.
    pub fn is_empty(&self) -> bool {
        self.groups == 0
    }

    /// Gives it to `encoder`, if it is within the device's limits.
    pub(super) fn dispatch<E: Encoder>(&self, encoder: &mut E) -> Result<(), E::Error> {
        self.interface.check(encoder.limits())?;
        check_count(self.groups)?;
        encoder.dispatch(self)
    }
}

pub(super) fn check_count(count: usize) -> Result<(), OpError> {
    if count <= MAX_COUNT {
        return Ok(());
    }
    Err(OpError::unsupported(format!("a WebGPU shader counts to {MAX_COUNT}, and this call needs {count}")))
}

impl Spec for Shader<'_> {
    const FAMILY: &'static str = "wgsl";

    fn render(&self) -> Result<Source, OpError> {
        let threads = format!("const THREADS = {}u;\n", self.threads);
        let entry = kernsmith_templates::wgsl::ENTRY.to_owned();
        Ok(link(&[self.interface.declarations(), threads, (self.write)()?, entry].join("\n")))
    }
}

impl Launchable for Shader<'_> {
    fn geometry(&self) -> Geometry {
        let [across, down] = grid(self.groups);
        Geometry::new([across, down, 1], [self.threads, 1, 1])
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        self.interface.put(self.groups, parameters);
    }
}

impl Hash for Shader<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, self.programs, self.threads).hash(state);
    }
}

impl fmt::Display for Shader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.t{}", self.name, self.threads)
    }
}
