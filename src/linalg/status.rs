use crate::{Result, Tensor};

/// How one item of a batch fared. On a device it is an `i32`, which is zero for success and
/// otherwise for [`Status::from_code`] to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// Its answer stands.
    Ok,
    /// It holds NaN or infinity, or its answer or a step toward that overflows.
    NotFinite,
}

impl Status {
    /// The status that a routine wrote as `code`, if any does.
    pub fn from_code(code: i32) -> Option<Status> {
        match code {
            0 => Some(Status::Ok),
            1 => Some(Status::NotFinite),
            _ => None,
        }
    }

    pub(super) fn download(codes: &Tensor<i32>) -> Result<Vec<Status>> {
        let decode = |code| {
            let unknown =
                || crate::OpError::misuse("status", format!("no routine writes the code {code}")).into();
            Status::from_code(code).ok_or_else(unknown)
        };
        codes.to_vec()?.into_iter().map(decode).collect()
    }
}
