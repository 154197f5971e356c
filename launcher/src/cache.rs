//! What a kernel has chosen and compiled, for each device and problem size.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use cudarc::driver::CudaContext;
use log::Level;
use rustc_hash::FxHashMap;
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::space;
use tunefleet_shared::wisdom::Folder;

use crate::blueprint::Blueprint;
use crate::device::{Device, Program};
use crate::online::Slot;
use crate::pending::PendingActions;
use crate::signature::Signature;
use crate::wisdom::Wisdom;
use crate::{Arg, Error, Match, Query, WisdomKernel, logging, unpoisoned};

/// Past this many sizes on a device, the choices are made anew. Compiled code stays.
const MAX_SIZES: usize = 4096;

/// All that `clear` forgets.
#[derive(Default)]
pub(crate) struct Cache {
    pub wisdom: OnceLock<Option<(Folder, Wisdom)>>,
    pub devices: RwLock<Vec<Arc<OnDevice>>>,
    /// The messages that have been logged already.
    said: Mutex<HashSet<String>>,
}

pub(crate) struct OnDevice {
    pub device: Device,
    pub signature: OnceLock<Signature>,
    sizes: RwLock<FxHashMap<ProblemSize, Arc<Ready>>>,
    pub online: Slot,
}

/// The choice for one device and size.
pub(crate) struct Ready {
    /// The version of the wisdom that the choice was made from.
    version: u64,
    pub config: space::Config,
    pub quality: Match,
    pub program: Program,
    pub pending: PendingActions,
}

impl WisdomKernel {
    pub(crate) fn ready(
        &self,
        context: &Arc<CudaContext>,
        size: ProblemSize,
        args: &[Arg],
    ) -> Result<(Arc<OnDevice>, Arc<Ready>), Error> {
        let (version, cache) = (self.version(), self.cache());
        let on = cache.on(context)?;
        on.signature.get().map_or(Ok(()), |signature| signature.check(args))?;
        let known = unpoisoned(on.sizes.read()).get(&size).filter(|ready| ready.version == version).cloned();
        if let Some(ready) = known {
            return Ok((on, ready));
        }
        let ready = Arc::new(self.choose(&cache, &on, size, version, args)?);
        let mut sizes = unpoisoned(on.sizes.write());
        if sizes.len() >= MAX_SIZES {
            sizes.clear();
        }
        sizes.insert(size, ready.clone());
        drop(sizes);
        Ok((on, ready))
    }

    fn choose(
        &self,
        cache: &Cache,
        on: &OnDevice,
        size: ProblemSize,
        version: u64,
        args: &[Arg],
    ) -> Result<Ready, Error> {
        let (blueprint, key, class) = (&*self.blueprint, self.key(), &on.device.class);
        let build = |quality, config: space::Config| {
            let program = on.program(blueprint, &config, size, args)?;
            logging::say!(
                Debug,
                "`{key}` {size} on {class} runs {} ({quality:?})",
                blueprint.describe(&config)
            );
            Ok(Ready { version, config, quality, program, pending: self.pending_actions(quality) })
        };
        let space = &blueprint.problem.space;
        if let Some(config) = self.settings.lookup.as_ref().and_then(|own| {
            own(Query {
                key,
                device: &class.name,
                size: size.0.map(|extent| extent.try_into().unwrap_or(u32::MAX)),
            })
        }) {
            return build(Match::Chosen, config.within(space)?);
        }
        if space.parameters.is_empty() {
            return build(Match::Exact, space.default_config());
        }
        let files = cache
            .wisdom
            .get_or_init(|| blueprint.local_wisdom(&self.settings.wisdom_dirs))
            .iter()
            .map(|(_, file)| file);
        #[cfg(feature = "follow")]
        let released = self.feed.as_ref().and_then(|feed| feed.file());
        #[cfg(feature = "follow")]
        let files = released.as_deref().into_iter().chain(files);
        let picked = blueprint
            .pick(&Vec::from_iter(files), class, size)
            .filter(|(quality, _)| *quality == Match::Exact || on.online.winner(size).is_none());
        let failure = match picked
            .or_else(|| Some((Match::Exact, on.online.winner(size)?)))
            .map(|(quality, config)| build(quality, config))
        {
            Some(Ok(ready)) => {
                match ready.quality {
                    Match::OtherSize => cache.say(
                        Level::Info,
                        format!("`{key}` runs on {class} as it was tuned for another size"),
                    ),
                    Match::OtherDevice => cache.say(
                        Level::Warn,
                        format!("`{key}` runs on {class} as it was tuned for another device"),
                    ),
                    _ => {}
                }
                return Ok(ready);
            }
            Some(Err::<_, Error>(error)) => format!("its wisdom cannot be used: {error}"),
            None => format!("there is no wisdom for it in {:?}", self.settings.wisdom_dirs),
        };
        let ready = build(Match::Default, space.default_config())?;
        cache.say(Level::Warn, format!("`{key}` runs its default configuration on {class}, since {failure}"));
        Ok(ready)
    }
}

impl Cache {
    /// Uses a choice that is there already and up to date. It changes no reference count, which keeps a warm launch
    /// cheap.
    pub(crate) fn peek<T>(
        &self,
        context: &CudaContext,
        size: ProblemSize,
        version: u64,
        then: impl FnOnce(&OnDevice, &Ready) -> Option<T>,
    ) -> Option<T> {
        let devices = unpoisoned(self.devices.read());
        let on = devices.iter().find(|on| on.device.context.cu_ctx() == context.cu_ctx())?;
        then(on, unpoisoned(on.sizes.read()).get(&size).filter(|ready| ready.version == version)?)
    }

    fn on(&self, context: &Arc<CudaContext>) -> Result<Arc<OnDevice>, Error> {
        let find = |all: &[Arc<OnDevice>]| {
            all.iter().find(|on| on.device.context.cu_ctx() == context.cu_ctx()).cloned()
        };
        if let Some(on) = find(&unpoisoned(self.devices.read())) {
            return Ok(on);
        }
        let device = Device::new(context)?;
        let new = Arc::new(OnDevice {
            device,
            signature: OnceLock::new(),
            sizes: RwLock::default(),
            online: Slot::default(),
        });
        let mut all = unpoisoned(self.devices.write());
        Ok(find(&all).unwrap_or_else(|| {
            all.push(new.clone());
            new
        }))
    }

    /// Logs a message once, however many sizes it holds for.
    fn say(&self, level: Level, message: String) {
        if unpoisoned(self.said.lock()).insert(message.clone()) {
            logging::write(level, format_args!("{message}"));
        }
    }
}

impl OnDevice {
    fn program(
        &self,
        blueprint: &Blueprint,
        config: &space::Config,
        size: ProblemSize,
        args: &[Arg],
    ) -> Result<Program, Error> {
        let compile = |signature: &Signature| self.device.program(blueprint, config, size, signature, args);
        if let Some(signature) = self.signature.get() {
            return signature.check(args).and_then(|()| compile(signature));
        }
        let (signature, program) = Signature::find(args, compile)?;
        // Another thread may have come first, with other types.
        self.signature.get_or_init(|| signature).check(args).map(|()| program)
    }
}
