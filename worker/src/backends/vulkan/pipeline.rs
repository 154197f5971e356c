//! Makes a compute pipeline of each of a candidate's shaders, and times their dispatches with timestamp queries.

use std::cell::Cell;
use std::ffi::CString;
use std::io::Cursor;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail, ensure};
use ash::vk;
use tunefleet_measure::device::Loaded;
use tunefleet_measure::guards::GUARD_BYTES;
use tunefleet_measure::{Candidate, Fault, Step};
use tunefleet_shared::problem::Passed;
use tunefleet_shared::trial::{FailureKind, Millis};

use super::arguments::{self, Destination, Kind, Place};
use super::gpu::{Context, Gpu};
use super::memory::Memory;
use super::reflection::{Binding, Shader};
use super::specialization::Specialization;
use crate::backends::OrCrashed;
use crate::backends::guarded::{CopyingDevice, GuardedArrays};

/// Some drivers, such as lavapipe, finish compiling a shader at its first dispatch.
const FIRST_DISPATCH_GRACE: Duration = Duration::from_secs(20);
const NANOSECONDS_PER_MILLISECOND: f64 = 1e6;

/// A candidate whose pipelines are ready.
pub(super) struct Dispatches<'a> {
    context: &'a Context,
    pipelines: Vec<Pipeline<'a>>,
    grace: Cell<Duration>,
}

impl<'a> Dispatches<'a> {
    pub(super) fn load(arrays: &'a GuardedArrays<Gpu>, candidate: &Candidate) -> Result<Self, Fault> {
        let blame = |error: anyhow::Error| match error.downcast_ref() {
            Some(&vk::Result::ERROR_OUT_OF_HOST_MEMORY | &vk::Result::ERROR_OUT_OF_DEVICE_MEMORY) => {
                Fault::from(error)
            }
            _ => Fault::config(FailureKind::LaunchError, format!("{error:#}")),
        };
        let pipelines = candidate.steps.iter().map(|step| Pipeline::new(arrays, step).map_err(blame));
        Ok(Self {
            context: &arrays.device.context,
            pipelines: pipelines.collect::<Result<_, _>>()?,
            grace: FIRST_DISPATCH_GRACE.into(),
        })
    }
}

impl Loaded for Dispatches<'_> {
    fn time(&self, limit: Duration) -> Result<Millis, Fault> {
        self.time_train(1, limit)
    }

    /// All dispatches are in one submission, so the host's pace is not in their time.
    fn time_train(&self, length: u32, limit: Duration) -> Result<Millis, Fault> {
        let Context { device, timestamps, adapter, .. } = self.context;
        // SAFETY: the command buffer is being recorded, and the pool has two queries.
        let record = |commands| unsafe {
            device.cmd_reset_query_pool(commands, *timestamps, 0, 2);
            device.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, *timestamps, 0);
            for (position, pipeline) in (0..length).flat_map(|_| &self.pipelines).enumerate() {
                if position > 0 {
                    self.context.record_barrier(commands);
                }
                pipeline.record(commands);
            }
            device.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, *timestamps, 1);
        };
        self.context.run(limit.saturating_add(self.grace.take()), record)?;
        let mut ticks = [0_u64; 2];
        let format = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        // SAFETY: both queries have been written.
        unsafe { device.get_query_pool_results(*timestamps, 0, &mut ticks, format) }.or_crashed()?;
        // A counter of fewer than 64 bits may have wrapped around in between.
        let elapsed = ticks[1].wrapping_sub(ticks[0]) & (u64::MAX >> (u64::BITS - adapter.timestamp_bits));
        let nanoseconds = elapsed as f64 * f64::from(self.context.limits().timestamp_period);
        Ok(Millis(nanoseconds / NANOSECONDS_PER_MILLISECOND / f64::from(length)))
    }
}

/// A part of a buffer, at its binding.
struct Descriptor<'a> {
    binding: &'a Binding,
    part: vk::DescriptorBufferInfo,
}

impl Descriptor<'_> {
    fn kind(&self) -> vk::DescriptorType {
        if self.binding.is_uniform {
            vk::DescriptorType::UNIFORM_BUFFER
        } else {
            vk::DescriptorType::STORAGE_BUFFER
        }
    }
}

/// One shader with its arguments. Its handles start as null, so that one that is half made can be dropped.
struct Pipeline<'a> {
    context: &'a Context,
    grid: [u32; 3],
    push_constants: Vec<u8>,
    /// The buffers that hold its structs.
    blocks: Vec<Memory>,
    set_layouts: Vec<vk::DescriptorSetLayout>,
    pool: vk::DescriptorPool,
    sets: Vec<vk::DescriptorSet>,
    layout: vk::PipelineLayout,
    module: vk::ShaderModule,
    pipeline: vk::Pipeline,
}

