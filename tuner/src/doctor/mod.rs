//! Tells why this machine cannot tune, before a job does.

mod folders;
mod server;

use std::path::PathBuf;

use tokio::task::JoinSet;
use tunefleet_shared::wire::{Finding, Severity};
use tunefleet_worker::LocalDevice;

pub(crate) use self::folders::examine_folders;
pub(crate) use self::server::examine_proxy;
use crate::connection::Connection;
use crate::{Tuner, state};

#[derive(Clone, Default)]
pub struct DoctorOptions {
    /// By default it is the one that `tune` would take.
    pub state: Option<PathBuf>,
    /// It is examined only if it names a server.
    pub connection: Connection,
}

impl Tuner {
    /// Examines the devices, the folders and the way to the coordinator. It changes nothing.
    pub async fn doctor(&self, options: &DoctorOptions) -> Vec<Finding> {
        let (found, mut missing) = self.machine.discover_all().await;
        let devices = self.machine.open(found.allow_host_code(true), false);
        if devices.is_empty() {
            missing.iter_mut().for_each(|finding| finding.severity = Severity::Error);
        }
        let mut all = Vec::new();
        for (device, findings) in examine_devices(devices).await {
            let device = device.device();
            if findings.iter().all(|finding| finding.severity != Severity::Error) {
                all.push(Finding::ok(
                    &device.class,
                    format!("{}, {}", device.class.backend, device.toolchain),
                ));
            }
            all.extend(findings);
        }
        all.extend(missing);
        match state::named_or_default(options.state.as_deref(), "tune-1") {
            Ok(folder) => all.extend(examine_folders(&folder, true)),
            Err(error) => all.push(Finding::error("state folder", error, "set HOME or XDG_STATE_HOME")),
        }
        if options.connection.server.is_some() {
            all.extend(examine_proxy(&options.connection));
            all.extend(server::examine(&options.connection).await);
        }
        all
    }
}

/// All at once, and in their order.
pub(crate) async fn examine_devices(devices: Vec<LocalDevice>) -> Vec<(LocalDevice, Vec<Finding>)> {
    let examine = |(position, device): (usize, LocalDevice)| async move {
        let findings = device.examine().await;
        (position, (device, findings))
    };
    let mut examined = JoinSet::from_iter(devices.into_iter().enumerate().map(examine)).join_all().await;
    examined.sort_by_key(|(position, _)| *position);
    examined.into_iter().map(|(_, pair)| pair).collect()
}
