//! Tokens, and the roles and limits that they carry.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;
use tunefleet_shared::wire::{
    Cause, Channel, CreatedToken, NewToken, Role, Submission, TokenId, TokenLimits,
};
use tunefleet_shared::{Digest, duration};

use crate::Coordinator;
use crate::db::log::{self, Effect};
use crate::db::{self, pools, tokens};
use crate::error::{Error, Result, check_name};

/// How long another coordinator may go on accepting a revoked or expired token.
const TRUST: Duration = Duration::from_secs(2);

/// The sender of a request, as its token tells.
#[derive(Clone)]
pub(crate) struct Caller {
    pub role: Role,
    /// How jobs, releases and the log name the token.
    pub name: String,
    pub limits: TokenLimits,
    /// If the caller is a pool's worker, the name of the request that started it.
    pub request: Option<String>,
}

impl Caller {
    fn unlimited(role: Role, name: &str) -> Self {
        Self { role, name: name.into(), limits: TokenLimits::default(), request: None }
    }

    pub(crate) fn may_change(&self, channel: &Channel) -> Result<()> {
        if self.limits.allows(channel) {
            return Ok(());
        }
        let own = self.limits.channels.join(", ");
        Err(Error::Forbidden(format!(
            "this token may change only these channels: {own}; `{channel}` is none of them"
        )))
    }

    pub(crate) fn may_submit(&self, submission: &Submission) -> Result<()> {
        self.may_change(&submission.publishing.channel)?;
        match self.limits.max_priority.filter(|&highest| submission.priority > highest) {
            Some(highest) => Err(Error::Forbidden(format!(
                "this token may submit with a priority of at most {highest}, not {}",
                submission.priority
            ))),
            None => Ok(()),
        }
    }

    /// Devices and stored data serve all channels.
    pub(crate) fn may_change_the_fleet(&self) -> Result<()> {
        if self.limits.channels.is_empty() {
            return Ok(());
        }
        Err(Error::Forbidden("this concerns all channels, and the token is limited to some".into()))
    }

    /// A limited token could otherwise make itself an unlimited one.
    pub(crate) fn may_manage_tokens(&self) -> Result<()> {
        if self.limits == TokenLimits::default() {
            return Ok(());
        }
        Err(Error::Forbidden("only an admin's token without limits may manage tokens".into()))
    }

    /// The caller as the cause of a change, for the log. `action` continues a sentence that starts with its name.
    pub(crate) fn did(&self, action: impl Into<String>) -> Cause {
        Cause { action: action.into(), owner: self.name.clone(), job: None }
    }
}

pub(crate) struct Access {
    private: Option<Digest>,
    /// A second token of a private coordinator, which may only read.
    viewer: OnceLock<Digest>,
    known: Cache<Digest, (Caller, Instant)>,
}

impl Access {
    pub(crate) fn new(private_token: Option<&str>) -> Self {
        Self { private: private_token.map(hash), viewer: OnceLock::new(), known: Cache::new(4096) }
    }
}

