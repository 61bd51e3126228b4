//! Opening a library, and binding its functions.

use std::error::Error as _;
use std::mem::ManuallyDrop;
use std::path::Path;

/// An open library. It is never unloaded, which NVIDIA's do not survive.
pub struct SharedLibrary(ManuallyDrop<libloading::Library>);

impl SharedLibrary {
    /// The error is the loader's message.
    ///
    /// # Safety
    /// Its initialisers must be sound to run.
    pub unsafe fn open(file: &Path) -> Result<SharedLibrary, String> {
        // SAFETY: the caller vouches for the file.
        let library = unsafe { libloading::Library::new(file.as_os_str()) };
        library
            .map(|library| SharedLibrary(ManuallyDrop::new(library)))
            .map_err(|error| loader_message(&error))
    }

    /// The error names the symbol.
    ///
    /// # Safety
    /// `F` must be the function's type.
    pub unsafe fn function<F: Copy>(&self, symbol: &str) -> Result<F, String> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        let found = unsafe { self.0.get::<F>(symbol) };
        found.map(|function| *function).map_err(|_| format!("it has no {symbol}"))
    }

    /// Fails with the first of these that it lacks.
    pub(crate) fn require(&self, symbols: &[&str]) -> Result<(), String> {
        // SAFETY: none is called.
        symbols.iter().try_for_each(|symbol| unsafe { self.function::<extern "C" fn()>(symbol) }.map(drop))
    }
}

/// libloading keeps the loader's own words in the error's source.
pub(crate) fn loader_message(error: &libloading::Error) -> String {
    error.source().map_or_else(|| error.to_string(), ToString::to_string)
}

/// Declares a struct of a library's functions, with an `unsafe fn bind(library, arguments..)` that finds them all.
#[doc(hidden)]
#[macro_export]
macro_rules! bindings {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident $(($($argument:ident: $type:ty),*))? {
            $($field:ident = $symbol:expr => fn($($parameter:ty),* $(,)?) -> $result:ty;)*
        }
    ) => {
        $(#[$attribute])*
        $visibility struct $name {
            $(pub $field: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl $name {
            /// # Safety
            /// The library must be the one that these signatures are for.
            unsafe fn bind(
                library: &$crate::nvidia::SharedLibrary $($(, $argument: $type)*)?
            ) -> ::std::result::Result<$name, String> {
                // SAFETY: the caller vouches for the library.
                unsafe { Ok($name { $($field: library.function(&$symbol)?,)* }) }
            }
        }
    };
}
