//! `tunefleet pull`.

use anyhow::{Context, anyhow};
use serde_json::json;
use tunefleet_client::Client;
use tunefleet_coordinator::Bucket;
use tunefleet_shared::Digest;
use tunefleet_shared::device::has_words;
use tunefleet_shared::wisdom::{Folder, WisdomFile, file_name};

use crate::args::wisdom::Pull;
use crate::exit::{Exit, OrBadInput};
use crate::view::{self, Output};

enum Origin {
    Server(Client),
    Store(Bucket),
}

pub(super) async fn run(args: Pull, output: Output) -> Result<(), Exit> {
    let origin = match &args.store {
        Some(text) => Origin::Store(
            Bucket::open(&text.parse().context("--store is not a valid URL").or_bad_input()?).await?,
        ),
        None => Origin::Server(args.connection.client()?),
    };
    let manifest = match &origin {
        Origin::Server(client) => client.manifest(args.release).await?,
        Origin::Store(bucket) => bucket.manifest(args.release).await?,
    };
    manifest.validate()?;
    let (release, folder) = (manifest.release, Folder(args.output.clone()));
    if let Some(key) = args.key.iter().find(|key| !manifest.files.contains_key(&file_name(key))) {
        return Err(Exit::BadInput(anyhow!("release {release} has no key `{key}`")));
    }
    let is_wanted = |name: &str| args.key.is_empty() || args.key.iter().any(|key| file_name(key) == name);

    // Everything is fetched and checked before anything is replaced.
    let (mut fetched, mut current) = (Vec::new(), Vec::new());
    for (name, &digest) in manifest.files.iter().filter(|(name, _)| is_wanted(name)) {
        if is_current(&std::fs::read(folder.0.join(name)).unwrap_or_default(), digest, &args.device) {
            current.push(name);
            continue;
        }
        let text = match &origin {
            Origin::Server(client) => client.wisdom_file(release, name, digest).await?,
            Origin::Store(bucket) => bucket.file(digest).await?,
        };
        fetched.push((name, narrow(text, digest, &args.device)?));
    }
    let updated: Vec<_> = fetched.iter().map(|(name, _)| *name).collect();
    fetched.into_iter().try_for_each(|(name, text)| folder.replace(name, text))?;
    for name in std::fs::read_dir(&folder.0)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
    {
        if name.ends_with(".wisdom") && !manifest.files.contains_key(&name) {
            view::warn(format_args!("{name} is not in release {release}, and is left as it is"));
        }
    }
    output.print(&json!({"release": release, "updated": updated, "current": current}), || {
        format!("release {release}: {} files updated, {} current", updated.len(), current.len())
    });
    Ok(())
}

/// A narrowed file ends in a comment that stands for its contents, its source and the devices.
fn seal(contents: &[u8], source: Digest, devices: &[String]) -> String {
    format!("# pulled for some devices: {}\n", Digest::of(&(Digest::of_bytes(contents), source, devices)))
}

fn narrow(text: String, source: Digest, devices: &[String]) -> anyhow::Result<String> {
    if devices.is_empty() {
        return Ok(text);
    }
    let mut file = WisdomFile::open(&text)?;
    file.retain_devices(|name| devices.iter().any(|words| has_words(name, words)));
    if file.records().next().is_none() {
        view::warn(format_args!("`{}` has no record for these devices", file.key));
    }
    let text = file.to_string();
    Ok(format!("{text}{}", seal(text.as_bytes(), source, devices)))
}

fn is_current(local: &[u8], source: Digest, devices: &[String]) -> bool {
    if devices.is_empty() {
        return Digest::of_bytes(local) == source;
    }
    let (contents, end) = local.split_at(local.len().saturating_sub(seal(&[], source, devices).len()));
    end == seal(contents, source, devices).as_bytes()
}
