//! Has outputs judged by the program that asked for the tuning, such as a Python script.
//!
//! For each check it connects to that program's socket and sends the outputs, each after its length as eight
//! little-endian bytes. The answer is one byte, which is 0 if they are right.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use tunefleet_shared::problem::{Passed, Problem};

use crate::Fault;
use crate::device::Checker;

#[derive(Clone)]
pub(crate) struct SocketChecker {
    socket: PathBuf,
    outputs: Vec<Passed>,
}

impl SocketChecker {
    pub(crate) fn of(problem: &Problem) -> Option<Self> {
        let outputs = (0..problem.buffers.len()).filter(|&at| problem.buffers[at].lacks_reference);
        Some(Self { socket: problem.checker_socket.clone()?, outputs: outputs.map(Passed::Buffer).collect() })
    }

    fn ask(&self, arrays: Vec<Vec<u8>>) -> io::Result<u8> {
        let mut stream = UnixStream::connect(&self.socket)?;
        for array in arrays {
            stream.write_all(&(array.len() as u64).to_le_bytes())?;
            stream.write_all(&array)?;
        }
        let mut verdict = [0];
        stream.read_exact(&mut verdict).map(|()| verdict[0])
    }
}

impl Checker for SocketChecker {
    fn arguments(&self) -> &[Passed] {
        &self.outputs
    }

    /// A checker that does not answer says nothing about the configuration.
    fn judge(&self, arrays: Vec<Vec<u8>>) -> Result<f64, Fault> {
        self.ask(arrays)
            .map(f64::from)
            .map_err(|error| Fault::machine(format!("the checker gave no answer: {error}")))
    }
}
