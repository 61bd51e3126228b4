//! GGUF files, versions 2 and 3.

mod blocks;
mod header;

pub(super) use self::blocks::{BlockType, read};
pub(super) use self::header::{Header, MAGIC};