/// Makes a secret of 256 random bits. No one can guess that, so a fast hash is enough to store it.
pub fn new_secret() -> String {
    format!("tf_{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>())
}

pub(crate) fn hash(secret: &str) -> Digest {
    Digest::of_bytes(secret.as_bytes())
}

/// The moment in RFC 3339 that a moment, a day or a length of time stands for. A token lasts to the end of its day, in UTC.
fn expiry(text: &str, now_ms: i64) -> Result<String> {
    let end_of_day = || {
        let next_day =
            text.parse::<jiff::civil::Date>().ok().filter(|_| !text.contains(':'))?.tomorrow().ok()?;
        Some(next_day.to_zoned_datetime(jiff::tz::TimeZone::UTC).ok()?.timestamp())
    };
    let after_length = || {
        // A bare number could be a year or a count of days as well as of seconds.
        let length = duration::parse(text).ok().filter(|_| text.ends_with(char::is_alphabetic))?;
        jiff::Timestamp::from_millisecond(now_ms.checked_add(length.0 as i64)?).ok()
    };
    match text.parse().ok().or_else(end_of_day).or_else(after_length) {
        Some(moment) if moment.as_millisecond() > now_ms => Ok(moment.to_string()),
        Some(moment) => Err(Error::invalid(format!("the token would have expired already, at {moment}"))),
        None => {
            Err(Error::invalid(format!("`{text}` is no expiry: write 2027-01-31, 2027-01-31T12:00Z or 30d")))
        }
    }
}

impl Coordinator {
    pub(crate) async fn caller(&self, secret: &str) -> Result<Caller> {
        self.holder_of(hash(secret)).await
    }

    /// Makes a token that may only read, and is not stored. There is one at most.
    pub fn new_viewer(&self) -> Option<String> {
        let secret = new_secret();
        self.access.viewer.set(hash(&secret)).ok().map(|()| secret)
    }

    pub(crate) async fn holder_of(&self, hash: Digest) -> Result<Caller> {
        if self.access.viewer.get() == Some(&hash) {
            return Ok(Caller::unlimited(Role::Read, "the viewer"));
        }
        if self.access.private == Some(hash) {
            return Ok(Caller::unlimited(Role::Admin, "the local user"));
        }
        if let Some((caller, _)) =
            self.access.known.get(&hash).filter(|(_, checked)| checked.elapsed() < TRUST)
        {
            return Ok(caller);
        }
        let (checked, mut db) = (Instant::now(), self.db.connection().await?);
        let token = tokens::list(&mut db, Some(hash)).await?.pop();
        let caller =
            match token.filter(|token| !token.revoked && !token.expired && self.access.private.is_none()) {
                Some(token) => {
                    let name = format!("{} (token {})", token.name, token.id);
                    Caller { role: token.role, name, limits: token.limits, request: None }
                }
                None => {
                    let request = pools::request_of(&mut db, hash).await?.ok_or(Error::Unauthorized)?;
                    Caller { request: Some(request), ..Caller::unlimited(Role::Work, "a pool's worker") }
                }
            };
        self.access.known.insert(hash, (caller.clone(), checked));
        Ok(caller)
    }

    pub(crate) async fn create_token(&self, caller: &Caller, mut new: NewToken) -> Result<CreatedToken> {
        caller.may_manage_tokens()?;
        check_name("a token's name", &new.name)?;
        new.limits.validate(new.role)?;
        let mut tx = self.db.begin().await?;
        if let Some(expires) = &mut new.limits.expires {
            *expires = expiry(expires, db::now_ms(&mut tx).await?)?;
        }
        let token = new_secret();
        let id = tokens::insert(&mut tx, &new, hash(&token)).await?;
        let action = format!("created token {id}, `{}`, with the role {}", new.name, new.role);
        log::add(&mut tx, None, &caller.did(action), Effect::None).await?;
        tx.commit().await?;
        Ok(CreatedToken { id, token })
    }

    pub(crate) async fn revoke_token(&self, caller: &Caller, id: TokenId) -> Result<()> {
        caller.may_manage_tokens()?;
        let mut tx = self.db.begin().await?;
        tokens::revoke(&mut tx, id).await?;
        log::add(&mut tx, None, &caller.did(format!("revoked token {id}")), Effect::None).await?;
        tx.commit().await?;
        self.access.known.clear();
        Ok(())
    }

    /// Whether some token can make further ones.
    pub async fn has_admin(&self) -> anyhow::Result<bool> {
        let all = tokens::list(&mut *self.db.connection().await?, None).await?;
        Ok(all.iter().any(|token| {
            token.role == Role::Admin && !token.revoked && token.limits == TokenLimits::default()
        }))
    }

    /// A secret that is known already keeps its role, and stays revoked if it was.
    pub async fn add_admin(&self, secret: &str) -> anyhow::Result<()> {
        let new = NewToken { name: "start-up".into(), role: Role::Admin, limits: TokenLimits::default() };
        Ok(tokens::insert(&mut *self.db.connection().await?, &new, hash(secret)).await.map(drop)?)
    }
}
