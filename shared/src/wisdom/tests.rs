use super::*;
use crate::problem::Problem;
use crate::space::{Parameter, Space};

const HEADER: &str =
    r#"{"version": "1.0", "objective": "time", "key": "k", "tunable_parameters": ["b", "a"]}"#;
const OTHER_DEVICE: &str =
    r#"{"config": [2, 1], "problem_size": [10], "time": 9, "environment": {"device_name": "Y"}, "x": 1.50}"#;
const OTHER_SIZE: &str =
    r#"{"config": [2, 1], "problem_size": [5, 2], "time": 9, "environment": {"device_name": "X"}}"#;
const STALE: &str =
    r#"{"config": [3, 1], "problem_size": [10], "time": 0.1, "environment": {"device_name": "X"}}"#;

fn space(names: &[&str]) -> Space {
    let parameter = |name: &&str| Parameter::new(name, (0..4).map(Into::into).collect(), 0.into());
    Space { parameters: names.iter().map(parameter).collect(), restrictions: vec![], ..Space::default() }
}

fn record(device: &str, values: &[i64]) -> Record {
    Record {
        config: Config(values.iter().map(|&value| value.into()).collect()),
        size: ProblemSize([10, 1, 1]),
        time: Millis(1.0),
        device_name: device.into(),
        simulated: false,
        score: None,
        verified: true,
        is_forced: false,
        compared_with: None,
        origin: Map::new(),
        provenance: Map::new(),
    }
}

fn merged(lines: &[&str], names: &[&str], record: &Record) -> (Merge, Vec<String>) {
    let mut file = WisdomFile::parse(&lines.join("\r\n"), "k", &space(names)).unwrap();
    let merge = file.merge(&space(names), record);
    (merge, file.to_string().split_terminator('\n').map(Into::into).collect())
}

fn field(line: &str, name: &str) -> Json {
    serde_json::from_str::<Json>(line).unwrap()[name].clone()
}

#[test]
fn a_merge_replaces_its_own_records_and_keeps_all_else() {
    let before = ["# title", HEADER, STALE, OTHER_DEVICE, "", "{broken", STALE, OTHER_SIZE];
    let (merge, after) = merged(&before, &["a", "b"], &record("X", &[1, 2]));
    assert_eq!(merge, Merge::Written(vec![]));
    assert_eq!(field(&after[2], "config"), json!([2, 1]), "values follow the file's header");
    assert_eq!([&after[..2], &after[3..]].concat(), [HEADER, "# title", OTHER_DEVICE, "{broken", OTHER_SIZE]);
}

#[test]
fn a_simulated_record_never_replaces_a_measured_one() {
    let simulated = Record { simulated: true, ..record("X", &[1, 2]) };
    assert_eq!(
        merged(&[HEADER, STALE], &["a", "b"], &simulated),
        (Merge::KeptStronger, vec![HEADER.into(), STALE.into()])
    );
    let (_, lines) = merged(&[HEADER], &["a", "b"], &simulated);
    assert_eq!(field(&lines[1], "simulated"), json!(true));
    let (_, lines) = merged(&[HEADER, &lines[1]], &["a", "b"], &record("X", &[0, 0]));
    assert_eq!((lines.len(), field(&lines[1], "simulated")), (2, Json::Null));
}

#[test]
fn changed_parameters_convert_the_other_records_without_loss() {
    let (merge, lines) = merged(&[HEADER, OTHER_DEVICE], &["a", "c"], &record("X", &[1, 2]));
    assert!(matches!(merge, Merge::Written(remarks) if remarks.len() == 1));
    assert_eq!(field(&lines[0], "tunable_parameters"), json!(["a", "c"]));
    assert_eq!(field(&lines[1], "config"), json!([1, 0]));
    assert_eq!(field(&lines[1], "removed_parameters"), json!({"b": 2}));
    assert_eq!(
        ["time", "verified", "converted"].map(|name| field(&lines[1], name)),
        [json!(1e30), json!(false), json!(true)]
    );

    let mut file = WisdomFile::open(&lines.join("\n")).unwrap();
    file.merge(&space(&["a", "b"]), &record("Z", &[1, 1]));
    let returned = file.records().next().unwrap();
    assert_eq!((&returned.config, returned.measured_score()), (&record("X", &[1, 2]).config, None));
    assert_eq!(returned.json["removed_parameters"], json!({"c": 0}));
}

#[test]
fn the_incumbent_is_the_record_that_kernel_launcher_picks() {
    let slower = OTHER_DEVICE.replace('Y', "X");
    let file = WisdomFile::parse(&[HEADER, &slower, STALE, OTHER_SIZE].join("\n"), "k", &space(&[])).unwrap();
    let (_, picked) = file.lookup("X", ProblemSize([10, 1, 1])).unwrap();
    assert_eq!(file.in_order_of(&space(&["a", "b", "c"]), picked), record("X", &[1, 3, 0]).config);
}

