//! How clients and workers reach a coordinator.

use std::path::PathBuf;

use anyhow::Context;
use tunefleet_client::Client;
use tunefleet_shared::wire::Channel;

use crate::error::{OrBadInput, Result};
use crate::state;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8470";
const MAX_TOKEN_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Default)]
pub struct Connection {
    /// The coordinator's URL, or several with commas between them. By default it is the one on this machine.
    pub server: Option<String>,
    /// A file that holds the token. By default the token is in the variable `TUNEFLEET_TOKEN`.
    pub token_file: Option<PathBuf>,
    /// A PEM certificate to trust besides the system's.
    pub ca_cert: Option<PathBuf>,
    /// A PEM certificate to trust, and no other.
    pub pinned_cert: Option<PathBuf>,
    /// The channel whose releases and schedules are meant.
    pub channel: Channel,
}

/// The token comes from a variable and not from an option, since other users can read command lines.
pub(crate) fn token_variable() -> Option<String> {
    let token = std::env::var("TUNEFLEET_TOKEN").ok()?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

impl Connection {
    pub fn client(&self) -> Result<Client> {
        let read = |path: &PathBuf| std::fs::read(path).with_context(|| path.display().to_string());
        let authority = self.ca_cert.as_ref().map(read).transpose().or_bad_input()?;
        let default = format!("http://{DEFAULT_ADDRESS}");
        let server = self.server.as_deref().unwrap_or(&default);
        let token = self.token(server.trim_end_matches('/') == default).or_bad_input()?;
        let client = match self.pinned_cert.as_ref().map(read).transpose().or_bad_input()? {
            Some(certificate) => Client::pinned(server, &token, &certificate),
            None => Client::new(server, &token, authority.as_deref()),
        };
        Ok(client.or_bad_input()?.in_channel(self.channel.clone()))
    }

    fn token(&self, is_default_server: bool) -> anyhow::Result<String> {
        let path = match (&self.token_file, token_variable()) {
            (Some(path), _) => Some(path.clone()),
            (None, Some(token)) => return Ok(token),
            // The local coordinator's admin token goes to no other server.
            (None, None) => state::default_folder("serve")
                .ok()
                .map(|folder| state::admin_token(&folder))
                .filter(|path| is_default_server && path.exists()),
        };
        // Releases may be public. Otherwise the coordinator says what is missing.
        let Some(path) = path else { return Ok(String::new()) };
        let text = tunefleet_shared::read_text(&path, MAX_TOKEN_FILE_BYTES)
            .with_context(|| path.display().to_string())?;
        Ok(text.trim().to_owned())
    }
}
