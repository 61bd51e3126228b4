//! Gathers the declarations that a shader's `main` reaches, as WGSL has neither `#include` nor generics.
//!
//! A file of the prelude may start with a line such as `// For: f32 f64`. Its declarations whose names end in `_T` then
//! stand for one of each dtype, such as `add_f32`. A declaration that has that very name comes first.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use kernsmith_templates::wgsl;

use super::ops::{code_type, value_type};
use crate::dtype::{DType, Kind};
use crate::kernel::{Header, Source};

/// The one header of a shader. It goes before the text.
pub const PRELUDE: &str = "prelude.wgsl";
/// What that starts with if the shader computes in `f64`.
pub const NEEDS_DOUBLES: &str = "enable wgpu_f64;";

const ENTRY: &str = "main";
const KEYWORDS: [&str; 6] = ["fn ", "struct ", "const ", "alias ", "override ", "var<"];

/// One at the top level, with the comment and the attributes above it.
struct Declaration<'a> {
    name: &'a str,
    text: String,
}

/// The prelude's, by their names and the dtypes that they are for.
type Library = HashMap<(&'static str, Option<DType>), String>;

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let mut library = Library::new();
    for (_, file) in wgsl::PRELUDE {
        let listed = file.lines().next().and_then(|line| line.strip_prefix("// For:")).unwrap_or_default();
        let dtypes: Vec<DType> = listed.split_whitespace().filter_map(|name| name.parse().ok()).collect();
        for Declaration { name, text } in declarations(file) {
            match name.strip_suffix("_T") {
                Some(stem) => library.extend(dtypes.iter().map(|&dtype| ((stem, Some(dtype)), text.clone()))),
                None => _ = library.insert((name, None), text),
            }
        }
    }
    library
});

/// The shader of `text`, without what it does not use.
pub(super) fn link(text: &str) -> Source {
    let own = declarations(text);
    let own_texts: HashMap<&str, &str> = own.iter().map(|own| (own.name, &own.text[..])).collect();
    let mut reached = HashSet::from([ENTRY.to_owned()]);
    let mut pending = vec![ENTRY.to_owned()];
    let mut prelude = vec![];
    while let Some(name) = pending.pop() {
        let mut follow = |text: &str| {
            let new =
                mentions(text).filter(|&name| !reached.contains(name) && reached.insert(name.to_owned()));
            pending.extend(new.map(str::to_owned));
        };
        if let Some(text) = own_texts.get(&name[..]) {
            follow(text);
        } else if let Some(text) = from_library(&name) {
            follow(&text);
            prelude.push(text);
        }
    }

    if reached.contains("f64") {
        prelude.insert(0, wgsl::NATIVE_DOUBLE.to_owned());
    } else if ["Double", "to_bits_f64", "from_bits_f64"].iter().any(|&name| reached.contains(name)) {
        prelude.insert(0, wgsl::CARRIED_DOUBLE.to_owned());
    }
    let used = own.iter().filter(|own| reached.contains(own.name));
    Source {
        entry: ENTRY.to_owned(),
        text: used.map(|own| &own.text[..]).collect::<Vec<_>>().join("\n"),
        headers: vec![Header { name: PRELUDE.into(), text: prelude.join("\n").into() }],
    }
}

/// Each starts in the first column.
fn declarations(text: &str) -> Vec<Declaration<'_>> {
    let mut declarations: Vec<Declaration> = vec![];
    let mut above = String::new();
    for line in text.lines() {
        if line.trim().is_empty() {
            above.clear();
        } else if line.starts_with(['/', '@']) {
            above.extend([line, "\n"]);
        } else if let Some(rest) = KEYWORDS.iter().find_map(|keyword| line.strip_prefix(keyword)) {
            let named =
                if line.starts_with("var<") { rest.split_once('>').unwrap_or_default().1 } else { rest };
            let name = mentions(named).next().unwrap_or_default();
            declarations.push(Declaration { name, text: std::mem::take(&mut above) + line + "\n" });
        } else if let Some(last) = declarations.last_mut() {
            last.text.extend([line, "\n"]);
        }
    }
    declarations
}

fn is_separator(character: char) -> bool {
    !character.is_ascii_alphanumeric() && character != '_'
}

/// The words of some code, but for its comments and the names of members.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().filter_map(|line| line.split("//").next());
    let paths = code.flat_map(|line| line.split(|character| is_separator(character) && character != '.'));
    paths.filter_map(|path| path.split('.').next()).filter(|word| !word.is_empty())
}

fn from_library(name: &str) -> Option<String> {
    let library: &HashMap<(&str, Option<DType>), String> = &LIBRARY;
    library.get(&(name, None)).cloned().or_else(|| {
        let (stem, suffix) = name.rsplit_once('_')?;
        let dtype = *DType::ALL.iter().find(|dtype| dtype.name() == suffix)?;
        Some(instantiate(library.get(&(stem, Some(dtype)))?, dtype))
    })
}

fn instantiate(generic: &str, dtype: DType) -> String {
    let arithmetic_type = |dtype: DType| if dtype == DType::F64 { "f64" } else { value_type(dtype) };
    let replace = |piece: &str| {
        let word = piece.trim_end_matches(is_separator);
        let replaced = match (word, word.rsplit_once('_')) {
            ("T", _) => arithmetic_type(dtype).to_owned(),
            ("R", _) => arithmetic_type(dtype.real_part()).to_owned(),
            ("CODE", _) => code_type(dtype).to_owned(),
            ("WIDTH", _) => format!("{}u", 8 * dtype.size()),
            ("SIGNED", _) => (dtype.kind() == Kind::Signed).to_string(),
            (_, Some((stem, "T"))) => format!("{stem}_{dtype}"),
            (_, Some((stem, "R"))) => format!("{stem}_{}", dtype.real_part()),
            _ => word.to_owned(),
        };
        replaced + &piece[word.len()..]
    };
    generic.split_inclusive(is_separator).map(replace).collect()
}
