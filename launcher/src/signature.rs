//! Compiles a kernel for the types of its arguments. NVRTC refuses a cast to any other signature.

use std::collections::BTreeMap;
use std::sync::Mutex;

use tunefleet_cuda::{Compiler, Target, Toolkit};
use tunefleet_shared::problem::{Binary, Build, Language};

use crate::args::{Kind, Passing};
use crate::{Arg, Error, Result, unpoisoned};

/// Types that C++ tells apart and Rust does not.
const TWINS: [(&str, &str); 3] =
    [("long", "long long"), ("unsigned long", "unsigned long long"), ("signed char", "char")];
/// The most arguments whose two possible type names are tried separately. Each doubles the number of signatures to
/// try.
const MAX_AMBIGUOUS: usize = 6;

/// The compilers that are idle. They are kept, since loading NVRTC is slow.
static COMPILERS: Mutex<Vec<Compiler>> = Mutex::new(Vec::new());

/// Builds as the tuner's finals do: PTX for a kernel that is tuned through captures, and machine code for one
/// from a problem file.
pub(crate) fn compile(
    sources: &BTreeMap<String, String>,
    build: &Build,
    architecture: i64,
) -> Result<Binary> {
    let idle = unpoisoned(COMPILERS.lock()).pop();
    let compiler = idle.map_or_else(|| Toolkit::find().and_then(Compiler::new), Ok);
    let mut compiler = compiler.map_err(|error| Error::Unavailable(error.to_string()))?;
    let target = if build.language == Language::Captured { Target::Ptx } else { Target::MachineCode };
    let binary = compiler.compile(sources, build, target(architecture));
    unpoisoned(COMPILERS.lock()).push(compiler);
    binary.map_err(|failure| Error::Compile(failure.reason))
}

#[derive(Clone)]
pub(crate) struct Signature {
    kinds: Vec<Kind>,
    /// As a capture has them.
    pub types: Vec<String>,
}

impl Signature {
    /// The arguments at the `twinned` positions take their type's other name.
    fn spell(args: &[Arg], twinned: &[usize]) -> Self {
        let spell = |(at, Arg { kind, .. }): (usize, &Arg)| {
            let name = twin(kind).filter(|_| twinned.contains(&at)).unwrap_or(kind.name);
            match kind.passing {
                _ if kind.is_mapped => "CUtensorMap".to_owned(),
                Passing::Value => name.to_owned(),
                Passing::ConstPointer => format!("{name} const*"),
                Passing::Pointer => format!("{name}*"),
            }
        };
        Self {
            kinds: args.iter().map(|own| own.kind).collect(),
            types: args.iter().enumerate().map(spell).collect(),
        }
    }

    /// Finds the spelling of these arguments that `compile` accepts.
    pub(crate) fn find<T>(args: &[Arg], mut compile: impl FnMut(&Self) -> Result<T>) -> Result<(Self, T)> {
        let ambiguous: Vec<_> = (0..args.len()).filter(|&at| twin(&args[at].kind).is_some()).collect();
        // With too many to try each by itself, those of one kind go together.
        let is_together =
            |a: usize, b: usize| a == b || ambiguous.len() > MAX_AMBIGUOUS && args[a].kind == args[b].kind;
        let leader = |at: usize| ambiguous.iter().copied().find(|&first| is_together(first, at));
        let leaders: Vec<_> =
            ambiguous.iter().copied().filter(|&at| leader(at) == Some(at)).take(MAX_AMBIGUOUS).collect();
        for chosen in 0..1usize << leaders.len() {
            let is_chosen = |at: &usize| {
                leaders
                    .iter()
                    .position(|&own| Some(own) == leader(*at))
                    .is_some_and(|bit| chosen >> bit & 1 == 1)
            };
            let signature = Self::spell(args, &Vec::from_iter(ambiguous.iter().copied().filter(is_chosen)));
            match compile(&signature) {
                Err(Error::Compile(log)) if log.starts_with("__nv_name_map") && is_mismatch(&log) => {}
                other => return other.map(|compiled| (signature, compiled)),
            }
        }
        Err(Error::Arguments(format!(
            "the kernel has no instance that takes ({}); `&mut` is passed as `T*`, and `&` as `const T*`",
            Self::spell(args, &[]).types.join(", ")
        )))
    }

    pub(crate) fn cast(&self, build: &Build) -> Build {
        Build {
            name_expression: format!("(void(*)({})){}", self.types.join(","), build.name_expression),
            ..build.clone()
        }
    }

    pub(crate) fn check(&self, args: &[Arg]) -> Result<()> {
        if self.kinds.iter().eq(args.iter().map(|own| &own.kind)) {
            return Ok(());
        }
        let (own, given) = (self.types.join(", "), Self::spell(args, &[]).types.join(", "));
        Err(Error::Arguments(format!("the kernel was compiled for ({own}), and is called with ({given})")))
    }
}

fn twin(kind: &Kind) -> Option<&'static str> {
    TWINS.iter().find(|(own, _)| *own == kind.name).map(|(_, twin)| *twin)
}

/// A name that is not declared at all is a compile error.
fn is_mismatch(log: &str) -> bool {
    !log.lines().next().is_some_and(|first| first.contains("undefined") || first.contains("has no member"))
}
