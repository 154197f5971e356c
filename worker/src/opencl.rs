//! OpenCL's devices and compiler. Only child processes load OpenCL.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Context as _;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, Device as Handle};
use opencl3::error_codes::ClError;
use opencl3::kernel::Kernel;
use opencl3::platform::{Platform, get_platforms};
use opencl3::program::Program;
use serde::{Deserialize, Serialize};
use tunefleet_cuda::Binary;
use tunefleet_shared::Digest;
use tunefleet_shared::device::{Attribute, Attributes, BackendKind, Device, DeviceClass, Reach, Toolchain};
use tunefleet_shared::problem::Build;
use tunefleet_shared::trial::Failure;

use crate::compile::{Sources, compile_error, write_sources};
use crate::machine::host_name;

/// A device's position among those of all platforms.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Address(usize);

#[derive(Serialize, Deserialize)]
pub(crate) struct Found {
    pub address: Address,
    pub device: Device,
    /// Its kernels are machine code in the executor, like host code.
    pub is_processor: bool,
    /// The UUID under which CUDA may know the same card.
    pub card: Option<String>,
}

fn handles() -> impl Iterator<Item = (Platform, Handle)> {
    get_platforms().unwrap_or_default().into_iter().flat_map(|platform| {
        let ids = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
        ids.into_iter().map(move |id| (platform, Handle::new(id)))
    })
}

impl Address {
    pub(crate) fn open(self) -> anyhow::Result<Context> {
        Ok(Context::from_device(&handles().nth(self.0).context("there is no such OpenCL device here")?.1)?)
    }
}

pub(crate) fn devices() -> Vec<Found> {
    handles()
        .enumerate()
        .filter_map(|(position, (platform, handle))| describe(position, platform, handle).ok())
        .collect()
}

fn describe(position: usize, platform: Platform, handle: Handle) -> Result<Found, ClError> {
    let items = handle.max_work_item_sizes()?.into_iter().map(|size| size as i64);
    let mut attributes = BTreeMap::from([
        (Attribute::MaxThreadsPerBlock, handle.max_work_group_size()? as i64),
        (Attribute::MaxSharedMemoryPerBlock, handle.local_mem_size()? as i64),
        (Attribute::MultiprocessorCount, handle.max_compute_units()?.into()),
    ]);
    attributes.extend(
        [Attribute::MaxBlockDimX, Attribute::MaxBlockDimY, Attribute::MaxBlockDimZ].into_iter().zip(items),
    );
    attributes.extend(
        handle.wrap_size_nv().or(handle.wavefront_width_amd()).map(|size| (Attribute::WarpSize, size.into())),
    );
    let clean = |text: String| {
        text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(200).collect::<String>()
    };
    let class = DeviceClass {
        name: clean(handle.name()?),
        backend: BackendKind::Opencl,
        attributes: Attributes(attributes),
    };
    let toolchain =
        Toolchain::new([("driver", clean(handle.driver_version()?)), ("opencl", clean(platform.name()?))]);
    Ok(Found {
        address: Address(position),
        device: Device {
            uuid: format!("opencl-{}-{position}", host_name()),
            class,
            toolchain,
            reach: Reach::Kernels,
        },
        is_processor: handle.dev_type()? & CL_DEVICE_TYPE_CPU != 0,
        card: handle.uuid_khr().ok().map(tunefleet_cuda::driver::uuid_text),
    })
}

#[derive(Default)]
pub(crate) struct Compiler(BTreeMap<Address, Context>);

impl Compiler {
    /// An outer error is the machine's fault.
    pub(crate) fn compile(
        &mut self,
        address: Address,
        sources: &Sources,
        build: &Build,
    ) -> anyhow::Result<Result<Binary, Failure>> {
        let context = match self.0.entry(address) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => slot.insert(address.open()?),
        };
        // Options cannot hold a path with spaces, so the headers are in the working folder.
        let folder = write_sources(sources)?;
        std::env::set_current_dir(folder.path())?;
        let options: Vec<String> =
            ["-I", "."].map(String::from).into_iter().chain(build.flags.clone()).collect();
        // Drivers cache binaries by this text alone, so it must change when a header does.
        let stamp = format!("__constant int tunefleet_{:.32} = 0;\n", Digest::of(sources));
        let files = build.pre_includes.iter().chain([&build.source]);
        let files = files
            .map(|name| format!("#line 1 \"{name}\"\n{}\n", sources.get(name).map_or("", String::as_str)));
        let text: String = [stamp].into_iter().chain(build.macro_lines()).chain(files).collect();
        if text.contains('\0') || options.concat().contains('\0') || build.name_expression.contains('\0') {
            return Ok(Err(compile_error("a source, name or option holds a NUL character")));
        }

        let mut program = Program::create_from_source(context, &text)?;
        let built = program.build(context.devices(), &options.join(" "));
        let (log, symbol) = (program.get_build_log(context.default_device())?, build.name_expression.clone());
        Ok(match built {
            Err(error) => Err(compile_error(&format!("{}\n{error}", log.trim()))),
            Ok(()) if Kernel::create(&program, &symbol).is_err() => {
                Err(compile_error(&format!("there is no kernel `{symbol}`")))
            }
            Ok(()) => Ok(Binary {
                image: program.get_binaries()?.concat(),
                symbol,
                options,
                log: log.trim().into(),
                ..Binary::default()
            }),
        })
    }
}
