//! Child processes, which contain the compilers and the kernels that may crash or hang.
//!
//! A child gets no token, talks over a socket that is its standard input, and ends as soon as that socket
//! closes. A *compiler* builds one configuration at a time. An *executor* holds one device's context and
//! buffers, and runs users' kernels.

mod child;
mod compiler;
mod compilers;
mod executor;
mod journal;
mod protocol;
mod sanitizing;
mod supervisor;
mod variables;

use anyhow::Context;

pub use self::child::{CHILD_COMMAND, ChildProgram};
pub(crate) use self::compilers::{Compilers, SourceSet};
pub(crate) use self::executor::LOADED_PROBLEMS;
use self::protocol::{Parent, Role};
pub(crate) use self::supervisor::{Executors, Supervisor};
pub use self::variables::PassedVariables;

/// Serves the parent process. `role` is the argument that follows those of the [`ChildProgram`]. It
/// returns only if it cannot start.
pub fn run_child(role: &str) -> anyhow::Result<()> {
    let role = role.parse().context("unknown role")?;
    let parent = Parent::greet()?;
    match role {
        Role::Compiler => compiler::serve(parent),
        Role::Executor => executor::serve(parent),
    }
}
