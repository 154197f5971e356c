use super::sizes::*;
use super::*;

#[test]
fn every_feature_reads_back_and_has_the_value_of_its_text() {
    let all = Feature::all_of([true; 3]);
    assert_eq!((all.len(), Feature::all_of([true, false, false]).len()), (13, 1));
    all.iter().for_each(|&feature| assert_eq!(Feature::try_from(feature.to_string()), Ok(feature)));
    assert_eq!(Feature::try_from("x/y*z".to_owned()).unwrap().of(ProblemSize([8, 2, 3])), 12.0);
}

#[test]
fn chosen_sizes_stand_for_each_cluster_and_keep_to_their_steps() {
    let sizes = [9, 10, 11, 900, 1000, 1100].map(|extent| ProblemSize([extent, 1, 1]));
    let chosen = representatives(&sizes, 2);
    assert!(chosen[0] < 3 && chosen[1] >= 3, "{chosen:?}");
    let fixed = AxisRange { low: 7, high: 7, step: 1 };
    let spread = spread_over([AxisRange { low: 16, high: 1000, step: 16 }, fixed, fixed], 500);
    assert!(spread.iter().all(|size| size.0[0] % 16 == 0 && size.0[0] <= 1000 && size.0[1] == 7));
    assert_eq!(
        farthest_from(&[16, 32, 8192].map(|extent| ProblemSize([extent, 1, 1])), 1),
        [ProblemSize([512, 1, 1])]
    );
}

#[test]
fn a_selector_of_a_later_format_or_with_a_stray_position_is_refused() {
    assert!(SelectorFile::parse(r#"{"format": 2}"#).unwrap_err().0.contains("upgrade"));
    let rule = Rule {
        device: None,
        simulated: false,
        tuned_sizes: 1,
        expected: None,
        worth_tuning: Vec::new(),
        choices: Vec::new(),
        tree: Tree::Prefer(vec![0]),
    };
    let file = SelectorFile {
        format: FORMAT,
        key: "k".into(),
        parameters: Vec::new(),
        sources: Digest::of(&0),
        rules: vec![rule],
    };
    assert!(SelectorFile::parse(&file.encode()).unwrap_err().0.contains("does not fit"));
}
