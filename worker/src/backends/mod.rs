//! All that is particular to one kind of device: a folder for each, behind [`Backend`].
//!
//! No code outside this module names a back end. It asks the [`registry`] for the one that a device or a
//! language belongs to, and reads its [`Capabilities`].

pub(crate) mod command;
mod cuda;
pub(crate) mod faults;
mod guarded;
mod hip;
mod host;
mod opencl;
pub(crate) mod registry;
mod replay;
pub(crate) mod survey;
mod vulkan;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tunefleet_measure::device::Device as OpenDevice;
use tunefleet_measure::{Candidate, Fault, Step};
use tunefleet_shared::device::{Device, DeviceClass, Toolchain};
use tunefleet_shared::problem::{Binary, Build, Language};
use tunefleet_shared::wire::Finding;
use tunefleet_shared::{Digest, Invalid};

pub(crate) use self::host::load_checker;
pub use self::registry::{class_of_architecture, compiles_without_device, typical_class};
pub use self::replay::ReplayDevice;
use self::survey::ToolUse;

/// Sources and headers, by the names that `#include` lines use.
pub(crate) type Sources = BTreeMap<String, String>;

/// One kind of device, with its compiler. Each method says in which process it runs: a compiler or a
/// user's kernel may crash or hang, so those run only in a child.
pub(crate) trait Backend: Sync {
    fn capabilities(&self) -> Capabilities;

    /// Lists this machine's devices. It fails if there is none, and says what is missing.
    fn discover(&self) -> anyhow::Result<Vec<FoundDevice>>;

    /// What to install if it finds no device.
    fn installation_advice(&self) -> &'static str;

    /// A class that has the usual limits of an architecture such as `gfx90a`, so that problems can be checked without
    /// such a device. None if the name is not one of this back end's.
    fn class_of_architecture(&self, _name: &str) -> Option<DeviceClass> {
        None
    }

    /// The architecture that problems are checked for where there is no device, if not that of the typical GPU.
    fn typical_architecture(&self) -> Option<&'static str> {
        None
    }

    /// What users must know before they rely on any of its devices.
    fn caveat(&self) -> Option<String> {
        None
    }

    /// What would keep a device from tuning, or disturb its times. It runs in a child.
    fn examine(&self, _: &FoundDevice) -> Vec<Finding> {
        Vec::new()
    }

    /// Changes the environment variables that a child is about to get. It runs in the worker.
    fn amend_variables(&self, _: &mut [(OsString, OsString)]) {}

    /// The versions of a compiler that does not come with the driver. It fails if that is missing. It runs
    /// in the worker.
    fn compiler_versions(&self) -> anyhow::Result<Toolchain> {
        Ok(Toolchain::default())
    }

    /// What its compiler must know of a device. Devices with equal targets share binaries. It runs in the worker.
    fn target(&self, device: TargetDevice<'_>) -> anyhow::Result<String>;

    /// Makes the compiler that a child process keeps between builds.
    fn new_compiler(&self) -> anyhow::Result<Box<dyn Compiler>>;

    /// Covers the programs and files of this machine that these builds can reach, if there are any besides the
    /// driver. It runs in a child if [`ToolUse::runs_programs`].
    fn survey(&self, _: &ToolUse, _: &Sources) -> anyhow::Result<Option<Digest>> {
        Ok(None)
    }

    /// The options that it gives every build of a language besides the user's, for listings.
    fn implied_flags(&self, _: Language) -> &'static [&'static str] {
        &[]
    }

    /// Which form of a binary the finals load.
    fn finals_code(&self, _: Language, _: &Toolchain) -> FinalsCode {
        FinalsCode::AsScreened
    }

    /// Adds to a step what its compiler has decided of its launch.
    fn complete(&self, step: Step) -> Result<Step, Invalid> {
        Ok(step)
    }

    /// Whether a step can leave something in the executor that the next configuration would meet.
    fn leaves_state(&self, _: Language, _: &Binary) -> bool {
        false
    }

    /// Whether the loaded code keeps nothing from one launch to the next.
    fn is_reusable(&self, _: &Binary) -> bool {
        false
    }

    /// The flags that code needs to run under [`Backend::sanitizers`].
    fn sanitizer_flags(&self) -> &'static [&'static str] {
        &[]
    }

    /// The tools that look for errors which outputs need not show. Each gets a run of its own.
    fn sanitizers(&self, _: &Candidate) -> anyhow::Result<Vec<Sanitizer>> {
        anyhow::bail!("this back end has no sanitizers")
    }

    /// Present if binaries may be kept on disk and shared between machines.
    fn cache_keys(&self) -> Option<&dyn CacheKeys> {
        None
    }

    /// A trivial build and its target, for a compiler whose first build is slow.
    fn warm_up_build(&self) -> Option<(OwnCode, String)> {
        None
    }

    /// The kernels that the back end needs for its own work. They are compiled and given to [`Backend::open`].
    fn support_code(&self) -> Option<OwnCode> {
        None
    }

    /// Does the slow part of opening a device ahead of need, in the executor. Without an address, it is not
    /// known yet which device is wanted.
    fn start_driver(&self, _address: Option<&str>) -> anyhow::Result<()> {
        Ok(())
    }

    /// Opens a device, in the executor.
    fn open(&self, address: &str, support: Option<&Binary>) -> anyhow::Result<Box<dyn OpenDevice>>;

    /// What disturbs a card right now, given how many of the processes on it are this worker's. It fails
    /// if that cannot be known. It runs in the worker.
    fn disturbance(&self, _card: &str, _own_processes: u32) -> anyhow::Result<Option<String>> {
        anyhow::bail!("the device has no monitor")
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    /// Whether [`Backend::discover`] runs in a child, since it loads or runs what may crash or hang.
    pub discovers_in_child: bool,
    pub compiles_without_device: bool,
    /// Set if each compiler holds a context on the device, and with it memory: how many may run at once.
    pub max_compilers_on_device: Option<usize>,
    /// Whether a wrong kernel leaves the executor's own memory alone, so that the process can go on.
    pub isolates_kernels: bool,
    /// The starts of the names of the environment variables that its compilers and drivers read.
    pub environment: &'static [&'static str],
}

