use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// What a kernel is compiled for: `host`, or a GPU architecture such as `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Target(Option<u32>);

impl Target {
    /// The host device.
    pub const HOST: Target = Target(None);

    #[doc(hidden)]
    pub const HOPPER: Target = Target::sm(90);

    /// The GPUs of a compute capability: 90 for 9.0.
    pub const fn sm(capability: u32) -> Target {
        Target(Some(capability))
    }

    /// The compute capability, if this is a GPU.
    pub const fn capability(self) -> Option<u32> {
        self.0
    }
}

/// A name that is no target's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a target; write `host`, or an architecture such as `sm_90`")]
pub struct BadTarget(String);

impl FromStr for Target {
    type Err = BadTarget;

    fn from_str(name: &str) -> Result<Target, BadTarget> {
        match name.strip_prefix("sm_").map(str::parse) {
            Some(Ok(capability)) => Ok(Target::sm(capability)),
            _ if name == "host" => Ok(Target::HOST),
            _ => Err(BadTarget(name.to_owned())),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(capability) => write!(f, "sm_{capability}"),
            None => f.write_str("host"),
        }
    }
}

impl From<Target> for String {
    fn from(target: Target) -> String {
        target.to_string()
    }
}

impl TryFrom<String> for Target {
    type Error = BadTarget;

    fn try_from(name: String) -> Result<Target, BadTarget> {
        name.parse()
    }
}
