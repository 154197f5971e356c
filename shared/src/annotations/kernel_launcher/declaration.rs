//! Finds an annotated kernel in a source.

use crate::annotations::c_syntax::{self, Token};
use crate::{Invalid, invalid, unknown};

/// Kernel Launcher takes any of these after `#pragma`.
const PRAGMA_NAMES: [&str; 3] = ["kernel", "kernel_launcher", "kernel_tuner"];

pub(super) struct Declaration<'a> {
    /// With its namespaces.
    pub name: String,
    /// The tokens of each pragma, after its name.
    pub pragmas: Vec<Vec<Token<'a>>>,
    pub template_parameters: Vec<&'a str>,
    pub parameters: Vec<&'a str>,
}

impl<'a> Declaration<'a> {
    /// `wanted` may leave out the kernel's namespaces.
    pub(super) fn find(source: &'a str, wanted: &str) -> Result<Self, Invalid> {
        let tokens = c_syntax::tokens(source, 1);
        // Each open brace has the names that it puts in front, such as `outer::`.
        let mut scopes: Vec<String> = Vec::new();
        let mut statement = 0;
        let mut pragmas = Vec::new();
        let mut others = Vec::new();
        for (at, token) in tokens.iter().enumerate() {
            if let Some(pragma) = pragma(token) {
                pragmas.push(pragma);
            } else if ["{", "}", ";"].contains(&token.text) {
                let head: Vec<_> = tokens[statement..at]
                    .iter()
                    .filter(|token| !token.text.starts_with('#'))
                    .copied()
                    .collect();
                statement = at + 1;
                if !pragmas.is_empty() {
                    let found = Self::read(&head, &scopes.concat(), std::mem::take(&mut pragmas));
                    let found = found.ok_or_else(|| {
                        Invalid(format!("line {}: no `__global__` function follows the pragmas", token.line))
                    })?;
                    if found.name == wanted || found.name.ends_with(&format!("::{wanted}")) {
                        return Ok(found);
                    }
                    others.push(found.name);
                }
                match token.text {
                    "{" => scopes.push(namespace(&head)),
                    "}" => drop(scopes.pop()),
                    _ => {}
                }
            }
        }
        if others.is_empty() {
            invalid!("no kernel has `#pragma kernel` directives");
        }
        Err(unknown("annotated kernel", wanted, others))
    }

    /// `head` is all from the pragmas to the function's body.
    fn read(head: &[Token<'a>], namespaces: &str, pragmas: Vec<Vec<Token<'a>>>) -> Option<Self> {
        head.iter().find(|token| token.text == "__global__")?;
        let names = |items: Vec<&[Token<'a>]>| -> Vec<&'a str> {
            items.into_iter().map(|item| c_syntax::split_name(item).map_or("", |(_, name)| name)).collect()
        };
        let (template_parameters, mut rest) = match head.first()?.text {
            "template" => {
                let (items, length) = c_syntax::list(&head[1..])?;
                (names(items), &head[1 + length..])
            }
            _ => (Vec::new(), head),
        };
        // Attributes such as `__launch_bounds__(256)` come before the function's own brackets.
        loop {
            let open = rest.iter().position(|token| token.text == "(")?;
            let (items, length) = c_syntax::list(&rest[open..])?;
            let name = rest.get(open.checked_sub(1)?)?.text;
            if !(name.starts_with("__") && name.ends_with("__")) {
                return Some(Self {
                    name: format!("{namespaces}{name}"),
                    pragmas,
                    template_parameters,
                    parameters: names(items),
                });
            }
            rest = &rest[open + length..];
        }
    }
}

fn pragma<'a>(token: &Token<'a>) -> Option<Vec<Token<'a>>> {
    match &c_syntax::tokens(token.text.strip_prefix('#')?, token.line)[..] {
        [keyword, name, rest @ ..] if keyword.text == "pragma" && PRAGMA_NAMES.contains(&name.text) => {
            Some(rest.into())
        }
        _ => None,
    }
}

/// What the brace after these tokens puts in front of the names inside it.
fn namespace(head: &[Token<'_>]) -> String {
    let names =
        head.iter().skip_while(|token| token.text != "namespace").skip(1).filter(|token| token.is_name());
    names.map(|token| format!("{}::", token.text)).collect()
}