#[derive(PartialEq)]
pub(crate) enum FinalsCode {
    AsScreened,
    /// The binary's portable image, which is what the application hands to the driver.
    Portable,
    /// As screened, since this driver cannot load the portable image. The text tells the user why.
    PortableIsRefused(String),
}

/// How an executor runs under a sanitizer, and how what it prints is read.
pub(crate) struct Sanitizer {
    pub name: &'static str,
    /// The command that starts the executor, if that is not started directly.
    pub wrapper: Vec<OsString>,
    pub environment: Vec<(&'static str, String)>,
    /// A line that holds one of these reports an error of the kernel.
    pub findings: &'static [&'static str],
    /// What it prints after a run without findings, if it prints anything.
    pub all_clear: Option<&'static str>,
}

/// A device that [`Backend::discover`] has found.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FoundDevice {
    pub device: Device,
    /// How its back end finds it again in another process.
    pub address: String,
    /// The UUID of its card, which is the same in all back ends. None for a device that is the processor.
    pub card: Option<String>,
}

/// The device that a build is for.
#[derive(Clone, Copy)]
pub(crate) struct TargetDevice<'a> {
    pub class: &'a DeviceClass,
    /// None if the build is only checked, and any device will do.
    pub address: Option<&'a str>,
}

/// Code that is tunefleet's own, and no user's.
pub(crate) struct OwnCode {
    pub sources: Sources,
    pub build: Build,
}

/// All that a compiler gets for one build.
pub(crate) struct CompileJob<'a> {
    pub sources: &'a Sources,
    pub build: &'a Build,
    /// From [`Backend::target`].
    pub target: &'a str,
    /// A folder that lasts as long as the process, and is removed after it.
    pub scratch: &'a Path,
}

pub(crate) trait Compiler {
    fn compile(&mut self, job: &CompileJob<'_>) -> Result<Binary, Fault>;
}

/// The parts of a binary's key in the cache that only its back end knows. Both methods run in the worker.
pub(crate) trait CacheKeys: Sync {
    /// Covers all on this machine that reaches the compiler along with these sources, such as system headers.
    fn fingerprint(&self, sources: &Sources) -> anyhow::Result<Digest>;

    /// Covers the options that the compiler would get.
    fn describe(&self, build: &Build, target: &str) -> anyhow::Result<serde_json::Value>;
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// After a kernel's fault the context is lost, and whichever call of the driver comes next reports it.
trait OrCrashed<T> {
    fn or_crashed(self) -> Result<T, Fault>;
}

impl<T, E: std::error::Error> OrCrashed<T> for Result<T, E> {
    fn or_crashed(self) -> Result<T, Fault> {
        self.map_err(Fault::crashed)
    }
}
