//! The header of a GGUF file: metadata, which is mostly passed over, and where each tensor is.

use std::ops::Range;

use super::blocks::tensor_type;
use crate::gemm::checkpoint::Kind;
use crate::gemm::checkpoint::file::foreign_file;

pub(in crate::gemm::checkpoint) const MAGIC: &[u8] = b"GGUF";
const DEFAULT_ALIGNMENT: u64 = 32;
/// As ggml has it.
const MAX_RANK: u32 = 4;
/// Of arrays within arrays.
const MAX_DEPTH: usize = 8;

/// The types of a value that are not numbers.
const STRING: u32 = 8;
const ARRAY: u32 = 9;
/// The bytes of a value of each type.
const VALUE_BYTES: [u64; 13] = [1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8];

pub(in crate::gemm::checkpoint) struct Header {
    pub tensors: Vec<Entry>,
    /// How many files the model is split into, or 0.
    pub parts: u64,
}

pub(in crate::gemm::checkpoint) struct Entry {
    pub name: String,
    pub kind: Kind,
    /// In row-major order, which is the reverse of the file's.
    pub shape: Vec<usize>,
    /// Within the file. It is empty for a type that is not supported.
    pub bytes: Range<usize>,
}

/// What is left of a file. Each error says what is wrong with that.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, count: u64) -> Result<&'a [u8], String> {
        let taken = usize::try_from(count).ok().and_then(|count| self.0.split_off(..count));
        taken.ok_or_else(|| "it is truncated or damaged: it ends inside its header".to_owned())
    }

    /// A little-endian integer.
    fn number(&mut self, bytes: u64) -> Result<u64, String> {
        Ok(self.bytes(bytes)?.iter().rev().fold(0, |high, &low| high << u8::BITS | u64::from(low)))
    }

    fn u32(&mut self) -> Result<u32, String> {
        self.number(4).map(|number| number as u32)
    }

    fn u64(&mut self) -> Result<u64, String> {
        self.number(8)
    }

    fn string(&mut self) -> Result<&'a [u8], String> {
        let length = self.u64()?;
        self.bytes(length)
    }

    /// Passes over some values of one type.
    fn skip(&mut self, value_type: u32, count: u64, depth: usize) -> Result<(), String> {
        match value_type {
            STRING => (0..count).try_for_each(|_| self.string().map(drop)),
            ARRAY if depth == MAX_DEPTH => Err(format!("its metadata has arrays more than {MAX_DEPTH} deep")),
            ARRAY => (0..count).try_for_each(|_| {
                let element_type = self.u32()?;
                let length = self.u64()?;
                self.skip(element_type, length, depth + 1)
            }),
            _ => self.bytes(value_bytes(value_type)?.saturating_mul(count)).map(drop),
        }
    }
}

fn value_bytes(value_type: u32) -> Result<u64, String> {
    let bytes = VALUE_BYTES.get(value_type as usize).copied();
    bytes.ok_or_else(|| format!("it is damaged: its metadata has a value of type {value_type}"))
}

/// A tensor as the header has it, before the start of the data is known.
struct Listed {
    name: String,
    shape: Vec<u64>,
    type_number: u32,
    offset: u64,
}

impl Header {
    /// The error says what is wrong with the file.
    pub fn parse(file: &[u8]) -> Result<Header, String> {
        let Some(rest) = file.strip_prefix(MAGIC) else {
            return Err(format!("it is {}", foreign_file(file).unwrap_or("not a GGUF file")));
        };
        let mut reader = Reader(rest);
        match reader.u32()? {
            2 | 3 => {}
            version if matches!(version.swap_bytes(), 2 | 3) => {
                return Err("it is big-endian, which is not supported".to_owned());
            }
            version => return Err(format!("it is GGUF version {version}, and versions 2 and 3 are read")),
        }
        let tensor_count = reader.u64()?;
        let key_count = reader.u64()?;

        let mut alignment = DEFAULT_ALIGNMENT;
        let mut parts = 0;
        for _ in 0..key_count {
            let key = reader.string()?;
            let value_type = reader.u32()?;
            match key {
                b"general.alignment" => alignment = reader.number(value_bytes(value_type)?)?,
                b"split.count" => parts = reader.number(value_bytes(value_type)?)?,
                _ => reader.skip(value_type, 1, 0)?,
            }
        }
        if !alignment.is_power_of_two() {
            return Err(format!("it is damaged: its alignment is {alignment}"));
        }

        let listed = (0..tensor_count).map(|_| Listed::read(&mut reader)).collect::<Result<Vec<_>, _>>()?;
        let data_start = ((file.len() - reader.0.len()) as u64).next_multiple_of(alignment);
        let tensors = listed
            .into_iter()
            .map(|tensor| tensor.place(data_start, file.len()))
            .collect::<Result<_, _>>()?;
        Ok(Header { tensors, parts })
    }
}

impl Listed {
    fn read(reader: &mut Reader) -> Result<Listed, String> {
        let name = String::from_utf8_lossy(reader.string()?).into_owned();
        let rank = reader.u32()?;
        if rank > MAX_RANK {
            return Err(format!("it is damaged: `{name:.80}` has {rank} axes"));
        }
        let mut shape = (0..rank).map(|_| reader.u64()).collect::<Result<Vec<_>, _>>()?;
        shape.reverse();
        Ok(Listed { name, shape, type_number: reader.u32()?, offset: reader.u64()? })
    }

    fn place(self, data_start: u64, file_bytes: usize) -> Result<Entry, String> {
        let Listed { name, shape, type_number, offset } = self;
        let kind = tensor_type(type_number);
        let [length, block_bytes] = match &kind {
            Kind::Elements(dtype) => [1, dtype.size() as u64],
            Kind::Blocks(blocks) => [blocks.length, blocks.bytes].map(|size| size as u64),
            Kind::Unsupported(_) => [1, 0],
        };
        if !shape.last().unwrap_or(&1).is_multiple_of(length) {
            return Err(format!(
                "it is damaged: `{name:.80}` is {shape:?}, and its blocks have {length} weights"
            ));
        }
        let elements = shape.iter().fold(1u64, |count, &size| count.saturating_mul(size));
        let start = data_start.saturating_add(offset);
        let end = start.saturating_add((elements / length).saturating_mul(block_bytes));
        if end > file_bytes as u64 {
            return Err(format!("it is truncated: `{name:.80}` ends at byte {end}, and it has {file_bytes}"));
        }
        let shape = shape.into_iter().map(|size| usize::try_from(size).unwrap_or(usize::MAX)).collect();
        Ok(Entry { name, kind, shape, bytes: start as usize..end as usize })
    }
}
