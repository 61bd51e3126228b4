//! Which operands a kernel reads where they lie, and what must go before it for the others.

use arrayvec::ArrayVec;

use super::routing::Gathering;
use super::{Choice, Code, Conversion, Matrix, Product, Scaling, Side, Transfer};
use crate::op::OpError;

impl Product<'_> {
    /// If the kernel cannot multiply a side's codes, or fetch them where they lie, puts room for others in their
    /// place. It returns what must fill that, for A and for B. `allocate` gives the address of some bytes of workspace.
    pub fn relocate(
        &mut self,
        choice: Choice,
        mut allocate: impl FnMut(usize) -> u64,
    ) -> Result<[Option<Matrix>; 2], OpError> {
        let mut given = [None; 2];
        for side in [Side::B, Side::A] {
            let code = self.codes_read(choice)[side as usize];
            let is_turned =
                matches!(choice, Choice::Hopper(tile) if tile.turned(self)[side as usize].is_some());
            // A follows the order that B has by now.
            let order = self.b.column_order.filter(|_| side == Side::A);
            let matrix = if side == Side::A { &mut self.a } else { &mut self.b };
            let stays = |matrix: &Matrix| {
                matrix.format.code == code && order.is_none() && (matrix.is_aligned() || is_turned)
            };
            if let Some(batch) = &mut self.batch {
                let is_plain = matrix.format.scaling == Scaling::None && !code.is_for_weights();
                let reads_in_place = is_plain && stays(matrix) && !matches!(choice, Choice::Split(..));
                batch.locate(side, matrix, reads_in_place, &mut allocate)?;
            }
            given[side as usize] =
                (!stays(matrix)).then(|| Product::make_room(matrix, code, order, &mut allocate));
        }
        Ok(given)
    }

    /// What a wgmma kernel needs to gather the rows that are picked, unless a launch before it must.
    pub(super) fn gathering_in_kernel(&self) -> Option<Gathering> {
        self.gather.filter(|gather| gather.code() == self.wgmma_codes()[0])?.in_kernel()
    }

    /// The codes that a kernel reads, for A and for B.
    fn codes_read(&self, choice: Choice) -> [Code; 2] {
        let [a, b] = self.formats().map(|format| format.code);
        match choice {
            Choice::Hopper(_) => self.wgmma_codes(),
            // Only B's columns can be in another order.
            Choice::Direct(_) | Choice::Split(..) => [if a.is_for_weights() { Code::F32 } else { a }, b],
            Choice::Portable(_) if !a.is_for_weights() => [a, b],
            Choice::Portable(_) | Choice::Mixed(_) => [self.half(), b],
        }
    }

    /// Gives the matrix these codes, this order of columns and aligned rows, and gives it back as it was.
    fn make_room(
        matrix: &mut Matrix,
        code: Code,
        order: Option<u64>,
        allocate: impl FnOnce(usize) -> u64,
    ) -> Matrix {
        let given = *matrix;
        if given.format.code != code {
            *matrix = given.with_scales_if(Scaling::is_stepped).relocated(code, allocate);
            matrix.column_order = None;
            return given.with_scales_if(|scaling| !scaling.is_stepped());
        }
        *matrix = given.relocated(code, allocate);
        matrix.column_order = order.or(given.column_order);
        given
    }

    /// What a batch's other operands need before anything else, and after it.
    pub fn transfers(&self) -> [&[Transfer]; 2] {
        self.batch.as_ref().map_or([&[]; 2], |batch| [&batch.before, &batch.after].map(Vec::as_slice))
    }

    /// What must run before `relocate`'s operands are filled.
    pub fn gathering(&self, choice: Choice) -> ArrayVec<Conversion, 2> {
        let is_left = matches!(choice, Choice::Hopper(_)) && self.gathering_in_kernel().is_some();
        let copying = self.gather.filter(|_| !is_left).map(|gather| gather.copying());
        self.gather.map(|gather| gather.picking()).into_iter().chain(copying).collect()
    }

    /// What must run before its kernel, if it has groups.
    pub fn listing(&self, choice: Choice) -> Option<Conversion> {
        self.groups.map(|groups| groups.listing(choice.slab_height()))
    }
}
