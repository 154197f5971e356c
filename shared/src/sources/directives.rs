//! What the preprocessor's lines in a source say about a name. The source is not preprocessed, so every
//! branch counts.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::problem::TUNER_MACRO;

/// Each directive's keyword and the words after it, without comments.
fn directives(text: &str) -> Vec<(String, Vec<String>)> {
    static COMMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"//.*|/\*(?s:.*?)\*/").expect("a valid pattern"));
    let joined = text.replace("\\\r\n", " ").replace("\\\n", " ");
    let read = |line: &str| {
        let rest = line.trim_start().strip_prefix('#')?;
        let mut words =
            rest.split(|c: char| c != '_' && !c.is_alphanumeric()).filter(|word| !word.is_empty());
        Some((words.next()?.to_owned(), words.map(str::to_owned).collect()))
    };
    COMMENT.replace_all(&joined, " ").lines().filter_map(read).collect()
}

/// The names that decide an `#if` or its like, directly or through other macros.
pub(crate) fn tested_names<'a>(texts: impl Iterator<Item = &'a String>) -> HashSet<String> {
    let mut open = Vec::new();
    let mut bodies: HashMap<String, Vec<String>> = HashMap::new();
    for (keyword, mut words) in texts.flat_map(|text| directives(text)) {
        if keyword.starts_with("if") || keyword.starts_with("elif") {
            open.append(&mut words);
        } else if keyword == "define" && !words.is_empty() {
            bodies.entry(words.remove(0)).or_default().append(&mut words);
        }
    }
    let mut tested = HashSet::new();
    while let Some(name) = open.pop() {
        open.extend(bodies.remove(&name).unwrap_or_default());
        tested.insert(name);
    }
    tested
}

/// Those of `macros` that a source defines or removes, other than as a fall-back for its own build.
pub(crate) fn redefines(text: &str, macros: &[String]) -> Vec<String> {
    let mut conditions: Vec<Vec<String>> = Vec::new();
    let mut redefined = Vec::new();
    for (keyword, words) in directives(text) {
        match (keyword.as_str(), words.first()) {
            ("if" | "ifdef" | "ifndef", _) => conditions.push(words),
            ("endif", _) => drop(conditions.pop()),
            ("define" | "undef", Some(name)) if macros.contains(name) && !redefined.contains(name) => {
                let tells_tuning =
                    |word: &String| word == TUNER_MACRO || word == "KERNEL_LAUNCHER" || macros.contains(word);
                if keyword == "undef" || !conditions.iter().flatten().any(tells_tuning) {
                    redefined.push(name.clone());
                }
            }
            _ => {}
        }
    }
    redefined
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_tested_through_macros_and_not_in_comments() {
        let text = "#define FAST (level \\\n > 2)\n#define AT(i) (i * tile)\n# if FAST // width\n#elif defined(pad)\n#endif";
        let tested = tested_names([text.to_owned()].iter());
        let found = ["level", "pad", "tile", "width"].map(|name| tested.contains(name));
        assert_eq!(found, [true, true, false, false]);
    }

    #[test]
    fn a_fall_back_is_no_redefinition() {
        let text = "#ifndef K_H\n#define a 1\n#ifndef b\n#define b 1\n#endif\n#ifndef kernel_tuner\n#define c 1\n#endif\n#undef d\n#endif";
        assert_eq!(redefines(text, &["a", "b", "c", "d"].map(String::from)), ["a", "d"]);
    }
}
