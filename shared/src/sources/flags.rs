//! What a compiler's flags can be over all configurations, and the folders that they name.

use crate::device::Attributes;
use crate::expr::{Binary, Expr, Function, Scope};
use crate::problem::{Launch, ProblemSize};
use crate::space::Space;
use crate::{Invalid, Value, invalid};

/// Tells the sources which list of `-I` flags a build has, by its position in [`IncludeLists::all`].
pub(super) const INCLUDE_LIST_MACRO: &str = "tunefleet_include_list";
const INCLUDE_FLAGS: [&str; 3] = ["-I", "--include-path", "-iquote"];
const PRE_INCLUDE_FLAGS: [&str; 2] = ["-include", "--pre-include"];
/// The most combinations of values that are tried to learn what some flags can be.
const MAX_COMBINATIONS: usize = 4096;

/// The lists of include folders that a problem's builds can have, as their flags write them.
pub(crate) struct IncludeLists {
    /// Each list once. There is always at least one.
    pub all: Vec<Vec<String>>,
    /// The folders that some launch has in all its configurations.
    pub fixed: Vec<String>,
    /// The headers that a flag includes ahead of the source.
    pub pre_included: Vec<String>,
    /// For the flags of each launch, an expression for the position of its list.
    positions: Vec<(Vec<Expr>, Expr)>,
}

impl IncludeLists {
    /// `launches` has the flags of each launch. With `splits`, a flag may hold several words.
    pub(crate) fn of(
        launches: &[Vec<Expr>],
        space: &Space,
        size: ProblemSize,
        splits: bool,
    ) -> Result<Self, Invalid> {
        let words = |text: &String| match splits {
            true => shlex::split(text).unwrap_or_default(),
            false => vec![text.clone()],
        };
        let mut lists =
            Self { all: Vec::new(), fixed: Vec::new(), pre_included: Vec::new(), positions: Vec::new() };
        for flags in launches {
            for texts in combinations(&flags_naming(&PRE_INCLUDE_FLAGS, flags, space), space, size)? {
                let words: Vec<String> = texts.iter().flat_map(words).collect();
                lists.pre_included.extend(flag_values(&words, &PRE_INCLUDE_FLAGS).map(str::to_owned));
            }
            let relevant = flags_naming(&INCLUDE_FLAGS, flags, space);
            let mut own_lists = Vec::new();
            let mut terms = vec![Expr::from(0)];
            for texts in combinations(&relevant, space, size)? {
                let words: Vec<String> = texts.iter().flat_map(words).collect();
                let list: Vec<String> = flag_values(&words, &INCLUDE_FLAGS).map(str::to_owned).collect();
                let position = lists.admit(&list);
                terms.push(Expr::Call(
                    Function::Multiply,
                    vec![(position as i64).into(), are_all(&relevant, &texts)],
                ));
                own_lists.push(list);
            }
            let is_in_all = |dir: &&String| own_lists.iter().all(|list| list.contains(dir));
            lists.fixed.extend(own_lists.first().into_iter().flatten().filter(is_in_all).cloned());
            lists.positions.push((flags.clone(), Expr::Call(Function::Add, terms)));
        }
        if lists.all.is_empty() {
            lists.all.push(Vec::new());
        }
        Ok(lists)
    }

    /// The position of a list, which is added if it is new.
    fn admit(&mut self, list: &[String]) -> usize {
        self.all.iter().position(|known| known == list).unwrap_or_else(|| {
            self.all.push(list.into());
            self.all.len() - 1
        })
    }

    /// Gives a launch the macro by which the sources choose its headers.
    pub(crate) fn define_in(&self, launch: &mut Launch) {
        if let Some((_, position)) = self.positions.iter().find(|(flags, _)| *flags == launch.flags) {
            launch.defines.insert(INCLUDE_LIST_MACRO.into(), position.clone());
        }
    }
}