#[test]
fn a_file_that_is_not_ours_to_change_is_refused() {
    for (from, to, cause) in [
        ("1.0", "2.0", "version"),
        ("\"k\"", "\"j\"", "`j`"),
        ("time", "energy", "objective"),
        ("{", "", "header"),
    ] {
        let error = WisdomFile::parse(&HEADER.replace(from, to), "k", &space(&[])).err().unwrap();
        assert!(error.0.contains(cause), "{error}");
    }
}

#[test]
fn names_are_sanitized_byte_by_byte() {
    assert_eq!(file_name("../é<f>.x-1"), "..____f_.x-1.wisdom");
}

#[test]
fn writers_at_once_lose_no_record_and_leave_no_other_file() {
    let dir = tempfile::tempdir().unwrap();
    let (size, space) = (ProblemSize([10, 1, 1]), space(&["a"]));
    let problem = Problem { key: "k".into(), size, space, ..Problem::default() };
    let folder = Folder(dir.path().join("new"));
    std::thread::scope(|scope| {
        for device in 0..24 {
            let (folder, problem) = (&folder, &problem);
            scope.spawn(move || folder.merge(problem, &record(&device.to_string(), &[1])).unwrap());
        }
    });
    assert_eq!(folder.read(&problem).unwrap().records().count(), 24);
    assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 1);
}

fn open(lines: &[&str]) -> WisdomFile {
    WisdomFile::open(&lines.join("\n")).unwrap()
}

#[test]
fn a_lookup_prefers_the_device_then_the_nearest_volume_then_the_lowest_time() {
    let file = open(&[HEADER, OTHER_DEVICE, OTHER_SIZE, STALE]);
    let look =
        |device, size| file.lookup(device, ProblemSize(size)).map(|(kind, record)| (kind, record.score));
    assert_eq!(look("X", [5, 2, 1]), Some((Match::Exact, 9.0)));
    assert_eq!(look("Y", [999, 1, 1]), Some((Match::OtherSize, 9.0)));
    assert_eq!(look("Z", [5, 2, 1]), Some((Match::OtherDevice, 0.1)));
    assert_eq!(open(&[HEADER]).lookup("X", ProblemSize([1; 3])), None);
}

#[test]
fn absorbing_reorders_values_and_lets_the_later_date_win() {
    let dated = |line: &str, date: &str| {
        line.replace("{\"device_name\"", &format!("{{\"date\": \"{date}\", \"device_name\""))
    };
    let mut own =
        open(&[HEADER, &dated(STALE, "2025-01-01T03:00:00Z"), &dated(OTHER_SIZE, "2025-01-01T03:00:00Z")]);
    let swapped = HEADER.replace(r#"["b", "a"]"#, r#"["a", "b"]"#);
    own.absorb(&open(&[
        &swapped,
        &dated(STALE, "2025-01-01T11:00:00+0900"),
        &dated(OTHER_SIZE, "2025-01-01T03:00:00.5"),
        OTHER_DEVICE,
    ]))
    .unwrap();
    let configs: Vec<_> = own.records().map(|record| json!(record.config)).collect();
    assert_eq!(configs, [json!([3, 1]), json!([1, 2]), json!([1, 2])]);
    let changes = diff(&[open(&[HEADER, STALE, OTHER_SIZE])], &[own]);
    assert_eq!(changes.iter().map(Change::kind).collect::<Vec<_>>(), ["changed", "added"]);
    assert!(open(&[HEADER]).absorb(&open(&[&HEADER.replace("\"b\"", "\"c\"")])).is_err());
}

#[test]
fn the_index_finds_the_record_that_a_search_of_the_file_finds() {
    let line = |number: u64| {
        let (size, time, device) = (number * 7 % 23 + 1, number % 3, ["A", "B"][number as usize % 2]);
        format!(
            r#"{{"config":[{number}],"problem_size":[{size},2],"time":{time},"environment":{{"device_name":"{device}"}}}}"#
        )
    };
    let header = r#"{"version":"1.0","objective":"time","key":"k","tunable_parameters":["p"]}"#.to_owned();
    let file =
        WisdomFile::open(&Vec::from_iter([header].into_iter().chain((0..30).map(line))).join("\n")).unwrap();
    let index = Index::new(&file);
    for device in ["A", "B", "C"] {
        for size in (1..60).flat_map(|x| [[x, 1, 1], [x, 2, 1], [x << 32, 1, 1]]).map(ProblemSize) {
            assert_eq!(index.lookup(device, size), file.lookup(device, size), "{device} {size}");
        }
    }
}

#[test]
fn a_header_that_names_a_parameter_twice_is_refused() {
    let header =
        r#"{"version": "1.0", "objective": "time", "key": "k", "tunable_parameters": ["a", "b", "a"]}"#;
    let error = WisdomFile::open(header).err().unwrap();
    assert!(error.to_string().contains("`a` twice"), "{error}");
}