impl<'a> Pipeline<'a> {
    /// Vulkan itself checks next to nothing, and what breaks its limits may run and still be wrong elsewhere.
    fn new(arrays: &'a GuardedArrays<Gpu>, step: &Step) -> anyhow::Result<Self> {
        let context = &*arrays.device.context;
        let shader = Shader::read(&step.binary.image, &step.binary.symbol).map_err(|cause| anyhow!(cause))?;
        let kinds: Vec<Kind> = step.arguments.iter().map(Kind::of).collect();
        let places = arguments::places(&shader, &kinds).map_err(|cause| anyhow!(cause))?;
        let specialization = Specialization::of(&shader, step)?;
        let mut pipeline = Self {
            context,
            grid: step.geometry.grid,
            push_constants: arguments::push_constants(&step.arguments, &places)
                .map_err(|cause| anyhow!(cause))?,
            blocks: Vec::new(),
            set_layouts: Vec::new(),
            pool: vk::DescriptorPool::null(),
            sets: Vec::new(),
            layout: vk::PipelineLayout::null(),
            module: vk::ShaderModule::null(),
            pipeline: vk::Pipeline::null(),
        };
        pipeline.check_limits(&shader, &specialization)?;
        let mut descriptors = Vec::new();
        for (position, (argument, Place { destination, .. })) in
            step.arguments.iter().zip(&places).enumerate()
        {
            if let Destination::Buffer(binding) = destination {
                let part = pipeline
                    .part_for(arrays, argument, binding)
                    .with_context(|| format!("argument {position}"))?;
                descriptors.push(Descriptor { binding, part });
            }
        }
        pipeline.bind(&descriptors)?;
        pipeline.compile(step, &specialization)?;
        Ok(pipeline)
    }

    fn check_limits(&self, shader: &Shader, specialization: &Specialization) -> anyhow::Result<()> {
        let limits = self.context.limits();
        let newest_spirv = match vk::api_version_minor(self.context.adapter.properties.api_version) {
            ..=1 => (1, 3),
            2 => (1, 5),
            _ => (1, 6),
        };
        ensure!(
            shader.version() <= newest_spirv,
            "its SPIR-V is newer than the device's Vulkan; lower its --target-env"
        );
        let most_groups = limits.max_compute_work_group_count;
        ensure!(
            self.grid.iter().zip(most_groups).all(|(&side, most)| (1..=most).contains(&side)),
            "its grid is {:?}, and the device allows from 1 to {most_groups:?} work groups",
            self.grid
        );
        let needed = shader.shared_bytes(&specialization.values);
        let available = limits.max_compute_shared_memory_size;
        ensure!(needed <= available.into(), "it needs {needed} bytes of shared memory, of {available}");
        let pushed = self.push_constants.len();
        let available = limits.max_push_constants_size;
        ensure!(pushed <= available as usize, "it has {pushed} bytes of push constants, of {available}");
        Ok(())
    }

    /// The part of a buffer that the shader sees at a binding. A struct gets a buffer of its own.
    fn part_for(
        &mut self,
        arrays: &GuardedArrays<Gpu>,
        argument: &Passed,
        binding: &Binding,
    ) -> anyhow::Result<vk::DescriptorBufferInfo> {
        let in_array = |position: usize, offset: usize| {
            let array = &arrays.arrays[position];
            (array.live.buffer, GUARD_BYTES + offset, array.bytes - offset)
        };
        let (buffer, start, bytes) = match argument {
            Passed::Buffer(position) => in_array(*position, 0),
            Passed::View { buffer, offset } => in_array(*buffer, *offset),
            Passed::Struct { fields, .. } => {
                let contents = arguments::block_of_struct(fields, binding).map_err(|cause| anyhow!(cause))?;
                let block = arrays.device.allocate_memory(contents.len(), false)?;
                arrays.device.write(&block, 0, &contents)?;
                let buffer = block.buffer;
                self.blocks.push(block);
                (buffer, 0, contents.len())
            }
            _ => bail!("it cannot be passed in Vulkan"),
        };
        let limits = self.context.limits();
        let (most, alignment) = match binding.is_uniform {
            true => (limits.max_uniform_buffer_range, limits.min_uniform_buffer_offset_alignment),
            false => (limits.max_storage_buffer_range, limits.min_storage_buffer_offset_alignment),
        };
        ensure!(
            bytes <= most as usize,
            "it has {bytes} bytes, and such a buffer can have {most} on this device"
        );
        ensure!(
            (start as u64).is_multiple_of(alignment),
            "a view starts at a multiple of {alignment} bytes on this device"
        );
        // Vulkan has no empty ranges. The byte that takes the place of one is part of the guard.
        Ok(vk::DescriptorBufferInfo { buffer, offset: start as u64, range: bytes.max(1) as u64 })
    }

