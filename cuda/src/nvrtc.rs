//! The NVRTC library.
//!
//! It is opened by path because cudarc only tries fixed names, of the one CUDA version that it
//! was built for, on the loader's path.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;

use libloading::Library;

use crate::{Toolkit, Unavailable};

type Program = *mut c_void;
type Texts = *const *const c_char;

/// The two functions that copy one result out of a program.
struct Getter {
    size: unsafe extern "C" fn(Program, *mut usize) -> c_int,
    copy: unsafe extern "C" fn(Program, *mut u8) -> c_int,
}

pub(crate) struct Nvrtc {
    pub version: String,
    /// The compute capabilities that it compiles for, such as 90, in rising order. Before CUDA 11.2 it does not tell.
    pub architectures: Vec<c_int>,
    numbers: (c_int, c_int),
    create: unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    add_name: unsafe extern "C" fn(Program, *const c_char) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> c_int,
    lowered_name: unsafe extern "C" fn(Program, *const c_char, *mut *const c_char) -> c_int,
    error_text: unsafe extern "C" fn(c_int) -> *const c_char,
    log: Getter,
    ptx: Getter,
    cubin: Getter,
}

pub(crate) struct Request<'a> {
    pub name: &'a str,
    pub source: &'a str,
    /// Name and text.
    pub headers: &'a [(&'a str, &'a str)],
    pub name_expression: &'a str,
    /// A second kernel, which is wanted only for its mangled name.
    pub probe_expression: Option<&'a str>,
    pub options: &'a [String],
    pub machine_code: bool,
}

pub(crate) struct Output {
    /// Empty if it was not asked for, or if the architecture is a virtual one.
    pub cubin: Vec<u8>,
    pub symbol: String,
    pub probe_symbol: Option<String>,

    pub ptx: Vec<u8>,
    pub log: String,
}

impl Nvrtc {
    pub(crate) fn load(toolkit: &Toolkit) -> Result<Self, Unavailable> {
        Self::open(toolkit).map_err(|error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Unavailable(format!("NVRTC at {} cannot be used: {cause}", toolkit.library.display()))
        })
    }

    fn open(toolkit: &Toolkit) -> Result<Self, libloading::Error> {
        // SAFETY: these are NVIDIA's libraries, and each type is the one in nvrtc.h. They are
        // never unloaded, so the pointers stay valid.
        unsafe {
            toolkit.builtins().for_each(|path| std::mem::forget(Library::new(&path)));
            let library: &Library = Box::leak(Box::new(Library::new(&toolkit.library)?));
            let getter = |what: &str| {
                let size = *library.get(format!("nvrtcGet{what}Size"))?;
                Ok::<_, libloading::Error>(Getter { size, copy: *library.get(format!("nvrtcGet{what}"))? })
            };
            let (mut major, mut minor) = (0, 0);
            library.get::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion")?(
                &mut major, &mut minor,
            );
            Ok(Self {
                version: format!("{major}.{minor}"),
                architectures: architectures(library),
                numbers: (major, minor),
                create: *library.get("nvrtcCreateProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                add_name: *library.get("nvrtcAddNameExpression")?,
                compile: *library.get("nvrtcCompileProgram")?,
                lowered_name: *library.get("nvrtcGetLoweredName")?,
                error_text: *library.get("nvrtcGetErrorString")?,
                log: getter("ProgramLog")?,
                ptx: getter("PTX")?,
                cubin: getter("CUBIN")?,
            })
        }
    }

    pub(crate) fn is_at_least(&self, major: c_int, minor: c_int) -> bool {
        self.numbers >= (major, minor)
    }

    /// Fails with the compiler's log.
    pub(crate) fn compile(&self, request: &Request<'_>) -> Result<Output, String> {
        let [name, source, expression] =
            [request.name, request.source, request.name_expression].map(c_string);
        let (name, source, expression) = (name?, source?, expression?);
        let probe = request.probe_expression.map(c_string).transpose()?;
        let header_names = CStrings::new(request.headers.iter().map(|(name, _)| *name))?;
        let header_texts = CStrings::new(request.headers.iter().map(|(_, text)| *text))?;
        let options = CStrings::new(request.options.iter().map(String::as_str))?;
        let mut program = ptr::null_mut();
        // SAFETY: every string outlives the calls, the counts are the lengths of the lists, and
        // the program is used only between its creation and its destruction.
        unsafe {
            let (count, texts, names) = (header_names.count(), header_texts.list(), header_names.list());
            self.check((self.create)(&mut program, source.as_ptr(), name.as_ptr(), count, texts, names))?;
            let build = || {
                for expression in [&expression].into_iter().chain(&probe) {
                    self.check((self.add_name)(program, expression.as_ptr()))?;
                }
                let compiled = self.check((self.compile)(program, options.count(), options.list()));
                let log = String::from_utf8_lossy(&self.get(program, &self.log)?)
                    .trim_matches(['\0', '\n'])
                    .to_owned();
                if let Err(code) = compiled {
                    return Err(if log.is_empty() { code } else { log });
                }
                let lowered = |expression: &CString| {
                    let mut symbol = ptr::null();
                    self.check((self.lowered_name)(program, expression.as_ptr(), &mut symbol))?;
                    Ok::<_, String>(CStr::from_ptr(symbol).to_string_lossy().into_owned())
                };
                let symbol = lowered(&expression)?;
                let probe_symbol = probe.as_ref().map(lowered).transpose()?;
                let cubin = if request.machine_code { self.get(program, &self.cubin)? } else { Vec::new() };
                Ok(Output { cubin, ptx: self.get(program, &self.ptx)?, symbol, probe_symbol, log })
            };
            let output = build();
            (self.destroy)(&mut program);
            output
        }
    }

    /// # Safety
    /// The program must be alive.
    unsafe fn get(&self, program: Program, getter: &Getter) -> Result<Vec<u8>, String> {
        let mut size = 0;
        // SAFETY: the buffer has the size that NVRTC asked for.
        unsafe {
            self.check((getter.size)(program, &mut size))?;
            let mut bytes = vec![0; size];
            if size > 0 {
                self.check((getter.copy)(program, bytes.as_mut_ptr()))?;
            }
            Ok(bytes)
        }
    }

    fn check(&self, code: c_int) -> Result<(), String> {
        match code {
            0 => Ok(()),
            // SAFETY: NVRTC returns a static string for every code.
            _ => Err(unsafe { CStr::from_ptr((self.error_text)(code)) }.to_string_lossy().into_owned()),
        }
    }
}

/// # Safety
/// The library must be NVRTC.
unsafe fn architectures(library: &Library) -> Vec<c_int> {
    type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
    // SAFETY: both have this type in nvrtc.h, and the list is as long as NVRTC has asked for.
    unsafe {
        let (Ok(count), Ok(list)) = (
            library.get::<Query>("nvrtcGetNumSupportedArchs"),
            library.get::<Query>("nvrtcGetSupportedArchs"),
        ) else {
            return Vec::new();
        };
        let mut length = 0;
        count(&mut length);
        let mut all = vec![0; length as usize];
        list(all.as_mut_ptr());
        all
    }
}

fn c_string(text: &str) -> Result<CString, String> {
    CString::new(tunefleet_shared::original_bytes(text))
        .map_err(|_| "error: a source, name or option holds a NUL character".into())
}

struct CStrings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl CStrings {
    fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let owned: Vec<_> = texts.map(c_string).collect::<Result<_, _>>()?;
        Ok(Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned })
    }

    fn count(&self) -> c_int {
        self.pointers.len() as c_int
    }

    fn list(&self) -> Texts {
        self.pointers.as_ptr()
    }
}
