//! How clients and workers reach a coordinator.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use tunefleet_client::Client;

use crate::exit::{Exit, OrBadInput};
use crate::state;

pub(crate) const DEFAULT_ADDRESS: &str = "127.0.0.1:8470";

#[derive(Args)]
#[command(next_help_heading = "Connecting")]
pub(crate) struct ConnectionArgs {
    /// The coordinator, or several with commas between them [default: http://127.0.0.1:8470]
    #[arg(long, global = true, value_name = "URL", env = "TUNEFLEET_SERVER")]
    pub server: Option<String>,
    /// A file that holds the token [default: the variable TUNEFLEET_TOKEN]
    #[arg(long, global = true, value_name = "FILE", env = "TUNEFLEET_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// A PEM certificate to trust besides the system's
    #[arg(long, global = true, value_name = "FILE", env = "TUNEFLEET_CA_CERT")]
    ca_cert: Option<PathBuf>,
}

/// There is no flag for it, since other users can read command lines.
pub(crate) fn token_variable() -> Option<String> {
    std::env::var("TUNEFLEET_TOKEN")
        .ok()
        .map(|token| token.trim().to_owned())
        .filter(|token| !token.is_empty())
}

impl ConnectionArgs {
    pub(crate) fn client(&self) -> Result<Client, Exit> {
        let read = |path: &PathBuf| std::fs::read(path).with_context(|| path.display().to_string());
        let authority = self.ca_cert.as_ref().map(read).transpose().or_bad_input()?;
        let default = format!("http://{DEFAULT_ADDRESS}");
        let server = self.server.as_deref().unwrap_or(&default);
        Client::new(
            server,
            &self.token(server.trim_end_matches('/') == default).or_bad_input()?,
            authority.as_deref(),
        )
        .or_bad_input()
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
        Ok(tunefleet_shared::read_text(&path, 1 << 20)
            .with_context(|| path.display().to_string())?
            .trim()
            .to_owned())
    }
}