/// An expression for whether these flags have these texts.
fn are_all(flags: &[Expr], texts: &[String]) -> Expr {
    let has_text = |(flag, text): (&Expr, &String)| {
        let written = Expr::Call(Function::Str, vec![flag.clone()]);
        Expr::Binary(Binary::Equal, written.into(), Expr::from(text.as_str()).into())
    };
    let tests = flags.iter().zip(texts).map(has_text);
    Expr::Call(Function::And, [Value::Bool(true).into()].into_iter().chain(tests).collect())
}

/// The flags that may hold one of these options, and those that may hold the value of one before them.
fn flags_naming(options: &[&str], flags: &[Expr], space: &Space) -> Vec<Expr> {
    let mut relevant = Vec::new();
    let mut awaits_value = false;
    for flag in flags {
        let texts = possible_texts([flag], space);
        if awaits_value || texts.iter().any(|text| options.iter().any(|option| text.contains(option))) {
            relevant.push(flag.clone());
        }
        awaits_value =
            texts.iter().any(|text| options.iter().any(|option| text.trim_end().ends_with(option)));
    }
    relevant
}

/// The distinct ways in which these expressions can turn out together, as text.
pub(crate) fn combinations(
    exprs: &[Expr],
    space: &Space,
    size: ProblemSize,
) -> Result<Vec<Vec<String>>, Invalid> {
    let mut configs = vec![space.default_config()];
    for slot in Expr::Select(exprs.into()).reads(&space.parameters) {
        let values = &space.parameters[slot].values;
        if configs.len() * values.len() > MAX_COMBINATIONS {
            invalid!(
                "a type, and the flags that name headers or their folders, may have {MAX_COMBINATIONS} combinations of values"
            );
        }
        let with_each_value = |config: &crate::space::Config| {
            Vec::from_iter(values.iter().map(|value| {
                let mut config = config.clone();
                config.0[slot] = value.clone();
                config
            }))
        };
        configs = configs.iter().flat_map(with_each_value).collect();
    }
    let scope = Scope { parameters: &space.parameters, size, device: &Attributes::typical() };
    let mut distinct: Vec<Vec<String>> = Vec::new();
    for config in configs {
        let texts: Result<Vec<_>, _> =
            exprs.iter().map(|expr| expr.evaluate(scope, &config.0).map(|value| value.to_string())).collect();
        // Flags that cannot be computed fail their configuration when it is built.
        distinct.extend(texts.ok().filter(|texts| !distinct.contains(texts)));
    }
    Ok(distinct)
}

/// The values of an option, whether written `-Ix`, `-I x` or `--include-path=x`.
pub fn flag_values<'a>(words: &'a [String], options: &'a [&str]) -> impl Iterator<Item = &'a str> {
    words.iter().enumerate().filter_map(move |(position, word)| {
        match options.iter().find_map(|option| word.strip_prefix(option))?.trim_start_matches(['=', ' ']) {
            "" => words.get(position + 1).map(String::as_str),
            value => Some(value),
        }
    })
}

/// The words that these flags or parts of a command can have, in order, with each alternative after the other.
pub fn possible_words(exprs: &[Expr], space: &Space, size: ProblemSize) -> Vec<String> {
    let texts = |expr: &Expr| match combinations(std::slice::from_ref(expr), space, size) {
        Ok(all) => all.concat(),
        Err(_) => possible_texts([expr], space),
    };
    exprs.iter().flat_map(texts).flat_map(|text| shlex::split(&text).unwrap_or(vec![text])).collect()
}

/// The strings that these expressions are made of, in order.
pub(crate) fn possible_texts<'a>(exprs: impl IntoIterator<Item = &'a Expr>, space: &Space) -> Vec<String> {
    let mut values = Vec::new();
    for expr in exprs {
        expr.walk(&mut |node| match node {
            Expr::Literal(value) => values.push(value),
            Expr::Parameter(name) => {
                values.extend(space.parameters.iter().filter(|p| p.name == *name).flat_map(|p| &p.values));
            }
            _ => {}
        });
    }
    values.into_iter().filter(|value| matches!(value, Value::Text(_))).map(Value::to_string).collect()
}
