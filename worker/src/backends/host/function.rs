//! Loads users' host functions into this process, and calls them.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::IntoRawFd;
use std::time::Instant;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use tunefleet_measure::{Fault, Step};
use tunefleet_shared::Invalid;
use tunefleet_shared::problem::{Language, Passed};
use tunefleet_shared::trial::{FailureKind, Millis};

use super::library::ENTRY;

/// Fortran keeps whole arrays on the stack. Only what is touched takes memory.
pub(in crate::backends) const STACK_BYTES: usize = 1 << 30;
const FORTRAN_ARGUMENTS: usize = 64;

unsafe extern "C" {
    fn fegetenv(environment: *mut Environment) -> c_int;
    fn fesetenv(environment: *const Environment) -> c_int;
}

/// Room for any platform's `fenv_t`. Loading code built with `-ffast-math` changes it, and that
/// must hold for that code alone.
#[derive(Clone, Copy)]
#[repr(C)]
struct Environment([u64; 16]);

impl Environment {
    fn current() -> Self {
        let mut environment = Self([0; 16]);
        // SAFETY: it is larger than the structure that the call writes.
        unsafe { fegetenv(&mut environment) };
        environment
    }

    fn enter(&self) {
        // SAFETY: it came from `fegetenv`.
        unsafe { fesetenv(self) };
    }
}

/// A loaded function. Its library is never unloaded, since OpenMP's threads outlive a call.
#[derive(Clone)]
pub(in crate::backends) struct Function {
    address: usize,
    is_fortran: bool,
    returns: bool,
    environment: Environment,
    arguments: Vec<Value>,
}

/// The bytes of an argument, aligned for any type.
#[derive(Clone)]
struct Value {
    blocks: Vec<Block>,
    /// Present for a pointer.
    address: Option<usize>,
}

#[derive(Clone, Copy)]
#[repr(C, align(128))]
struct Block([u8; 128]);

impl Value {
    fn new(bytes: &[u8], is_pointer: bool) -> Self {
        let block = |chunk: &[u8]| Block(std::array::from_fn(|at| chunk.get(at).copied().unwrap_or(0)));
        Self {
            blocks: bytes.chunks(size_of::<Block>()).map(block).collect(),
            address: bytes.first_chunk().filter(|_| is_pointer).map(|word| usize::from_le_bytes(*word)),
        }
    }
}

impl Function {
    /// `bytes_of` gives the bytes of the argument at a position.
    pub(in crate::backends) fn load(
        step: &Step,
        mut bytes_of: impl FnMut(usize, &Passed) -> Result<Vec<u8>, Invalid>,
    ) -> Result<Self, Fault> {
        let value = |(position, argument): (usize, &Passed)| match bytes_of(position, argument) {
            Ok(bytes) => Ok(Value::new(&bytes, argument.is_pointer())),
            Err(error) => {
                Err(Fault::config(FailureKind::LaunchError, format!("argument {position}: {error}")))
            }
        };
        let arguments = step.arguments.iter().enumerate().map(value).collect::<Result<_, _>>()?;
        let is_fortran = step.language == Language::Fortran;
        let name = &step.binary.symbol;
        let lower = name.to_lowercase();
        let symbols = match lower.split_once("::") {
            _ if !is_fortran => vec![ENTRY.to_owned()],
            Some((module, procedure)) => vec![format!("__{module}_MOD_{procedure}")],
            None => vec![name.clone(), format!("{lower}_"), lower],
        };
        let load = || {
            anyhow::ensure!(
                !is_fortran || step.arguments.len() <= FORTRAN_ARGUMENTS,
                "it has over {FORTRAN_ARGUMENTS} arguments"
            );
            // A temporary folder may forbid running code. The file stays open, so that its name stays unique.
            let mut file = File::from(rustix::fs::memfd_create("kernel", rustix::fs::MemfdFlags::CLOEXEC)?);
            file.write_all(&step.binary.image)?;
            let before = Environment::current();
            // SAFETY: this process is there to run the user's code, and to die of it if need be.
            let library = unsafe {
                Library::open(Some(format!("/proc/self/fd/{}", file.into_raw_fd())), RTLD_NOW | RTLD_LOCAL)
            };
            let environment = Environment::current();
            before.enter();
            let library = std::mem::ManuallyDrop::new(library?);
            // SAFETY: only the address is taken.
            let address =
                symbols.iter().find_map(|symbol| unsafe { library.get::<*mut c_void>(symbol) }.ok());
            let address = address.ok_or_else(|| {
                anyhow::anyhow!("there is no such procedure; write one in a module as MODULE::NAME")
            })?;
            Ok(Self {
                address: address.into_raw() as usize,
                is_fortran,
                returns: step.returns,
                environment,
                arguments,
            })
        };
        load().map_err(|error: anyhow::Error| {
            Fault::config(FailureKind::LaunchError, format!("cannot load `{name}`: {error:#}"))
        })
    }

