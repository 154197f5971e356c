//! Where things are in the object store.

use object_store::path::Path;
use tunefleet_shared::Digest;

/// The folders that clean-up looks through.
pub(crate) const COLLECTED: [&str; 3] = ["blobs", "releases", "wisdom"];

/// A problem or a data file.
pub(crate) fn blob(digest: Digest) -> Path {
    Path::from(format!("blobs/{digest}"))
}

/// A wisdom file of any release.
pub(crate) fn wisdom(digest: Digest) -> Path {
    Path::from(format!("wisdom/{digest}"))
}

/// Without a number, the latest release's.
pub(crate) fn manifest(release: Option<i64>) -> Path {
    release.map_or_else(|| latest("manifest.json"), |number| Path::from(format!("releases/{number}.json")))
}

pub(crate) fn latest(name: &str) -> Path {
    Path::from(format!("latest/{name}"))
}

pub(crate) const BINARIES: &str = "binaries";

/// An entry of the shared compile cache.
pub(crate) fn binary(key: Digest) -> Path {
    Path::from(format!("{BINARIES}/{key}"))
}
