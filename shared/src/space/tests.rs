use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngSeed};

use super::*;
use crate::device::{Attribute, Attributes};
use crate::expr::Binary::{self, *};
use crate::problem::ProblemSize;

fn space(widths: &[i64], restrictions: Vec<Expr>) -> Space {
    let parameter = |(i, &width): (usize, &i64)| {
        Parameter::new(&format!("p{i}"), (0..width).map(Value::Int).collect(), Value::Int(0))
    };
    Space { parameters: widths.iter().enumerate().map(parameter).collect(), restrictions, ..Space::default() }
}

fn p(i: usize) -> Expr {
    Expr::Parameter(format!("p{i}"))
}

fn int(value: i64) -> Expr {
    Expr::Literal(value.into())
}

fn op(a: Expr, op: Binary, b: Expr) -> Expr {
    Expr::Binary(op, a.into(), b.into())
}

fn domain(space: &Space) -> Result<Domain, Invalid> {
    Domain::new(space, &[], ProblemSize([1; 3]), &Attributes::typical())
}

proptest! {
    #![proptest_config(Runs { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Runs::default() })]

    #[test]
    fn a_domain_holds_what_brute_force_finds(
        widths in prop::array::uniform5(1..5i64),
        rules in prop::collection::vec((0..5usize, 0..5usize, 0..5usize, 0..3i64), 0..4),
        budget in prop::sample::select(vec![0, 20, 1_000_000]),
    ) {
        // (a + b) % c != limit, which divides by zero where c is 0.
        let rule = |&(a, b, c, limit)| op(op(op(p(a), Add, p(b)), Remainder, p(c)), NotEqual, int(limit));
        let space = space(&widths, rules.iter().map(rule).collect());
        let mut expected = BTreeSet::new();
        for mut number in 0..widths.iter().product::<i64>() {
            let v = widths.map(|width| { let digit = number % width; number /= width; digit });
            if rules.iter().all(|&(a, b, c, limit)| v[c] != 0 && (v[a] + v[b]) % v[c] != limit) {
                expected.insert(Point(v.iter().map(|&digit| digit as u32).collect()));
            }
        }
        match Domain::with_budget(&space, &[], ProblemSize([1; 3]), &Attributes::typical(), budget) {
            Err(_) => prop_assert!(expected.is_empty()),
            Ok(domain) => {
                let mut found: Vec<_> = (0..domain.positions()).filter_map(|at| domain.at(at)).collect();
                found.sort();
                prop_assert_eq!(domain.count(), Count { configurations: expected.len() as u128, exact: true });
                prop_assert_eq!(found, Vec::from_iter(expected));
            }
        }
    }

    #[test]
    fn a_shuffle_visits_every_number_once(length in 1..600u128, seed: u64) {
        let shuffle = Shuffle::new(length, seed);
        let visited: BTreeSet<_> = (0..length).map(|step| shuffle.at(step)).collect();
        prop_assert_eq!(visited, (0..length).collect::<BTreeSet<_>>());
    }
}

#[test]
fn a_chain_of_restrictions_over_10_to_the_30_combinations_is_counted_exactly() {
    let ascending = (0..29).map(|i| op(p(i), LessOrEqual, p(i + 1))).collect();
    let domain = domain(&space(&[10; 30], ascending)).unwrap();
    // Multisets of 30 out of 10: 39 choose 9.
    assert_eq!(domain.count(), Count { configurations: 211_915_132, exact: true });
    assert!(domain.at(123_456_789).unwrap().0.is_sorted());
}

#[test]
fn shuffles_start_evenly() {
    let mut firsts = [0; 5];
    (0..5000).for_each(|seed| firsts[Shuffle::new(5, seed).at(0) as usize] += 1);
    assert!(firsts.iter().all(|count| (900..1100).contains(count)), "{firsts:?}");
}

#[test]
fn the_valid_set_depends_on_the_device() {
    let space = space(&[200], vec![op(p(0), Less, Expr::Device(Attribute::MultiprocessorCount))]);
    let mut small = Attributes::typical();
    small.0.insert(Attribute::MultiprocessorCount, 20);
    assert_eq!(domain(&space).unwrap().positions(), 132);
    assert_eq!(Domain::new(&space, &[], ProblemSize([1; 3]), &small).unwrap().positions(), 20);
}

#[test]
fn an_empty_space_names_the_restriction() {
    let error = domain(&space(&[3], vec![int(1), op(int(1), Divide, int(0))])).err().unwrap();
    assert!(error.0.contains("restriction 2: cannot compute 1 / 0"), "{error}");
}

#[test]
fn a_space_without_parameters_has_one_configuration() {
    assert_eq!(domain(&space(&[], vec![])).unwrap().at(0), Some(Point([].into())));
}

#[test]
fn typed_configurations_may_hold_commas_and_equals_signs() {
    let mut space = space(&[3], vec![]);
    space.parameters.push(Parameter::new(
        "t",
        vec!["".into(), "P<a,b>".into(), "-x=1,-y=2".into()],
        "".into(),
    ));
    assert_eq!(space.parse_config("t=P<a,b>, p0=2").unwrap().0, [2.into(), "P<a,b>".into()]);
    assert_eq!(space.parse_config("t=-x=1,-y=2").unwrap().0, [0.into(), "-x=1,-y=2".into()]);
    assert!(space.parse_config("p0=7").unwrap_err().0.contains("0, 1, 2"));
}
