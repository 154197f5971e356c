//! Where things are in the object store.

use object_store::path::Path;
use percent_encoding::percent_decode_str;
use tunefleet_shared::Digest;
use tunefleet_shared::wire::Channel;

/// The folders that have manifests in them.
pub(crate) const OF_MANIFESTS: [&str; 2] = ["releases", "channels"];
/// The folders whose objects are named by their digests, and shared by all channels.
pub(crate) const OF_CONTENTS: [&str; 2] = ["blobs", "wisdom"];

/// A problem or a data file.
pub(crate) fn blob(digest: Digest) -> Path {
    Path::from(format!("blobs/{digest}"))
}

/// A wisdom file of any release.
pub(crate) fn wisdom(digest: Digest) -> Path {
    Path::from(format!("wisdom/{digest}"))
}

/// The channel `default` has the top of the store. A `/` in another's name is escaped, so each has one folder.
fn in_channel(channel: &Channel, folder: &str, name: &str) -> Path {
    let root = if channel.is_default() { &[][..] } else { &["channels", channel.as_str()] };
    Path::from_iter(root.iter().copied().chain([folder, name]))
}

pub(crate) fn manifest(channel: &Channel, release: i64) -> Path {
    in_channel(channel, "releases", &format!("{release}.json"))
}

/// The channel and the release whose manifest belongs at this path, if any does.
pub(crate) fn release_at(path: &Path) -> Option<(Channel, i64)> {
    let channel = match path.as_ref().strip_prefix("channels/") {
        Some(rest) => percent_decode_str(rest.split('/').next()?).decode_utf8().ok()?.parse().ok()?,
        None => Channel::default(),
    };
    let release = path.filename()?.strip_suffix(".json")?.parse().ok()?;
    (*path == manifest(&channel, release)).then_some((channel, release))
}

pub(crate) fn tags(channel: &Channel) -> Path {
    in_channel(channel, "releases", "tags.json")
}

pub(crate) fn latest(channel: &Channel, name: &str) -> Path {
    in_channel(channel, "latest", name)
}

pub(crate) fn latest_manifest(channel: &Channel) -> Path {
    latest(channel, "manifest.json")
}

pub(crate) const BINARIES: &str = "binaries";

/// An entry of the shared compile cache.
pub(crate) fn binary(key: Digest) -> Path {
    Path::from(format!("{BINARIES}/{key}"))
}
