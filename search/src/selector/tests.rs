use super::*;

/// A tile is best where it is the 64th part of the area's root, and loses a fifth for each doubling off.
fn share(tile: i64, [x, y, _]: [u64; 3]) -> f64 {
    let cost = |tile: i64| 1.0 + 0.2 * ((x as f64 * y as f64).sqrt() / 64.0 / tile as f64).log2().abs();
    TILES.map(cost).into_iter().fold(f64::INFINITY, f64::min) / cost(tile)
}

const TILES: [i64; 6] = [1, 2, 4, 8, 16, 32];

fn observation(device: &str, size: [u64; 3], share: impl Fn(i64) -> f64) -> Observation {
    let shares = TILES.map(|tile| (Config(vec![tile.into()]), share(tile))).into();
    Observation { device: device.into(), simulated: false, size: ProblemSize(size), shares }
}

fn admit_all(config: &Config, _: &[&str]) -> Option<Choice> {
    Some(Choice { config: config.clone(), conditions: Vec::new() })
}

fn pick(rule: &Rule, size: [u64; 3]) -> i64 {
    rule.ranking(ProblemSize(size)).next().unwrap().0[0].to_int().unwrap()
}

#[test]
fn a_rule_finds_the_product_that_matters_and_knows_how_good_it_is() {
    let sizes = (0..20).map(|step| [16 << (step % 9), 16 << (step * 5 % 8), 1]);
    let observations: Vec<_> = sizes.map(|size| observation("A", size, |tile| share(tile, size))).collect();
    let rules = fit(&observations, &admit_all);
    assert_eq!(rules, fit(&observations, &admit_all));
    for size in [[100, 170, 1], [3000, 90, 1], [24, 2700, 1], [900, 1100, 1]] {
        assert!(share(pick(&rules[0], size), size) > 0.95, "{size:?}");
    }
    assert!(rules[0].expected.unwrap().mean > 0.95 && rules[0].worth_tuning.len() == SUGGESTED_SIZES);
}

#[test]
fn another_device_gets_what_is_good_everywhere_and_admitted() {
    let on = |device, best| {
        observation(device, [64, 1, 1], move |tile| {
            if tile == best {
                1.0
            } else if tile >= 16 {
                0.9 - tile as f64 / 1e3
            } else {
                0.3
            }
        })
    };
    let observations = [on("A", 1), on("B", 2), on("C", 4)];
    let picks = |admit: Admit<'_>| {
        Vec::from_iter(fit(&observations, admit).iter().map(|rule| pick(rule, [99, 1, 1])))
    };
    assert_eq!(picks(&admit_all), [1, 2, 4, 16]);
    assert_eq!(
        picks(&|config, devices| admit_all(config, devices).filter(|_| config.0[0] != 16.into())),
        [1, 2, 4, 32]
    );
}