    /// Its own time if it returns one, and else the time of the call and of `finish`, which waits for what
    /// the function has started.
    pub(in crate::backends) fn time(&self, finish: impl Fn() -> Result<(), Fault>) -> Result<Millis, Fault> {
        match self.call(finish)? {
            (_, elapsed) if !self.returns => Ok(elapsed),
            (returned, _) if returned.is_finite() && returned > 0.0 => Ok(Millis(returned)),
            (returned, _) => {
                Err(Fault::config(FailureKind::LaunchError, format!("it returned {returned} as its time")))
            }
        }
    }

    /// Its result and its duration. The calling thread needs a stack of [`STACK_BYTES`].
    pub(in crate::backends) fn call(
        &self,
        finish: impl Fn() -> Result<(), Fault>,
    ) -> Result<(f64, Millis), Fault> {
        // A Fortran procedure may change the numbers that it gets, so each call has its own.
        let mut arguments = self.arguments.clone();
        let pointer = |value: &mut Value| {
            value.address.filter(|_| self.is_fortran).unwrap_or(value.blocks.as_mut_ptr() as usize)
        };
        let mut pointers: Vec<usize> = arguments.iter_mut().map(pointer).collect();
        pointers.resize(pointers.len().max(FORTRAN_ARGUMENTS), 0);
        self.environment.enter();
        let began = Instant::now();
        // SAFETY: as in `load`.
        let value = unsafe { self.enter(&pointers) };
        finish()?;
        let elapsed = began.elapsed().into();
        // SAFETY: a null pointer stands for all streams. The process is killed in the end, and would lose their text.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        Ok((value, elapsed))
    }

    /// # Safety
    /// The function must take these arguments. There are at least [`FORTRAN_ARGUMENTS`].
    unsafe fn enter(&self, pointers: &[usize]) -> f64 {
        // The caller removes the arguments, so those that a procedure does not take do no harm.
        macro_rules! call_with {
            ($($position:literal)*) => {{
                type Procedure = unsafe extern "C" fn($(call_with!(@pointer $position)),*) -> f32;
                std::mem::transmute::<usize, Procedure>(self.address)($(pointers[$position]),*)
            }};
            (@pointer $position:literal) => { usize };
        }
        // SAFETY: the caller's promise.
        unsafe {
            if !self.is_fortran {
                return std::mem::transmute::<usize, unsafe extern "C" fn(*const usize) -> f64>(self.address)(
                    pointers.as_ptr(),
                );
            }
            f64::from(call_with!(
                0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35
                36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63
            ))
        }
    }
}

/// The bytes of an argument on the processor, where `address_of` gives an array's address from its buffer.
pub(super) fn bytes_on_processor(
    argument: &Passed,
    address_of: impl Fn(usize) -> usize,
) -> Result<Vec<u8>, Invalid> {
    argument.to_bytes(&mut |part| match part {
        Passed::Buffer(buffer) | Passed::Expected(buffer) => Ok(address_of(*buffer).to_le_bytes().into()),
        _ => Err(Invalid("it cannot be passed to code on the processor".into())),
    })
}
