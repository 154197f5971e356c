//! A kernel that finds its own configuration.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, RwLock};

use cudarc::driver::CudaStream;
use tunefleet_shared::wisdom::Folder;

use crate::args::Collected;
use crate::blueprint::Blueprint;
use crate::cache::{Cache, OnDevice, Ready};
use crate::pending::ActionLog;
use crate::{Arg, Choice, Config, Error, KernelArgs, KernelBuilder, Match, Settings, device, unpoisoned};

/// A kernel that picks its configuration for each device and problem size, and compiles each once.
///
/// Any number of threads can launch it, on the streams of any number of GPUs. Without usable wisdom it runs
/// its default configuration, with a warning.
pub struct WisdomKernel {
    pub(crate) blueprint: Arc<Blueprint>,
    pub(crate) settings: Settings,
    pub(crate) actions: ActionLog,
    cache: RwLock<Arc<Cache>>,
    /// Rises when online tuning has a new winner.
    epoch: AtomicU64,
    #[cfg(feature = "follow")]
    pub(crate) feed: Option<Arc<crate::follow::Feed>>,
}

impl WisdomKernel {
    /// Checks the declaration and reads its sources, with the global settings. It needs no GPU.
    pub fn new(builder: KernelBuilder) -> Result<Self, Error> {
        Self::with_settings(builder, Settings::global())
    }

    /// Like [`WisdomKernel::new`], with settings of its own.
    pub fn with_settings(builder: KernelBuilder, settings: Settings) -> Result<Self, Error> {
        let key = builder.key().to_owned();
        let blueprint = Blueprint::new(builder, &settings.paths)
            .map_err(|error| Error::Invalid(format!("the kernel `{key}`: {error}")));
        let blueprint = Arc::new(blueprint?);
        Ok(Self {
            #[cfg(feature = "follow")]
            feed: settings.coordinator.as_ref().map(|coordinator| coordinator.subscribe(&blueprint)),
            blueprint,
            actions: ActionLog::new(settings.capture_skip),
            settings,
            cache: RwLock::default(),
            epoch: AtomicU64::new(0),
        })
    }

    /// The tuning key.
    pub fn key(&self) -> &str {
        &self.blueprint.problem.key
    }

    /// Queues the kernel on the stream, and tells how well its configuration fits. The first launch on a device
    /// fixes the arguments' types, which must be those of the kernel's parameters. An empty grid launches nothing.
    ///
    /// # Safety
    /// As with any launch through cudarc, the kernel must stay within its arrays and write to none that is `const`.
    /// That must hold in every configuration that can be chosen or tried. Each [`Arg::array`] must be live memory.
    pub unsafe fn launch<'a>(
        &self,
        stream: &'a CudaStream,
        args: impl KernelArgs<'a>,
    ) -> Result<Match, Error> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_list(stream, &mut Collected::new(stream, args).args) }
    }

    unsafe fn launch_list(&self, stream: &CudaStream, args: &mut Vec<Arg>) -> Result<Match, Error> {
        let (size, args) = (self.blueprint.prepare(args)?, &*args);
        let launch = |on: &OnDevice, ready: &Ready| {
            on.signature.get().map_or(Ok(()), |signature| signature.check(args))?;
            // SAFETY: the signature is checked, and the rest is the caller's promise.
            unsafe { ready.program.launch(stream, args) }.map(|()| ready.quality)
        };
        let plainly =
            |on: &OnDevice, ready: &Ready| (!self.has_pending_actions(on, ready)).then(|| launch(on, ready));
        if let Some(launched) =
            unpoisoned(self.cache.read()).peek(stream.context(), size, self.version(), plainly)
        {
            return launched;
        }
        let (on, ready) = self.ready(stream.context(), size, args)?;
        if ready.program.shape.geometry(args)?.grid.contains(&0) || device::is_building_graph(stream) {
            return launch(&on, &ready);
        }
        self.launch_with_actions(stream, &on, &ready, size, args, || launch(&on, &ready).map(drop))?;
        // SAFETY: the caller's promise covers every configuration.
        if unsafe { on.online.step(stream, &on.device, &self.blueprint, || self.wisdom_folder()) } {
            self.epoch.fetch_add(1, Release);
        }
        Ok(ready.quality)
    }

    /// Does now what the first launch with such arguments would do, and tells what it would run.
    pub fn compile<'a>(&self, stream: &'a CudaStream, args: impl KernelArgs<'a>) -> Result<Choice, Error> {
        let args = &mut Collected::new(stream, args).args;
        let (_, ready) = self.ready(stream.context(), self.blueprint.prepare(args)?, args)?;
        Ok(Choice {
            config: Config::named(&self.blueprint.problem.space.names(), &ready.config),
            quality: ready.quality,
        })
    }

    /// Forgets the wisdom and unloads the compiled code, so the next launch starts over. A CUDA graph
    /// that holds an earlier launch must not be run afterwards.
    pub fn clear(&self) {
        let _old = std::mem::take(&mut *unpoisoned(self.cache.write()));
        self.actions.forget_online();
    }

    /// Captures the launch after the next `skip`, whatever wisdom and captures there are.
    pub fn capture_next_launch(&self, skip: u64) {
        self.actions.capture_after(skip);
    }

    /// Whether [online tuning](Settings::tune_online) is under way on any device.
    pub fn is_tuning(&self) -> bool {
        unpoisoned(self.cache().devices.read()).iter().any(|on| on.online.is_active())
    }

    pub(crate) fn cache(&self) -> Arc<Cache> {
        unpoisoned(self.cache.read()).clone()
    }

    pub(crate) fn version(&self) -> u64 {
        let version = self.epoch.load(Acquire);
        #[cfg(feature = "follow")]
        let version = version + self.feed.as_ref().map_or(0, |feed| feed.version());
        version
    }

    fn wisdom_folder(&self) -> Option<Folder> {
        let found = self.cache().wisdom.get().and_then(|own| Some(own.as_ref()?.0.clone()));
        found.or_else(|| self.settings.wisdom_dirs.last().cloned().map(Folder))
    }
}
