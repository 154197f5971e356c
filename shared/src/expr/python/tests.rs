use super::*;

fn names() -> Names {
    let terms = [
        ("n", Term::One(Expr::ProblemSize(0))),
        ("tile_size", Term::One(Expr::Parameter("tile_size".into()))),
    ];
    Names {
        size: ProblemSize([100, 1, 1]),
        terms: terms.map(|(name, term)| (name.to_owned(), term)).into(),
        ..Names::default()
    }
}

fn value(text: &str) -> Result<String, Invalid> {
    Ok(names().constant(&names().expression(text)?)?.to_string())
}

#[test]
fn values_are_pythons() {
    for (text, expected) in [
        ("7 / 2", "3.5"),
        ("-7 // 2", "-4"),
        ("-7 % 2", "1"),
        ("7 % -2", "-1"),
        ("16 % (64 / 32) == 0", "true"),
        ("-7.5 // 2", "-4.0"),
        ("2 ** 3 ** 2", "512"),
        ("2 ** -1", "0.5"),
        ("10 - 3 - 2", "5"),
        ("True + True", "2"),
        ("1 < 2 <= 2 != 3", "true"),
        ("0 and 1 // 0", "0"),
        ("0 or 5 or 1 // 0", "5"),
        ("1 if n else 1 // 0", "1"),
        ("3 not in (1, 2)", "true"),
        ("round(2.5) + int(-1.9)", "1"),
        ("math.ceil(n / 32)", "4"),
        ("ceil_div(n, 50)", "2"),
        ("~5 & 0xf | 1 << 4", "26"),
        ("max(1, 2.5, 2)", "2.5"),
        ("sum(i * i for i in range(4) if i != 1)", "13"),
        ("[1, 2, 3][-1]", "3"),
        ("all([]) and not any([0])", "true"),
        ("'a' + str(n)", "a100"),
        ("len(range(9, 0, -4))", "3"),
        ("10**11 + 3 in range(3, 10**12, 10)", "true"),
    ] {
        assert_eq!(value(text).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn long_ranges_and_lists_have_the_members_of_short_ones() {
    let parameters = [Parameter::named("tile_size")];
    let scope = Scope { parameters: &parameters, size: names().size, device: &Attributes::typical() };
    for range in ["range(200)", "range(-7, 400, 3)", "range(400, -7, -5)"] {
        let members = names().values(range).unwrap();
        for collection in [range.to_owned(), format!("list({range})")] {
            let test =
                names().expression(&format!("tile_size in {collection}")).unwrap().bind(scope).unwrap();
            assert!(test.cost() < 60, "{collection}");
            let others = [Value::Float(5.0), Value::Float(5.5), Value::Bool(true), "5".into()];
            for value in (-20..420).map(Value::Int).chain(others) {
                let is_member = members.iter().any(|member| member.equals(&value));
                assert_eq!(
                    test.holds(std::slice::from_ref(&value)),
                    Ok(is_member),
                    "{value} in {collection}"
                );
            }
        }
    }
}

#[test]
fn lists_unroll() {
    let list =
        |text| names().values(text).unwrap().iter().map(Value::to_string).collect::<Vec<_>>().join(" ");
    assert_eq!(list("[1, 2] + list(range(32, 96 + 1, 32))"), "1 2 32 64 96");
    assert_eq!(list("[2**i * j for i in range(2) for j in (1, 3)]"), "1 3 2 6");
    assert_eq!(list("powers_of_two(24, n + 28)"), "32 64 128");
}

#[test]
fn templates_put_values_into_text() {
    let text = |text| names().template(text).and_then(|expr| names().constant(&expr));
    assert_eq!(text("-DN={n * 2} {{x}}"), Ok("-DN=200 {x}".into()));
    assert!(text("-DN={n").is_err());
}

#[test]
fn what_is_not_arithmetic_is_refused_with_the_cause() {
    let deep = format!("{}1{}", "-(".repeat(500), ")".repeat(500));
    let (long, longer) = ("1 + 1 - ".repeat(900) + "1", "1+".repeat(100_000) + "1");
    for (text, cause) in [
        ("tile_sise", "did you mean `tile_size`?"),
        ("__import__('os')", "unknown function"),
        ("n.real", "only numbers"),
        ("lambda: 1", "only numbers"),
        ("1 && 2", "write `and`"),
        ("1 // 0", "cannot compute"),
        ("9 ** 9 ** 9", "cannot compute"),
        ("len(range(10**12))", "steps"),
        ("range(tile_size)", "known before tuning"),
        ("len([1 for a in range(9999) for b in range(9999)])", "steps"),
        ("device.warp_sise", "WARP_SIZE"),
        (&deep, "too deeply nested"),
        (&long, "deeper"),
        (&longer, "operators"),
    ] {
        let error = value(text).unwrap_err().0;
        assert!(error.contains(cause), "{text:.40}: {error}");
    }
}

#[test]
fn the_quick_test_of_a_restriction_agrees_with_its_value() {
    let (parameters, device) = ([Parameter::named("tile_size")], Attributes::typical());
    let operands = ["tile_size", "-3", "0", "True", "2.0", "2**62", "(tile_size > 1)"];
    for op in ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "and", "or", "<", "==", ">="] {
        for (a, b) in operands.iter().flat_map(|a| operands.map(|b| (a, b))) {
            let text = format!("(({a}) {op} ({b})) > 0 or not ({b})");
            let bound = names()
                .expression(&text)
                .unwrap()
                .bind(Scope { parameters: &parameters, size: names().size, device: &device })
                .unwrap();
            for value in [-7, 0, 5].map(Value::Int) {
                let values = [value];
                assert_eq!(
                    bound.holds(&values).unwrap_or(false),
                    bound.evaluate(&values).is_ok_and(|own| own.is_true()),
                    "{text}"
                );
            }
        }
    }
}
