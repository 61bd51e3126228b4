//! Where the members of a C++ type lie, and the assertions that hold a kernel to that.

/// The size and alignment of a C++ type, and its members' names and offsets.
///
/// [`parameters!`](crate::parameters) makes these. Build one by hand for a struct whose members are only known
/// at run time.
#[derive(Clone, Debug)]
pub struct TypeLayout {
    size: usize,
    alignment: usize,
    kind: Kind,
}

#[derive(Clone, Debug)]
enum Kind {
    Opaque,
    Pointer,
    Array(Box<TypeLayout>),
    Struct(Vec<Member>),
}

#[derive(Clone, Debug)]
struct Member {
    name: String,
    offset: usize,
    layout: TypeLayout,
}

impl TypeLayout {
    /// A number, or anything else that is no pointer and is not looked into.
    pub fn opaque(size: usize, alignment: usize) -> TypeLayout {
        TypeLayout { size, alignment: alignment.max(1), kind: Kind::Opaque }
    }

    /// A pointer of any type.
    pub fn pointer() -> TypeLayout {
        TypeLayout { size: size_of::<u64>(), alignment: size_of::<u64>(), kind: Kind::Pointer }
    }

    /// `element[length]`.
    pub fn array(element: TypeLayout, length: usize) -> TypeLayout {
        TypeLayout {
            size: element.size.saturating_mul(length),
            alignment: element.alignment,
            kind: Kind::Array(Box::new(element)),
        }
    }

    /// A struct with these members in this order, padded as C pads them.
    pub fn of_members<Name: AsRef<str>>(members: impl IntoIterator<Item = (Name, TypeLayout)>) -> TypeLayout {
        let padded = |size: usize, alignment| size.checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
        let mut end = 0;
        let mut alignment = 1;
        let place = |(name, layout): (Name, TypeLayout)| {
            let offset = padded(end, layout.alignment);
            end = offset.saturating_add(layout.size);
            alignment = alignment.max(layout.alignment);
            // A C++ name may be a keyword of Rust.
            Member { name: name.as_ref().trim_start_matches("r#").to_owned(), offset, layout }
        };
        let members = members.into_iter().map(place).collect();
        TypeLayout { size: padded(end.max(1), alignment), alignment, kind: Kind::Struct(members) }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// See [`Parameter::assertions`](super::Parameter::assertions).
    pub fn assertions(&self, type_name: &str) -> String {
        let mut lines = vec![format!("KS_ASSERT_SIZE({}, {type_name});", self.size)];
        self.assert_parts(type_name, "", 0, &mut lines);
        lines.join("\n")
    }

    /// For what lies at `start`, and is reached from `type_name` by `path`.
    fn assert_parts(&self, type_name: &str, path: &str, start: usize, lines: &mut Vec<String>) {
        let mut assert_part = |part: &TypeLayout, path: String, offset: usize| {
            lines.push(match part.kind {
                Kind::Pointer => format!("KS_ASSERT_POINTER({path}, {offset}, {type_name});"),
                _ => format!("KS_ASSERT_MEMBER({path}, {offset}, {}, {type_name});", part.size),
            });
            part.assert_parts(type_name, &path, offset, lines);
        };
        match &self.kind {
            // The first element stands for all. C++ passes no array by itself.
            Kind::Array(element) if !path.is_empty() => assert_part(element, format!("{path}[0]"), start),
            Kind::Struct(members) => {
                let dot = if path.is_empty() { "" } else { "." };
                for Member { name, offset, layout } in members {
                    assert_part(layout, format!("{path}{dot}{name}"), start.saturating_add(*offset));
                }
            }
            _ => {}
        }
    }

    /// The alignment of a struct whose members have these.
    #[doc(hidden)]
    pub const fn strictest(mut alignments: &[usize]) -> usize {
        let mut strictest = 1;
        while let [first, rest @ ..] = alignments {
            if *first > strictest {
                strictest = *first;
            }
            alignments = rest;
        }
        strictest
    }
}
