//! The options for reaching a coordinator.

use std::path::PathBuf;

use clap::Args;
use tunefleet_client::Client;
use tunefleet_shared::wire::Channel;
use tunefleet_tuner::connection::Connection;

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
    /// A PEM certificate to trust, and no other; it overrides --ca-cert
    #[arg(long, global = true, value_name = "FILE", env = "TUNEFLEET_PINNED_CERT")]
    pinned_cert: Option<PathBuf>,
}

impl ConnectionArgs {
    pub(crate) fn options(&self) -> Connection {
        Connection {
            server: self.server.clone(),
            token_file: self.token_file.clone(),
            ca_cert: self.ca_cert.clone(),
            pinned_cert: self.pinned_cert.clone(),
            channel: Channel::default(),
        }
    }

    pub(crate) fn client(&self) -> tunefleet_tuner::Result<Client> {
        self.options().client()
    }
}

/// For the commands that concern one channel.
#[derive(Args)]
pub(crate) struct ChannelArgs {
    /// The line of releases, such as production or a branch's name [default: default]
    #[arg(long, global = true, value_name = "NAME", env = "TUNEFLEET_CHANNEL")]
    pub channel: Option<Channel>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl ChannelArgs {
    pub(crate) fn options(&self) -> Connection {
        Connection { channel: self.channel.clone().unwrap_or_default(), ..self.connection.options() }
    }

    pub(crate) fn client(&self) -> tunefleet_tuner::Result<Client> {
        self.options().client()
    }
}
