//! How a child and its parent talk: MessagePack frames, each after its length.
//!
//! The child first sends its [`version`]. From then on it answers each request with one frame.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;

use rustix::process::Signal;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// It rises with each change to a request or an answer.
const PROTOCOL: u32 = 7;

/// A child may be another file than its parent, so the two compare this.
pub(super) fn version() -> String {
    format!("{} (protocol {PROTOCOL})", env!("CARGO_PKG_VERSION"))
}

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Role {
    Compiler,
    Executor,
}

/// An encoded message, with its length in front.
pub(super) struct Frame(pub Vec<u8>);

impl Frame {
    pub(super) fn of(message: &impl Serialize) -> anyhow::Result<Self> {
        let body = rmp_serde::to_vec_named(message)?;
        Ok(Self([&u32::try_from(body.len())?.to_be_bytes()[..], &body].concat()))
    }
}

/// The child's end of the socket.
pub(super) struct Parent(UnixStream);

impl Parent {
    pub(super) fn greet() -> anyhow::Result<Self> {
        let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        socket.write_all(&Frame::of(&version())?.0)?;
        Ok(Self(socket))
    }

    /// Answers requests until the socket closes, which ends this process and all that it has started.
    pub(super) fn serve<Request: DeserializeOwned + Send + 'static>(
        mut self,
        mut answer: impl FnMut(Request) -> anyhow::Result<Frame>,
    ) -> anyhow::Result<()> {
        let (requests, incoming) = mpsc::channel();
        let mut socket = self.0.try_clone()?;
        std::thread::spawn(move || {
            while let Ok(request) = read_frame(&mut socket) {
                drop(requests.send(request));
            }
            // An ordinary exit would wait for a hanging kernel or compiler.
            let _ = rustix::process::kill_process_group(rustix::process::getpid(), Signal::KILL);
        });
        for request in incoming {
            self.0.write_all(&answer(request)?.0)?;
        }
        Ok(())
    }
}

fn read_frame<T: DeserializeOwned>(socket: &mut UnixStream) -> anyhow::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok(rmp_serde::from_slice(&body)?)
}
