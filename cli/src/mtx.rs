//! Matrix Market's `.mtx` files, plain or packed by gzip.
//!
//! No size in a header is allocated for: a matrix grows with the lines that are really there.

use std::collections::HashSet;
use std::io::Read;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::read::MultiGzDecoder;
use kernsmith::{Complex64, DType};

/// How many more rows or columns than entries a file can claim.
const MAX_EMPTY_LINES: usize = 1 << 20;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
/// A gzip file may unpack to this many times its size, or to `ALWAYS_UNPACKED` bytes if that is more.
const MAX_GROWTH: usize = 100;
const ALWAYS_UNPACKED: usize = 1 << 26;
/// Below this, an `f64` holds every integer.
const MAX_FLOAT_INDEX: f64 = 9e15;
const MAX_QUOTED_CHARS: usize = 40;
const BANNER: &str = "%%MatrixMarket matrix coordinate real general";

/// A file's entries, with those that its symmetry implies.
pub struct Matrix {
    pub shape: [usize; 2],
    /// Whether the file lists coordinates, and not every element.
    pub is_sparse: bool,
    pub dtype: DType,
    /// Each entry's row and column, from 0.
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
    pub values: Vec<Complex64>,
    /// The positions that entries have been mirrored to.
    mirrored: HashSet<[usize; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Real,
    Complex,
    Pattern,
}

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

struct Banner {
    is_sparse: bool,
    field: Field,
    symmetry: Symmetry,
}

/// Whether a file is gzip's, or text that starts as a comment does, whatever its name.
pub fn is_meant(file: &[u8]) -> bool {
    file.starts_with(GZIP_MAGIC) || file.iter().find(|byte| byte.is_ascii_graphic()) == Some(&b'%')
}

pub fn parse(file: &[u8]) -> Result<Matrix> {
    if file.starts_with(GZIP_MAGIC) { parse_text(&unpacked(file)?) } else { parse_text(file) }
}

fn unpacked(file: &[u8]) -> Result<Vec<u8>> {
    let limit = file.len().saturating_mul(MAX_GROWTH).max(ALWAYS_UNPACKED);
    let mut text = vec![];
    MultiGzDecoder::new(file)
        .take(limit as u64 + 1)
        .read_to_end(&mut text)
        .context("its gzip data are damaged")?;
    ensure!(
        text.len() <= limit,
        "it unpacks to more than the limit of {limit} bytes for its size; unpack it first"
    );
    Ok(text)
}

fn parse_text(file: &[u8]) -> Result<Matrix> {
    ensure!(
        ![GZIP_MAGIC, b"BZh", b"PK"].iter().any(|magic| file.starts_with(magic)),
        "it is compressed, and not by gzip alone; unpack it first"
    );
    let text = normalized(&encoding_rs::UTF_8.decode(file).0);
    let mut lines =
        text.split(['\n', '\r']).map(str::trim).zip(1usize..).filter(|(line, _)| !line.is_empty());
    let at = |number: usize| move || format!("line {number}");

    let (first, banner_line) = lines.next().context("it is empty")?;
    let banner = Banner::parse(first).with_context(at(banner_line))?;
    let mut lines =
        lines.map(|(line, number)| (words(line), number)).filter(|(words, _)| words.clone().count() > 0);
    let (sizes, size_line) =
        lines.next().with_context(|| format!("line {banner_line}: no line of sizes follows the banner"))?;
    let (shape, promised) = banner.sizes(sizes, text.len()).with_context(at(size_line))?;

    let dtype = if banner.field == Field::Complex { DType::C64 } else { DType::F64 };
    let mut matrix = Matrix {
        shape,
        is_sparse: banner.is_sparse,
        dtype,
        rows: vec![],
        columns: vec![],
        values: vec![],
        mirrored: HashSet::new(),
    };
    let mut places = banner.places(shape);
    let mut last_line = size_line;
    for found in 0..promised {
        let (words, number) = lines.next().with_context(|| {
            format!("line {last_line}: the file ends after {found} of the {promised} entries that line {size_line} promises")
        })?;
        let place = if banner.is_sparse { None } else { places.next() };
        matrix.add(&banner, words, place).with_context(at(number))?;
        last_line = number;
    }
    match lines.next() {
        Some((_, number)) => {
            bail!("line {number}: there is more than the {promised} entries that line {size_line} promises")
        }
        None => Ok(matrix),
    }
}

/// With one character at the end of each line, and a plus where Fortran leaves a blank in an exponent.
fn normalized(text: &str) -> String {
    let mut bytes = text.replace("\r\n", "\n").into_bytes();
    for at in 3..bytes.len() {
        if let [b'0'..=b'9' | b'.', b'E' | b'e' | b'D' | b'd', blank @ b' ', b'0'..=b'9'] =
            &mut bytes[at - 3..=at]
        {
            *blank = b'+';
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// What stands before any comment. DOS ends a file with 0x1a.
fn words(line: &str) -> impl Iterator<Item = &str> + Clone {
    line.split(['%', '\x1a']).next().unwrap_or(line).split_whitespace()
}

/// A word of the file, short enough for a message.
fn quoted(word: &str) -> String {
    format!("{:?}", word.chars().take(MAX_QUOTED_CHARS).collect::<String>())
}

impl Banner {
    fn parse(line: &str) -> Result<Banner> {
        ensure!(!line.starts_with("version https://git-lfs"), "it is a Git LFS pointer; run `git lfs pull`");
        let lower = line.trim_start_matches('%').to_lowercase();
        let ["matrixmarket", "matrix", format, field, symmetry] =
            words(&lower).take(6).collect::<Vec<_>>()[..]
        else {
            bail!("it must be a banner such as `{BANNER}`, not {}", quoted(line));
        };
        let is_sparse = match format {
            "coordinate" => true,
            "array" => false,
            other => bail!("the format is {}; it must be coordinate or array", quoted(other)),
        };
        let field = match field {
            "real" | "double" | "integer" | "unsigned-integer" => Field::Real,
            "complex" => Field::Complex,
            "pattern" if is_sparse => Field::Pattern,
            other => bail!(
                "the field is {}; it must be real, integer, complex, or with coordinates pattern",
                quoted(other)
            ),
        };
        let symmetry = match symmetry {
            "general" => Symmetry::General,
            "symmetric" => Symmetry::Symmetric,
            "skew-symmetric" => Symmetry::Skew,
            "hermitian" => Symmetry::Hermitian,
            other => bail!(
                "the symmetry is {}; it must be general, symmetric, skew-symmetric or hermitian",
                quoted(other)
            ),
        };
        Ok(Banner { is_sparse, field, symmetry })
    }

    /// The shape, and how many entries are listed.
    fn sizes<'a>(
        &self,
        words: impl Iterator<Item = &'a str>,
        file_bytes: usize,
    ) -> Result<([usize; 2], usize)> {
        let (rows, columns, entries) =
            match (self.is_sparse, &words.take(4).map(whole).collect::<Result<Vec<_>>>()?[..]) {
                (true, &[rows, columns, entries]) => (rows, columns, entries),
                (false, &[rows, columns]) => match (self.symmetry, rows.saturating_mul(columns)) {
                    (Symmetry::General, all) => (rows, columns, all),
                    (Symmetry::Skew, all) => (rows, columns, all.saturating_sub(rows) / 2),
                    (_, all) => (rows, columns, all.saturating_add(rows) / 2),
                },
                (true, _) => bail!("it must have the numbers of rows, columns and entries"),
                (false, _) => bail!("it must have the numbers of rows and columns"),
            };
        ensure!(
            self.symmetry == Symmetry::General || rows == columns,
            "a matrix of {rows} x {columns} can have no symmetry"
        );
        ensure!(
            entries <= file_bytes,
            "it promises {entries} entries, and the whole file has {file_bytes} bytes"
        );
        ensure!(
            rows.max(columns) <= 2 * entries + MAX_EMPTY_LINES,
            "{rows} x {columns} with {entries} entries is over the limit of {MAX_EMPTY_LINES} empty rows or columns"
        );
        Ok(([rows, columns], entries))
    }

    /// Where the elements of an array go: down each column, and with a symmetry only the lower triangle.
    fn places(&self, [rows, columns]: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
        let top = |column: usize| match self.symmetry {
            Symmetry::General => 0,
            Symmetry::Skew => column + 1,
            _ => column,
        };
        (0..columns).flat_map(move |column| (top(column)..rows).map(move |row| [row, column]))
    }
}

impl Matrix {
    /// Reads one entry, whose coordinates come first unless its place is known.
    fn add<'a>(
        &mut self,
        banner: &Banner,
        mut words: impl Iterator<Item = &'a str> + Clone,
        place: Option<[usize; 2]>,
    ) -> Result<()> {
        let parts = match banner.field {
            Field::Pattern => 0,
            Field::Real => 1,
            Field::Complex => 2,
        };
        let expected = parts + if place.is_none() { 2 } else { 0 };
        let found = words.clone().count();
        ensure!(
            found == expected,
            "the count of numbers in an entry is {expected}, and this line has {found}"
        );
        let mut index = |axis: usize| {
            let index = whole(words.next().unwrap_or_default())?;
            let size = self.shape[axis];
            ensure!(
                (1..=size).contains(&index),
                "{} {index} is not from 1 to {size}",
                ["row", "column"][axis]
            );
            Ok(index - 1)
        };
        let [row, column] = if let Some(place) = place { place } else { [index(0)?, index(1)?] };
        let re = words.next().map_or(Ok(1.0), real)?;
        let im = words.next().map_or(Ok(0.0), real)?;
        let value = Complex64::new(re, im);

        let mirrored = match banner.symmetry {
            Symmetry::General => None,
            Symmetry::Symmetric => Some(value),
            Symmetry::Skew => Some(-value),
            Symmetry::Hermitian => Some(value.conj()),
        };
        ensure!(
            row != column || banner.symmetry != Symmetry::Skew || value == Complex64::ZERO,
            "a skew-symmetric matrix has only zeros on its diagonal"
        );
        let mirrored = mirrored.filter(|_| row != column).map(|value| (column, row, value));
        if mirrored.is_some() && banner.is_sparse {
            ensure!(
                !self.mirrored.contains(&[row, column]),
                "an earlier entry already stands for this one; list one triangle, or call the matrix general"
            );
            self.mirrored.insert([column, row]);
        }
        for (row, column, value) in [(row, column, value)].into_iter().chain(mirrored) {
            self.rows.push(row);
            self.columns.push(column);
            self.values.push(value);
        }
        Ok(())
    }
}

/// Some programs write indices as floats.
fn whole(word: &str) -> Result<usize> {
    let float = || {
        real(word).ok().filter(|x| x.fract() == 0.0 && (0.0..MAX_FLOAT_INDEX).contains(x)).map(|x| x as usize)
    };
    word.parse().ok().or_else(float).ok_or_else(|| anyhow!("{} is not a size or an index", quoted(word)))
}

/// Fortran marks an exponent with D or Q, or with its sign alone if it has three digits.
fn real(word: &str) -> Result<f64> {
    let fortran = || match word.split_once(['d', 'D', 'q', 'Q']) {
        Some((digits, exponent)) => format!("{digits}e{exponent}").parse().ok(),
        None => {
            let (digits, exponent) = word.split_at(word.rfind(['+', '-'])?);
            format!("{digits}e{exponent}").parse().ok().filter(|_| digits.contains('.'))
        }
    };
    word.parse().ok().or_else(fortran).ok_or_else(|| {
        let advice =
            if word.contains(',') { "; write a decimal point, and spaces between numbers" } else { "" };
        anyhow!("{} is not a number{advice}", quoted(word))
    })
}
