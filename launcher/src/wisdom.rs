//! Picks a configuration from wisdom files, by Kernel Launcher's rules, or by the selector where no record is exact.

use std::path::PathBuf;

use tunefleet_shared::device::DeviceClass;
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::selector::SelectorFile;
use tunefleet_shared::space::Config;
use tunefleet_shared::wisdom::{self, Folder, Listing, WisdomFile};

use crate::blueprint::Blueprint;
use crate::logging::say;
use crate::{Error, Match, Result};

/// A usable wisdom file, with its selector if it has one that fits.
pub(crate) struct Wisdom {
    pub file: WisdomFile,
    pub selector: Option<SelectorFile>,
}

impl Wisdom {
    /// A selector that cannot be used leaves the records in force.
    pub(crate) fn new(file: WisdomFile, selector: Result<Option<SelectorFile>>, origin: &str) -> Self {
        let fitting = selector.and_then(|selector| match selector {
            Some(selector) if !selector.fits(&file) => {
                Err(Error::invalid("it was made for other parameters"))
            }
            other => Ok(other),
        });
        let selector =
            fitting.inspect_err(|error| say!(Warn, "the selector of {origin} is ignored: {error}"));
        Self { file, selector: selector.ok().flatten() }
    }
}

impl Blueprint {
    /// The first usable file of its key, and that file's folder.
    pub(crate) fn local_wisdom(&self, folders: &[PathBuf]) -> Option<(Folder, Wisdom)> {
        folders.iter().map(|folder| Folder(folder.clone())).find_map(|folder| {
            let path = Some(folder.path(&self.problem.key)).filter(|path| path.exists())?;
            say!(Debug, "reading {}", path.display());
            let file = wisdom::read_file(&path).map_err(|error| Error::Invalid(error.cause));
            let origin = path.display().to_string();
            let file = self.accept(file, &origin)?;
            let selector =
                SelectorFile::read(&folder.0, &file.key).map_err(|error| Error::Invalid(error.cause));
            Some((folder, Wisdom::new(file, selector, &origin)))
        })
    }

    /// Warns of all that is wrong with it.
    pub(crate) fn accept(&self, file: Result<WisdomFile>, origin: &str) -> Option<WisdomFile> {
        let (key, names) = (&self.problem.key, self.problem.space.names());
        let file = file.and_then(|file| match file.parameters.iter().find(|name| !names.contains(name)) {
            _ if file.key != *key => {
                Err(Error::Invalid(format!("it holds the key `{}`, not `{key}`", file.key)))
            }
            Some(name) => Err(Error::Invalid(format!("the kernel has no parameter `{name}`"))),
            None => Ok(file),
        });
        let file = file.inspect_err(|error| say!(Warn, "{origin} is ignored: {error}")).ok()?;
        file.damage().inspect(|damage| say!(Warn, "{origin}: {damage}"));
        for name in names.iter().filter(|name| !file.parameters.contains(name)) {
            say!(Warn, "{origin} lacks the parameter `{name}`, which takes its default");
        }
        for record in file.records() {
            if let Err(error) = self.config_of(&file, record) {
                say!(
                    Warn,
                    "{origin}: the record of {} at {} is ignored: {error}",
                    record.device,
                    record.problem_size
                );
            }
        }
        Some(file)
    }

    fn config_of(&self, file: &WisdomFile, record: &Listing) -> Result<Config> {
        crate::Config::named(&file.parameters, &record.config).within(&self.problem.space)
    }

    /// The best match in any of the files, of which the first wins a tie. Records that break a restriction
    /// on this device or at this size are passed over.
    pub(crate) fn pick(
        &self,
        files: &[&Wisdom],
        device: &DeviceClass,
        size: ProblemSize,
    ) -> Option<(Match, Config)> {
        let best = |Wisdom { file, selector }: &&Wisdom| {
            let is_usable = |record: &Listing| {
                self.config_of(file, record).and_then(|own| self.admit(&own, device, size)).is_ok()
            };
            let (kind, record) = file.lookup_among(&device.name, size, is_usable)?;
            let selected = selector.as_ref().and_then(|selector| self.select(selector, kind, device, size));
            Some(((kind, record.distance(size)), selected.or_else(|| self.config_of(file, record).ok())?))
        };
        let ((kind, _), config) = files.iter().filter_map(best).min_by_key(|(rank, _)| *rank)?;
        let quality = match kind {
            wisdom::Match::Exact => Match::Exact,
            wisdom::Match::OtherSize => Match::OtherSize,
            wisdom::Match::OtherDevice => Match::OtherDevice,
        };
        Some((quality, config))
    }

    /// The first in the selector's ranking that this kernel and device admit.
    fn select(
        &self,
        selector: &SelectorFile,
        kind: wisdom::Match,
        device: &DeviceClass,
        size: ProblemSize,
    ) -> Option<Config> {
        selector.rule_for(&device.name, kind)?.ranking(size).find_map(|config| {
            let own = crate::Config::named(&selector.parameters, config).within(&self.problem.space).ok()?;
            self.admit(&own, device, size).is_ok().then_some(own)
        })
    }
}
