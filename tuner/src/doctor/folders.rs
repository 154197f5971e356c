//! Examines the state folder and the temporary folder.

use std::path::Path;

use rustix::fs::{StatVfsMountFlags, statfs, statvfs};
use tunefleet_shared::wire::Finding;

/// With less free space, even a small problem's trials and binaries may not fit.
const MIN_FREE_BYTES: u64 = 64 << 20;
/// The compile cache alone grows to this by default.
const COMFORTABLE_FREE_BYTES: u64 = 2 << 30;

/// The numbers by which Linux knows the file systems that several machines share.
const SHARED_FILE_SYSTEMS: [(u32, &str); 6] = [
    (0x6969, "NFS"),
    (0x0BD0_0BD0, "Lustre"),
    (0x4750_4653, "GPFS"),
    (0x1983_0326, "BeeGFS"),
    (0x00C3_6400, "CephFS"),
    (0xFF53_4D42, "SMB"),
];

/// A worker's state folder has no database, and needs no locks.
pub(crate) fn examine_folders(state: &Path, has_database: bool) -> Vec<Finding> {
    let (state_remedy, temporary_remedy) = ("name another with --state", "set TMPDIR to another");
    let mut findings = vec![examine_space("state folder", state, state_remedy)];
    findings.extend(has_database.then(|| examine_locks(state)).flatten());
    let temporary = std::env::temp_dir();
    findings.push(match temporary.is_dir() {
        true => examine_space("temporary folder", &temporary, temporary_remedy),
        false => Finding::error(
            "temporary folder",
            format!("{} does not exist", temporary.display()),
            temporary_remedy,
        ),
    });
    if statvfs(&temporary).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOEXEC)) {
        let message =
            format!("{} is mounted noexec, so host code and generators cannot run", temporary.display());
        findings.push(Finding::warning("temporary folder", message, temporary_remedy));
    }
    findings
}

/// The folder itself or, if that is yet to be made, the one in which it will be.
fn existing(folder: &Path) -> &Path {
    folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new("."))
}

fn examine_space(subject: &str, folder: &Path, remedy: &str) -> Finding {
    let probe = tempfile::tempfile_in(existing(folder)).and_then(|_| Ok(statvfs(existing(folder))?));
    let free_bytes = match probe {
        Ok(mount) => mount.f_bavail.saturating_mul(mount.f_frsize),
        Err(error) => {
            return Finding::error(
                subject,
                format!("cannot write to {}: {}", folder.display(), error.kind()),
                remedy,
            );
        }
    };
    let message = format!("{} has {:.2} GiB free", folder.display(), free_bytes as f64 / f64::from(1 << 30));
    let remedy = format!("free some space, or {remedy}");
    match free_bytes {
        ..MIN_FREE_BYTES => Finding::error(subject, message, remedy),
        MIN_FREE_BYTES..COMFORTABLE_FREE_BYTES => Finding::warning(subject, message, remedy),
        _ => Finding::ok(subject, message),
    }
}

fn examine_locks(folder: &Path) -> Option<Finding> {
    if let Err(error) = tempfile::tempfile_in(existing(folder)).ok()?.lock() {
        let message = format!("files in {} cannot be locked: {error}", folder.display());
        return Some(Finding::error("state folder", message, "name one on a local disk with --state"));
    }
    let kind = statfs(existing(folder)).ok()?.f_type as u32;
    let (_, name) = SHARED_FILE_SYSTEMS.iter().find(|(number, _)| *number == kind)?;
    Some(Finding::warning(
        "state folder",
        format!(
            "{} is on {name}, where storing trials is slower, and locks may not hold between machines",
            folder.display()
        ),
        "use it from one machine at a time, or name one on a local disk with --state",
    ))
}
