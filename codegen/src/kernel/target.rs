use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::op::OpError;
use crate::serialised_as_text;

/// What a kernel is compiled for: `host`, `webgpu`, or a GPU architecture such as `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Target(Architecture);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Architecture {
    Host,
    WebGpu,
    Cuda { capability: u32 },
}

impl Target {
    /// The host device.
    pub const HOST: Target = Target(Architecture::Host);

    /// Any WebGPU device. Its kernels are shaders in WGSL.
    pub const WEBGPU: Target = Target(Architecture::WebGpu);

    #[doc(hidden)]
    pub const HOPPER: Target = Target::sm(90);

    /// The GPUs of a compute capability: 90 for 9.0.
    pub const fn sm(capability: u32) -> Target {
        Target(Architecture::Cuda { capability })
    }

    /// The compute capability, if this is a CUDA GPU.
    pub const fn capability(self) -> Option<u32> {
        match self.0 {
            Architecture::Cuda { capability } => Some(capability),
            Architecture::Host | Architecture::WebGpu => None,
        }
    }
}

impl FromStr for Target {
    type Err = OpError;

    fn from_str(name: &str) -> Result<Target, OpError> {
        match name.strip_prefix("sm_").map(str::parse) {
            Some(Ok(capability)) => Ok(Target::sm(capability)),
            _ if name == "host" => Ok(Target::HOST),
            _ if name == "webgpu" => Ok(Target::WEBGPU),
            _ => Err(OpError::UnknownTarget { name: name.to_owned() }),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Architecture::Cuda { capability } => write!(f, "sm_{capability}"),
            Architecture::Host => f.write_str("host"),
            Architecture::WebGpu => f.write_str("webgpu"),
        }
    }
}

serialised_as_text!(Target);
