//! Cuts a space that one dispatch cannot reach into pieces that it can.

use super::{Axis, Member, Source, Space};
use crate::wgsl::interface::{MAX_COUNT, MEMORY_BINDINGS};

/// A long axis is cut at a multiple of this, so that its pieces stay as aligned as it was.
const GRAIN: usize = 64;

impl<'a> Space<'a> {
    /// Gives `take` pieces that need no binding over `limit` bytes, as far as cutting the `walks` can make it so.
    pub fn in_pieces<E>(
        &self,
        walks: &[&str],
        limit: usize,
        take: &mut dyn FnMut(&Space<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.in_pieces_ignoring(walks, "", limit, take)
    }

    /// The same, as if the `ignored` walk had one place.
    pub fn in_pieces_ignoring<E>(
        &self,
        walks: &[&str],
        ignored: &str,
        limit: usize,
        take: &mut dyn FnMut(&Space<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(axis) = self.axis_to_cut(walks, ignored, limit) else { return take(self) };
        let size = self.axes[axis].size;
        let middle = if size > 2 * GRAIN { (size / 2).next_multiple_of(GRAIN) } else { size / 2 };
        [0..middle, middle..size]
            .into_iter()
            .try_for_each(|places| self.slice(axis, places).in_pieces_ignoring(walks, ignored, limit, take))
    }

    fn axis_to_cut(&self, walks: &[&str], ignored: &str, limit: usize) -> Option<usize> {
        let can_be_cut = |&axis: &usize| self.axes[axis].size > 1 && walks.contains(&self.axes[axis].walk);
        let candidates = (0..self.axes.len()).filter(can_be_cut);
        if walks.iter().map(|walk| self.count(walk)).fold(1, usize::saturating_mul) > MAX_COUNT {
            return candidates.max_by_key(|&axis| self.axes[axis].size);
        }

        let reach = |member: &Member| self.reach(member, |axis: &Axis| axis.walk != ignored).1;
        let bytes = |member: &Member| match member.source {
            Source::Memory(_) => reach(member).saturating_mul(member.dtype.size()),
            Source::Table(table) => table.layout.span().len() * member.dtype.size(),
            _ => 0,
        };
        let sizes = self.members.iter().map(bytes).filter(|&bytes| bytes > 0);
        let is_crowded =
            sizes.clone().count() > MEMORY_BINDINGS && sizes.fold(0, usize::saturating_add) > limit;
        let is_too_large = |member: &&Member| match member.source {
            Source::Memory(_) => is_crowded || bytes(member) > limit,
            Source::Counter(_) => reach(member) > MAX_COUNT,
            _ => false,
        };
        let member = self.members.iter().filter(is_too_large).max_by_key(|member| reach(member))?;
        let extent = |axis: usize| {
            (self.axes[axis].size - 1) as u128 * u128::from(member.strides[axis].unsigned_abs())
        };
        candidates.filter(|&axis| extent(axis) > 0).max_by_key(|&axis| extent(axis))
    }
}
