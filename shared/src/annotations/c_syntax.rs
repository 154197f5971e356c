//! As much of the syntax of C and C++ as it takes to find a function's declaration. Nothing is preprocessed.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Token<'a> {
    /// A line of the preprocessor is one token, which starts with `#`.
    pub text: &'a str,
    /// Counted from 1.
    pub line: usize,
}

impl Token<'_> {
    pub(crate) fn is_name(&self) -> bool {
        self.text.starts_with(|c: char| c == '_' || c.is_alphabetic())
    }
}

/// The tokens of a text that starts at this line, without its comments.
pub(crate) fn tokens(text: &str, first_line: usize) -> Vec<Token<'_>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let comment = r"//[^\n]*|/\*(?s:.*?)\*/";
        let directive = r"#(?:\\\r?\n|/\*(?s:.*?)\*/|[^\n])*";
        let quoted = r#""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#;
        let word = r"\d[\w.']*|\w+";
        Regex::new(&format!(r"{comment}|{directive}|{quoted}|{word}|::|[<>=!]=|&&|\|\||[^\s\\]"))
            .expect("a valid pattern")
    });
    let mut line = first_line;
    let mut counted = 0;
    let with_line = |found: regex::Match<'_>| {
        line += text[counted..found.start()].matches('\n').count();
        counted = found.start();
        Token { text: &text[found.range()], line }
    };
    TOKEN
        .find_iter(text)
        .map(with_line)
        .filter(|token| !token.text.starts_with("//") && !token.text.starts_with("/*"))
        .collect()
}

/// The items of the list whose opening bracket is the first token, and how many tokens the list has.
pub(crate) fn list<'a, 't>(tokens: &'a [Token<'t>]) -> Option<(Vec<&'a [Token<'t>]>, usize)> {
    let mut items = Vec::new();
    let mut start = 1;
    let mut open = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        match token.text {
            "(" | "[" | "{" | "<" => open.push(token.text),
            ">" if open.last() == Some(&"<") => drop(open.pop()),
            // A `<` that is still open here was a comparison.
            ")" | "]" | "}" => while open.pop()? == "<" {},
            _ => {}
        }
        if open.is_empty() || (open.len() == 1 && token.text == ",") {
            items.extend(tokens.get(start..at).filter(|item| !item.is_empty()));
            start = at + 1;
        }
        if open.is_empty() {
            return Some((items, at + 1));
        }
    }
    None
}

/// A parameter's tokens up to its name, and its name.
pub(crate) fn split_name<'a, 't>(parameter: &'a [Token<'t>]) -> Option<(&'a [Token<'t>], &'t str)> {
    let end = parameter.iter().position(|token| ["=", "["].contains(&token.text)).unwrap_or(parameter.len());
    let (name, before) = parameter[..end].split_last()?;
    name.is_name().then_some((before, name.text))
}

/// The type of one parameter in the definition of a function, without `const` and `&`.
pub(crate) fn parameter_type(source: &str, function: &str, position: usize) -> Option<String> {
    let name = function.rsplit("::").next().filter(|name| source.contains(name))?;
    let tokens = tokens(source, 1);
    let of_definition = |at: usize| {
        let (parameters, length) = list(&tokens[at + 1..])?;
        tokens.get(at + 1 + length).filter(|next| next.text == "{" || next.is_name())?;
        let (kind, _) = split_name(parameters.get(position)?)?;
        let words: Vec<_> =
            kind.iter().map(|token| token.text).filter(|word| !["const", "&"].contains(word)).collect();
        (!words.is_empty()).then(|| words.join(" "))
    };
    tokens
        .windows(2)
        .enumerate()
        .filter(|(_, pair)| pair[0].text == name && pair[1].text == "(")
        .find_map(|(at, _)| of_definition(at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameters_type_comes_from_the_definition_and_not_from_a_call_or_a_comment() {
        let source = "// void k(int a, Wrong b) {\nvoid f() { k(1, 2); }\nvoid k(Pair<int, int> p, const ns::Settings& s, float complex z) {}";
        let types = [0, 1, 2, 3].map(|position| parameter_type(source, "outer::k", position));
        assert_eq!(
            types.each_ref().map(Option::as_deref),
            [Some("Pair < int , int >"), Some("ns :: Settings"), Some("float complex"), None]
        );
    }
}