    /// Makes and fills a descriptor set for each set up to the highest that the shader names.
    fn bind(&mut self, descriptors: &[Descriptor<'_>]) -> anyhow::Result<()> {
        let device = &self.context.device;
        let Some(last_set) = descriptors.iter().map(|descriptor| descriptor.binding.set).max() else {
            return Ok(());
        };
        let most_sets = self.context.limits().max_bound_descriptor_sets;
        ensure!(last_set < most_sets, "it uses descriptor set {last_set}, and the device has {most_sets}");
        for set in 0..=last_set {
            let layout_of = |descriptor: &Descriptor<'_>| {
                vk::DescriptorSetLayoutBinding::default()
                    .binding(descriptor.binding.number)
                    .descriptor_type(descriptor.kind())
                    .descriptor_count(1)
                    .stage_flags(vk::ShaderStageFlags::COMPUTE)
            };
            let bindings: Vec<_> =
                descriptors.iter().filter(|own| own.binding.set == set).map(layout_of).collect();
            let settings = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            // SAFETY: no two of the bindings have the same number.
            self.set_layouts.push(unsafe { device.create_descriptor_set_layout(&settings, None) }?);
        }
        let sizes: Vec<_> = descriptors
            .iter()
            .map(|own| vk::DescriptorPoolSize { ty: own.kind(), descriptor_count: 1 })
            .collect();
        let settings = vk::DescriptorPoolCreateInfo::default().max_sets(last_set + 1).pool_sizes(&sizes);
        // SAFETY: the pool has room for exactly these sets, and `part_for` has checked each part.
        unsafe {
            self.pool = device.create_descriptor_pool(&settings, None)?;
            let wanted = vk::DescriptorSetAllocateInfo::default()
                .descriptor_pool(self.pool)
                .set_layouts(&self.set_layouts);
            self.sets = device.allocate_descriptor_sets(&wanted)?;
            for descriptor in descriptors {
                let write = vk::WriteDescriptorSet::default()
                    .dst_set(self.sets[descriptor.binding.set as usize])
                    .dst_binding(descriptor.binding.number)
                    .descriptor_type(descriptor.kind())
                    .buffer_info(std::slice::from_ref(&descriptor.part));
                device.update_descriptor_sets(&[write], &[]);
            }
        }
        Ok(())
    }

    /// Has the driver turn the SPIR-V into the device's own code.
    fn compile(&mut self, step: &Step, specialization: &Specialization) -> anyhow::Result<()> {
        let device = &self.context.device;
        let words = ash::util::read_spv(&mut Cursor::new(&step.binary.image))?;
        let entry_point = CString::new(step.binary.symbol.as_str())?;
        let pushed = vk::PushConstantRange::default()
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
            .size(self.push_constants.len() as u32);
        let ranges = Vec::from_iter((pushed.size > 0).then_some(pushed));
        let layout = vk::PipelineLayoutCreateInfo::default()
            .set_layouts(&self.set_layouts)
            .push_constant_ranges(&ranges);
        let constants =
            vk::SpecializationInfo::default().map_entries(&specialization.entries).data(&specialization.data);
        // SAFETY: the layout is made from the shader's own interface. SPIR-V that is invalid can crash the driver,
        // which ends only this process.
        unsafe {
            self.layout = device.create_pipeline_layout(&layout, None)?;
            self.module =
                device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&words), None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(self.module)
                .name(&entry_point)
                .specialization_info(&constants);
            let settings = vk::ComputePipelineCreateInfo::default().stage(stage).layout(self.layout);
            let made = device.create_compute_pipelines(vk::PipelineCache::null(), &[settings], None);
            self.pipeline = made.map_err(|(_, error)| error).context("the driver refuses the shader")?[0];
        }
        Ok(())
    }

    fn record(&self, commands: vk::CommandBuffer) {
        let device = &self.context.device;
        let [x, y, z] = self.grid;
        // SAFETY: the command buffer is being recorded, and all that the pipeline's layout names is bound.
        unsafe {
            device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, self.pipeline);
            if !self.sets.is_empty() {
                device.cmd_bind_descriptor_sets(
                    commands,
                    vk::PipelineBindPoint::COMPUTE,
                    self.layout,
                    0,
                    &self.sets,
                    &[],
                );
            }
            if !self.push_constants.is_empty() {
                device.cmd_push_constants(
                    commands,
                    self.layout,
                    vk::ShaderStageFlags::COMPUTE,
                    0,
                    &self.push_constants,
                );
            }
            device.cmd_dispatch(commands, x, y, z);
        }
    }
}

impl Drop for Pipeline<'_> {
    /// What a hanging shader still uses is left alone, since destroying it could crash or block the driver.
    fn drop(&mut self) {
        if !self.context.is_idle() {
            return;
        }
        let device = &self.context.device;
        // SAFETY: no command is running, and Vulkan passes over null handles.
        unsafe {
            device.destroy_pipeline(self.pipeline, None);
            device.destroy_shader_module(self.module, None);
            device.destroy_pipeline_layout(self.layout, None);
            device.destroy_descriptor_pool(self.pool, None);
            self.set_layouts.iter().for_each(|&layout| device.destroy_descriptor_set_layout(layout, None));
        }
    }
}
