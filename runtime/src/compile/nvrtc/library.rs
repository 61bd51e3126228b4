//! The calls into NVRTC, with the signatures of nvrtc.h.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::Path;
use std::{fmt, ptr};

use kernsmith_codegen::kernel::{Sku, Target};

use crate::bindings;
use crate::nvidia::{SharedLibrary, literal, matching};

type Program = *mut c_void;
type Status = c_int;
type Strings = *const *const c_char;

const SUCCESS: Status = 0;

bindings! {
    struct Calls {
        version = "nvrtcVersion" => fn(*mut c_int, *mut c_int) -> Status;
        count_targets = "nvrtcGetNumSupportedArchs" => fn(*mut c_int) -> Status;
        list_targets = "nvrtcGetSupportedArchs" => fn(*mut c_int) -> Status;
        create = "nvrtcCreateProgram"
            => fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> Status;
        compile = "nvrtcCompileProgram" => fn(Program, c_int, Strings) -> Status;
        destroy = "nvrtcDestroyProgram" => fn(*mut Program) -> Status;
    }
}

bindings! {
    /// The two calls that fetch one of a program's outputs.
    struct OutputCalls(name: &str) {
        size = format!("nvrtcGet{name}Size") => fn(Program, *mut usize) -> Status;
        contents = format!("nvrtcGet{name}") => fn(Program, *mut u8) -> Status;
    }
}

/// A loaded NVRTC.
pub(super) struct NvrtcLibrary {
    pub version: (c_int, c_int),
    pub targets: Vec<Target>,
    calls: Calls,
    log: OutputCalls,
    ptx: OutputCalls,
    cubin: OutputCalls,
}

/// What a compile produces.
#[derive(Debug)]
pub(in crate::compile) struct Output {
    pub log: String,
    pub ptx: String,
    pub cubin: Vec<u8>,
}

impl NvrtcLibrary {
    pub fn open(path: &Path) -> Result<NvrtcLibrary, String> {
        // NVRTC opens its builtins by bare name, which finds them only if they are loaded already.
        let pattern = if cfg!(windows) { "nvrtc-builtins64_*.dll" } else { "libnvrtc-builtins.so.*" };
        let builtins = matching(&format!("{}/{pattern}", literal(path.parent().unwrap_or(path))));
        // SAFETY: these are NVIDIA's libraries, or what the user named as such. Each pointer is to a local that has
        // room for the answer.
        unsafe {
            for file in builtins {
                _ = SharedLibrary::open(&file);
            }
            let library = SharedLibrary::open(path)?;
            let calls = Calls::bind(&library)?;
            let mut version = (0, 0);
            (calls.version)(&mut version.0, &mut version.1);
            let mut count = 0;
            (calls.count_targets)(&mut count);
            let mut capabilities = vec![0; count as usize];
            (calls.list_targets)(capabilities.as_mut_ptr());
            Ok(NvrtcLibrary {
                version,
                targets: capabilities.into_iter().map(|capability| Target::sm(capability as u32)).collect(),
                calls,
                log: OutputCalls::bind(&library, "ProgramLog")?,
                ptx: OutputCalls::bind(&library, "PTX")?,
                cubin: OutputCalls::bind(&library, "CUBIN")?,
            })
        }
    }

    /// The error is the compiler's log.
    pub fn compile(&self, sku: &Sku, options: &[&str]) -> Result<Output, String> {
        let (names, texts): (Vec<&str>, Vec<&str>) = sku.headers().unzip();
        let names = CStrings::new(&names)?;
        let texts = CStrings::new(&texts)?;
        let options = CStrings::new(options)?;
        let source = CStrings::new(&[sku.source(), "generated.cu"])?;
        let mut program = ptr::null_mut();
        // SAFETY: the strings outlive the program, the counts are the arrays' own, and the program is
        // destroyed once, after its last use.
        unsafe {
            let [text, name] = [source.pointers[0], source.pointers[1]];
            let status = (self.calls.create)(
                &mut program,
                text,
                name,
                names.count(),
                texts.pointers.as_ptr(),
                names.pointers.as_ptr(),
            );
            if status != SUCCESS {
                return Err(format!("NVRTC could not create a program: error {status}"));
            }
            let status = (self.calls.compile)(program, options.count(), options.pointers.as_ptr());
            let text = |calls: &OutputCalls| {
                String::from_utf8_lossy(&calls.fetch(program)).trim_end_matches(['\0', '\n']).to_owned()
            };
            let outcome = match (status, text(&self.log)) {
                (SUCCESS, log) => Ok(Output { log, ptx: text(&self.ptx), cubin: self.cubin.fetch(program) }),
                (_, log) if log.is_empty() => Err(format!("NVRTC error {status}")),
                (_, log) => Err(log),
            };
            (self.calls.destroy)(&mut program);
            outcome
        }
    }
}

impl OutputCalls {
    /// # Safety
    /// The program must be alive.
    unsafe fn fetch(&self, program: Program) -> Vec<u8> {
        let mut size = 0;
        // SAFETY: the caller vouches for the program, and the buffer has the size that NVRTC asks for.
        unsafe {
            (self.size)(program, &mut size);
            let mut bytes = vec![0; size];
            if size > 0 {
                (self.contents)(program, bytes.as_mut_ptr());
            }
            bytes
        }
    }
}

/// An array of C strings.
struct CStrings {
    pointers: Vec<*const c_char>,
    _owners: Vec<CString>,
}

impl CStrings {
    fn new(texts: &[&str]) -> Result<CStrings, String> {
        let owners: Result<Vec<CString>, _> = texts.iter().map(|&text| CString::new(text)).collect();
        let owners = owners.map_err(|_| "the source holds a NUL character".to_owned())?;
        Ok(CStrings { pointers: owners.iter().map(|owner| owner.as_ptr()).collect(), _owners: owners })
    }

    fn count(&self) -> c_int {
        self.pointers.len() as c_int
    }
}

impl fmt::Display for NvrtcLibrary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NVRTC {}.{}", self.version.0, self.version.1)
    }
}
