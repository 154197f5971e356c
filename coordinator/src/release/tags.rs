//! Names releases. A tag never moves, so a build that pins one always gets the same files.

use tunefleet_shared::wire::{Channel, ReleaseName, Tag};

use super::Draft;
use super::history::resolve;
use crate::Coordinator;
use crate::access::Caller;
use crate::db::log::{self, Effect};
use crate::db::tags;
use crate::error::{Error, Result};

fn check_tag(name: &str) -> Result<()> {
    match name.parse()? {
        ReleaseName::Tag(_) => Ok(()),
        _ => Err(Error::invalid(format!("`{name}` names a release already, so it cannot be a tag"))),
    }
}

impl Coordinator {
    /// Returns the number of the release.
    pub(crate) async fn add_tag(&self, caller: &Caller, channel: &Channel, tag: &Tag) -> Result<i64> {
        caller.may_change(channel)?;
        let name = &tag.name;
        check_tag(name)?;
        let mut draft = Draft::lock(self, channel).await?;
        let release = resolve(&mut draft.tx, channel, &tag.release).await?.release;
        match tags::all(&mut draft.tx, channel).await?.get(name) {
            Some(&tagged) if tagged == release => {}
            Some(tagged) => {
                return Err(Error::invalid(format!(
                    "the tag `{name}` names release {tagged}; an admin can free it with `wisdom tag --remove`"
                )));
            }
            None => {
                tags::insert(&mut draft.tx, channel, name, release).await?;
                let cause = caller.did(format!("tagged release {release} as `{name}`"));
                log::add(&mut draft.tx, Some(channel), &cause, Effect::None).await?;
            }
        }
        draft.commit().await?;
        self.copy_tags(channel).await.map(|()| release)
    }

    pub(crate) async fn remove_tag(&self, caller: &Caller, channel: &Channel, name: &str) -> Result<()> {
        caller.may_change(channel)?;
        check_tag(name)?;
        let mut draft = Draft::lock(self, channel).await?;
        if !tags::remove(&mut draft.tx, channel, name).await? {
            return Err(Error::not_in(channel, format_args!("the tag `{name}`")));
        }
        log::add(
            &mut draft.tx,
            Some(channel),
            &caller.did(format!("removed the tag `{name}`")),
            Effect::None,
        )
        .await?;
        draft.commit().await?;
        self.copy_tags(channel).await
    }

    /// Brings the store's tags up to date, and does so again if they have changed meanwhile.
    pub(super) async fn copy_tags(&self, channel: &Channel) -> Result<()> {
        let mut copied = None;
        loop {
            let current = tags::all(&mut *self.db.connection().await?, channel).await?;
            if copied.as_ref() == Some(&current) {
                return Ok(());
            }
            self.store.put_tags(channel, current.clone()).await?;
            copied = Some(current);
        }
    }
}
