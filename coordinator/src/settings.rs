//! What a coordinator is started with.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use tunefleet_shared::wisdom::Folder;
use url::Url;

pub struct Settings {
    /// A SQLite file, which no other process may use meanwhile, or PostgreSQL.
    pub database: Location,
    pub store: Location,
    pub tls: Option<Tls>,
    /// How long a silent worker keeps its shards.
    pub lease: Duration,
    pub allow_replay: bool,
    /// The size of the compile cache that workers share.
    pub cache_bytes: u64,
    /// Releases can be read without a token.
    pub public_wisdom: bool,
    pub webhook: Option<Url>,
    /// For a coordinator that serves only its own process: the one token, which is not stored.
    /// That process delivers the winners, so no wisdom is published.
    pub private_token: Option<String>,
    /// The folder into which that process delivers them. Its records compete with the winners.
    pub private_wisdom: Option<Folder>,
}

impl Settings {
    /// For a coordinator that serves only its own process.
    pub fn private(database: Location, store: Location, token: String) -> Self {
        Self {
            database,
            store,
            tls: None,
            lease: Duration::from_secs(60),
            allow_replay: true,
            cache_bytes: 0,
            public_wisdom: false,
            webhook: None,
            private_token: Some(token),
            private_wisdom: None,
        }
    }
}

/// PEM files.
#[derive(Clone)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// Not `Debug` or `Display`, since a URL may hold a password.
#[derive(Clone)]
pub enum Location {
    Path(PathBuf),
    Url(Url),
    /// A URL for each server: the primary and its standbys, in any order.
    Postgres(Vec<Url>),
}

impl FromStr for Location {
    type Err = url::ParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.split_once("://") {
            None => Self::Path(text.into()),
            Some(("file" | "sqlite", path)) => Self::Path(path.into()),
            Some(("postgres" | "postgresql", _)) => Self::Postgres(url_of_each_host(text)?),
            Some(_) => Self::Url(text.parse()?),
        })
    }
}

/// Takes `postgres://user@first:5432,second:5432/name` apart, as libpq does.
fn url_of_each_host(text: &str) -> Result<Vec<Url>, url::ParseError> {
    let authority_start = text.find("://").map_or(0, |at| at + "://".len());
    let hosts_end = text[authority_start..].find(['/', '?']).map_or(text.len(), |at| authority_start + at);
    let hosts_start = text[..hosts_end].rfind('@').map_or(authority_start, |at| at + 1);
    let with_host = |host: &str| format!("{}{host}{}", &text[..hosts_start], &text[hosts_end..]).parse();
    text[hosts_start..hosts_end].split(',').map(with_host).collect()
}
