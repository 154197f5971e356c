//! What a compiled kernel takes and needs, and which variables it has, read from its mangled names and its PTX.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use tunefleet_shared::problem::{Signature, SignatureType, Variable};

/// The name of an `extern "C"` kernel says nothing of its parameters. So this empty kernel is compiled beside
/// it, and its name holds the other's type.
pub const PROBE_DECLARATION: &str =
    "template <class tunefleet_type> __global__ void tunefleet_signature() {}\n";

/// The name expression that makes the probe for a kernel.
pub fn probe_expression(kernel: &str) -> String {
    format!("tunefleet_signature<decltype({kernel})>")
}

fn demangle(symbol: &str) -> Option<String> {
    cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?.demangle().ok()
}

/// The signature in the mangled name of a kernel or of its probe.
pub fn signature(symbol: &str) -> Option<Signature> {
    let name = demangle(symbol)?;
    let function = match name.split_once("tunefleet_signature<") {
        Some((_, probed)) => probed.strip_suffix(">()")?.trim_end(),
        None => &name,
    };
    let parameters =
        last_bracketed_list(function)?.into_iter().filter(|text| !text.is_empty() && *text != "void");
    Some(Signature { parameters: parameters.map(SignatureType::of_name).collect(), result: None })
}

/// The items between the round brackets at the end of a text.
fn last_bracketed_list(text: &str) -> Option<Vec<&str>> {
    let mut rest = text.strip_suffix(')')?;
    let mut items = Vec::new();
    let mut depth = 0;
    for (at, character) in rest.char_indices().rev() {
        match character {
            ',' | '(' if depth == 0 => {
                items.insert(0, rest[at + 1..].trim());
                if character == '(' {
                    return Some(items);
                }
                rest = &rest[..at];
            }
            ')' | '>' => depth += 1,
            '(' | '<' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The variables that some PTX defines, without those that only the toolkit's headers know of.
pub fn variables(ptx: &[u8], sources: &BTreeMap<String, String>) -> Vec<Variable> {
    static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?m)^(?:\.visible |\.weak )?\.(global|const) (?:\.attribute\(\S+\) )?\.align \d+ \.\w+ (\w+)",
        )
        .expect("a valid pattern")
    });
    let read =
        |definition: regex::Captures<'_>| own_variable(&definition[2], &definition[1] == "const", sources);
    DEFINITION.captures_iter(&String::from_utf8_lossy(ptx)).filter_map(read).collect()
}

/// The variable that has this symbol in compiled code. None if only the toolkit's headers know of it.
pub fn own_variable(symbol: &str, is_constant: bool, sources: &BTreeMap<String, String>) -> Option<Variable> {
    let name = demangle(symbol).unwrap_or_else(|| symbol.into());
    let own_name = name.rsplit("::").next().unwrap_or(&name);
    let is_word = |c: char| c == '_' || c.is_alphanumeric();
    let mentions_it = |text: &String| text.split(|c| !is_word(c)).any(|word| word == own_name);
    let is_own = !name.contains("cuda::") && !name.contains("thrust::") && sources.values().any(mentions_it);
    is_own.then(|| Variable { name, symbol: symbol.into(), is_constant })
}

/// Whether any code in some PTX refers to a `__device__` variable. NVRTC also defines one for each `constexpr` at file
/// scope, which nothing refers to.
pub fn uses_device_variables(ptx: &[u8]) -> bool {
    static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^\s*(?:\.\w+ )*\.global [^=;]*?([\w$]+)(?:\[\d*\])*\s*[=;]")
            .expect("a valid pattern")
    });
    let ptx = String::from_utf8_lossy(ptx);
    DEFINITION.captures_iter(&ptx).any(|definition| ptx.matches(&definition[1]).nth(1).is_some())
}

/// Whether a kernel has a barrier across its grid. Cooperative groups make one of an atomic counter, whose address is
/// in the registers `%envreg1` and `%envreg2`, and trap if the launch has put none there.
pub fn synchronizes_grid(ptx: &[u8], symbol: &str) -> bool {
    let ptx = String::from_utf8_lossy(ptx);
    let body =
        ptx.split_once(&format!(".entry {symbol}(")).and_then(|(_, rest)| rest.split(".entry ").next());
    body.is_some_and(|body| ["%envreg", "trap;", "atom."].iter().all(|sign| body.contains(sign)))
}

#[cfg(test)]
mod tests {
    use tunefleet_shared::problem::Element::*;
    use tunefleet_shared::problem::SignatureType::*;

    use super::*;

    #[test]
    fn parameters_are_read_from_kernels_templates_and_probes() {
        let parameters = |symbol| signature(symbol).map(|signature| signature.parameters);
        assert_eq!(parameters("_Z1kPfPKdi"), Some(vec![Pointer(F32), Pointer(F64), Value(I32)]));
        assert_eq!(parameters("_Z1kv"), Some(vec![]));
        assert_eq!(parameters("_Z1kIdEvPT_4PairIiiE"), Some(vec![Pointer(F64), Value(Byte)]));
        assert_eq!(parameters("_Z19tunefleet_signatureIFvPfiEEvv"), Some(vec![Pointer(F32), Value(I32)]));
        assert_eq!(parameters("k"), None);
    }

    #[test]
    fn only_a_variable_that_code_refers_to_can_keep_state() {
        let uses = |ptx: &str| uses_device_variables(ptx.as_bytes());
        assert!(!uses(".global .align 4 .u32 COLS = 16;\n ld.global.f32 %f1, [%rd1];"));
        assert!(uses(".visible .global .align 4 .u32 count;\n atom.global.add.u32 %r1, [count], 1;"));
        assert!(uses(
            ".global .attribute(.managed) .align 4 .b8 _ZZ1kvE4seen[8];\n mov.u64 %rd1, _ZZ1kvE4seen;"
        ));
    }
}
