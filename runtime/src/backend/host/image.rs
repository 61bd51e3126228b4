//! Where the loader has put a kernel's library.

use std::ops::Range;

#[derive(Clone)]
pub(super) struct Image {
    /// What its addresses are offset by.
    pub base: usize,
    /// Its code, constants and statics.
    pub loaded: Range<usize>,
    /// This thread's copy of its thread-local variables, which are the kernel's static shared memory.
    pub thread_locals: Range<usize>,
}

#[cfg(target_os = "linux")]
impl Image {
    pub fn containing(address: usize) -> Option<Image> {
        struct Query {
            address: usize,
            found: Option<Image>,
        }

        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            query: *mut libc::c_void,
        ) -> libc::c_int {
            // SAFETY: the loader passes a valid description.
            let info = unsafe { &*info };
            // SAFETY: it has that many headers.
            let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
            // SAFETY: the pointer is the one that `containing` gave.
            let Query { address, found } = unsafe { &mut *query.cast::<Query>() };
            let base = info.dlpi_addr as usize;
            let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
            let start = of_type(libc::PT_LOAD).map(|header| base + header.p_vaddr as usize).min();
            let end =
                of_type(libc::PT_LOAD).map(|header| base + (header.p_vaddr + header.p_memsz) as usize).max();
            let loaded = start.unwrap_or(0)..end.unwrap_or(0);
            let locals = info.dlpi_tls_data.expose_provenance();
            let local_bytes = of_type(libc::PT_TLS)
                .filter(|_| locals != 0)
                .map(|header| header.p_memsz as usize)
                .sum::<usize>();
            *found = loaded.contains(address).then(|| Image {
                base,
                loaded,
                thread_locals: locals..locals + local_bytes,
            });
            found.is_some().into()
        }

        let mut query = Query { address, found: None };
        // SAFETY: the callback gets back the type that is passed here.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut query).cast()) };
        query.found
    }
}

#[cfg(not(target_os = "linux"))]
impl Image {
    pub fn containing(_: usize) -> Option<Image> {
        None
    }
}
