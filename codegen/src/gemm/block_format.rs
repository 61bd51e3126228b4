//! A format of an author's own: blocks of bytes, and an op that decodes them.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::{Code, Format};
use crate::dtype::DType;
use crate::kernel::{Alarm, IndexCheck};
use crate::memo::Memo;
use crate::op::signature::{Form, Role};
use crate::op::{Op, OpError, Program};

/// Kernels decode this many neighbours at once.
pub(super) const OCTET: usize = 8;
/// The most weights, and the most bytes, of a block.
const MAX_BLOCK: usize = 1 << 16;

const BAD_INDEX: IndexCheck = IndexCheck {
    op: "a format's op",
    operand: "its block or a constant array",
    rule: crate::layout::Table::RULE,
};

/// Every format that has been defined. They last as long as the process, so that a [`Format`] is `Copy`.
static DEFINED: Memo<BlockFormat> = Memo::new();

/// Blocks of bytes that an author's op decodes. `gemm::block_format` defines one.
pub struct BlockFormat {
    program: Program,
    length: usize,
    bytes: usize,
}

impl BlockFormat {
    /// The format whose blocks have `length` weights in `bytes` bytes.
    #[doc(hidden)]
    pub fn define(op: &Op, length: usize, bytes: usize) -> Result<Format, OpError> {
        let refusal = |rule: &str| Err(OpError::misuse(op.name(), rule));
        if !(1..=MAX_BLOCK).contains(&length)
            || !length.is_multiple_of(OCTET)
            || !(1..=MAX_BLOCK).contains(&bytes)
        {
            return refusal(
                "a block has a multiple of 8 weights, and from 1 to 65,536 of those and of bytes",
            );
        }
        let program = op.program(&[DType::U8, DType::U32], &[DType::F32]).ok().filter(|program| {
            let slots = program.slots.iter().filter(|slot| slot.form != Form::Alarm);
            let needed =
                [(Role::Read, Form::Table(1)), (Role::Read, Form::Element), (Role::Write, Form::Element)];
            slots.map(|slot| (slot.role, slot.form)).eq(needed)
        });
        let Some(program) = program else {
            return refusal("an op that decodes a block is `fn(block: &[u8], position: u32) -> f32`");
        };
        let define = || Ok::<_, OpError>(BlockFormat { program: program.clone(), length, bytes });
        Ok(Format::plain(Code::Custom(DEFINED.get_or_try(&(program, length, bytes), define)?)))
    }

    /// The weights of a block.
    pub fn length(&self) -> usize {
        self.length
    }

    /// The bytes of a block.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Its op's, as a SKU shows that.
    pub(super) fn name(&self) -> &str {
        self.program.short_label()
    }

    pub(super) fn alarm(&self) -> Alarm {
        Alarm(BAD_INDEX)
    }

    /// C++ that defines `ks::gemm::Decoder`, to stand outside any namespace.
    pub(super) fn definition(&self) -> Result<String, OpError> {
        let arguments = self.program.slots.iter().map(|slot| match (slot.form, slot.role) {
            (Form::Table(_), _) => "{block, {BYTES}, {1}, alarm}",
            (Form::Alarm, _) => "alarm",
            (_, Role::Read) => "position",
            _ => "value",
        });
        let variables = serde_json::json!({
            "op": self.program.definition("decode_block"),
            "length": self.length,
            "bytes": self.bytes,
            "arguments": arguments.collect::<Vec<_>>().join(", "),
        });
        crate::kernel::render("decoder", kernsmith_templates::DECODER, &variables)
    }
}

impl PartialEq for BlockFormat {
    fn eq(&self, other: &BlockFormat) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for BlockFormat {}

impl Hash for BlockFormat {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.program, self.length, self.bytes).hash(state);
    }
}

impl fmt::Debug for BlockFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BlockFormat({}, {} weights in {} bytes)", self.name(), self.length, self.bytes)
    }
}
