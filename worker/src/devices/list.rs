//! Devices that have been found, and not opened yet.

use tunefleet_shared::device::{Device, Reach};

use crate::backends::{FoundDevice, registry};

#[derive(Default)]
pub struct DeviceList(pub(super) Vec<FoundDevice>);

impl DeviceList {
    /// Their toolchains name only what comes with the driver.
    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        self.0.iter().map(|found| &found.device)
    }

    /// Whether the device at this position has the same one among the devices of all back ends.
    pub fn has_final_position(&self, position: usize) -> bool {
        let (first_backend, _) = registry::ALL[0];
        position < self.0.len()
            && self.devices().take(position + 1).all(|device| device.class.backend == first_backend)
    }

    pub fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    pub fn retain(&mut self, keep: impl Fn(&Device) -> bool) {
        self.0.retain(|found| keep(&found.device));
    }

    /// Sets how much the devices may run. Without host code, those that run their kernels on the processor go too.
    pub fn allow_host_code(mut self, allowed: bool) -> Self {
        self.0.retain(|found| allowed || found.card.is_some());
        for found in &mut self.0 {
            found.device.reach = if allowed { Reach::HostCode } else { Reach::Kernels };
        }
        self
    }

    /// Keeps those that a selector names: a position, the start of a UUID, or words of a name. With no
    /// selector it keeps all, and it fails for a selector that names none.
    pub fn select(self, selectors: &[String]) -> anyhow::Result<Self> {
        let count = self.0.len();
        let names = |selector: &String, position: usize| match selector.parse::<usize>() {
            Ok(number) if number < count => number == position,
            _ => {
                let device = &self.0[position].device;
                // Earlier releases gave a MIG instance's UUID the start `GPU-`.
                let uuids = [device.uuid.clone(), device.uuid.replacen("MIG-", "GPU-", 1)];
                uuids.iter().any(|uuid| uuid.starts_with(selector)) || device.class.is_called(selector)
            }
        };
        if let Some(unused) = selectors.iter().find(|selector| !(0..count).any(|at| names(selector, at))) {
            anyhow::bail!("no visible device is `{unused}`; `tunefleet devices --local` lists them");
        }
        let is_chosen =
            |&at: &usize| selectors.is_empty() || selectors.iter().any(|selector| names(selector, at));
        Ok(Self((0..count).filter(is_chosen).map(|at| self.0[at].clone()).collect()))
    }
}
