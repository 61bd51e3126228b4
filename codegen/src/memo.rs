//! A map for the launch path. It only grows, so a reader takes no lock, writes no shared memory,
//! and gets a plain reference.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::OnceLock;

use arrayvec::ArrayVec;

const BRANCH_BITS: u32 = 3;

/// A quick hasher, which gives the same hashes in every run.
#[inline]
pub fn hasher() -> impl Hasher {
    foldhash::fast::FixedState::default().build_hasher()
}

/// Remembers a value for each key.
///
/// A key is the bytes that its `Hash` writes, so keys may borrow, and looking one up allocates nothing.
pub struct Memo<V> {
    root: Link<V>,
}

type Link<V> = OnceLock<Box<Entry<V>>>;

/// A node of a trie that branches on the key's hash.
struct Entry<V> {
    key: Box<[u8]>,
    value: V,
    children: [Link<V>; 1 << BRANCH_BITS],
}

/// On the stack, unless it is very long. `short` has the latest bytes.
#[derive(Default)]
struct KeyBytes {
    short: ArrayVec<u8, 1024>,
    long: Vec<u8>,
}

impl KeyBytes {
    #[inline]
    fn bytes(&mut self) -> &[u8] {
        if self.long.is_empty() {
            return &self.short;
        }
        self.spill(&[]);
        &self.long
    }

    #[cold]
    fn spill(&mut self, bytes: &[u8]) {
        self.long.extend(self.short.drain(..).chain(bytes.iter().copied()));
    }
}

impl Hasher for KeyBytes {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        if self.short.try_extend_from_slice(bytes).is_err() {
            self.spill(bytes);
        }
    }

    /// Only the bytes are wanted.
    fn finish(&self) -> u64 {
        0
    }
}

impl<V> Memo<V> {
    /// An empty one.
    pub const fn new() -> Memo<V> {
        Memo { root: OnceLock::new() }
    }

    /// The value for `key`, from `make` if there is none yet. Threads that miss together each call
    /// `make`, and all get the first value to arrive. An error is not remembered.
    #[inline]
    pub fn get_or_try<E>(&self, key: &impl Hash, make: impl FnOnce() -> Result<V, E>) -> Result<&V, E> {
        let mut bytes = KeyBytes::default();
        key.hash(&mut bytes);
        let bytes = bytes.bytes();
        self.find(bytes).or_else(|vacant| self.insert(vacant, bytes, make))
    }

    #[cold]
    fn insert<'m, E>(
        &'m self,
        mut link: &'m Link<V>,
        bytes: &[u8],
        make: impl FnOnce() -> Result<V, E>,
    ) -> Result<&'m V, E> {
        let mut entry = Box::new(Entry { key: bytes.into(), value: make()?, children: Default::default() });
        loop {
            let outcome = link.set(entry);
            match (self.find(bytes), outcome) {
                (Ok(value), _) => return Ok(value),
                (Err(vacant), Err(refused)) => (link, entry) = (vacant, refused),
                (Err(_), Ok(())) => unreachable!("an entry is found where it was just put"),
            }
        }
    }

    /// The value, or else the link where it belongs.
    #[inline]
    fn find(&self, key: &[u8]) -> Result<&V, &Link<V>> {
        let mut link = &self.root;
        let mut hash = None;
        while let Some(entry) = link.get() {
            if *entry.key == *key {
                return Ok(&entry.value);
            }
            let path = hash.get_or_insert_with(|| foldhash::fast::FixedState::default().hash_one(key));
            link = &entry.children[*path as usize % entry.children.len()];
            *path = path.rotate_right(BRANCH_BITS);
        }
        Err(link)
    }
}

impl<V> std::fmt::Debug for Memo<V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Memo")
    }
}

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Memo::new()
    }
}

#[cfg(test)]
mod tests {
    use super::Memo;

    #[test]
    fn racing_threads_agree_on_every_key() {
        let memo = Memo::default();
        let fill = |thread: u32| -> Vec<(u32, u32)> {
            (0..2000).map(|key| *memo.get_or_try(&key, || Ok::<_, ()>((key, thread))).unwrap()).collect()
        };
        let seen = std::thread::scope(|scope| {
            [0, 1, 2, 3].map(|n| scope.spawn(move || fill(n))).map(|t| t.join().unwrap())
        });
        assert!(seen.iter().all(|values| *values == seen[0]));
        assert!(seen[0].iter().map(|(key, _)| *key).eq(0..2000));
    }

    #[test]
    fn long_keys_are_told_apart_by_their_ends() {
        let memo = Memo::default();
        for last in [1, 2, 1] {
            assert_eq!(memo.get_or_try(&([0u64; 100], [0u64; 100], last), || Ok::<_, ()>(last)), Ok(&last));
        }
    }

    #[test]
    fn an_error_is_not_remembered() {
        let memo = Memo::default();
        assert_eq!(memo.get_or_try(&"key", || Err("no")), Err("no"));
        assert_eq!(memo.get_or_try(&"key", || Ok::<_, ()>(7)), Ok(&7));
    }
}
