//! How quickly spaces are built: `cargo bench --bench space -- T1_FILE...`, with absolute paths.

use std::error::Error;
use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use tunefleet_shared::capture::SearchPaths;
use tunefleet_shared::device::Attributes;
use tunefleet_shared::problem_file;
use tunefleet_shared::space::{Domain, Shuffle};

type Outcome<T> = Result<T, Box<dyn Error>>;

const RUNS: usize = 11;

/// Twelve parameters of ten values each, under restrictions that tie them together.
const COUPLED: [(&str, &str); 3] = [
    (
        "a chain",
        "a*b % 3 == 0; b+c > d; c*d <= 2*e; e % f < 2; (f+g) % 4 == 0; g*h >= i+20; i != j; j+k < l+3; k*l % 2 == 0; a+l > 9",
    ),
    (
        "tiles",
        "a*b % c == 0; d*e % f == 0; 32 <= c*f <= 64; g % (c*f // h) == 0; g*i % j == 0; (a*b + d*e) * g <= 400; k*l <= a*d; i*k % 4 == 0",
    ),
    ("each reads all", "(a+b+c+d+e+f+g+h+i+j+k+l) % 37 == 0; (a*b + c*d + e*f + g*h + i*j + k*l) % 41 == 0"),
];

fn domain(path: &Path) -> Outcome<Domain> {
    Ok(problem_file::read(path, &SearchPaths::default(), false)?.inputs[0]
        .problem
        .domain(&Attributes::typical())?)
}

fn median(mut work: impl FnMut() -> Outcome<()>) -> Outcome<Duration> {
    let time = |_| {
        let began = Instant::now();
        work().map(|()| began.elapsed())
    };
    let mut times = (0..RUNS).map(time).collect::<Outcome<Vec<_>>>()?;
    times.sort();
    Ok(times[RUNS / 2])
}

fn main() -> Outcome<()> {
    for file in std::env::args().skip(1).filter(|word| !word.starts_with('-')) {
        let built = median(|| domain(file.as_ref()).map(drop))?;
        let list =
            |domain: Domain| drop(black_box(Vec::from_iter((0..domain.positions()).map(|at| domain.at(at)))));
        let (listed, count) = (median(|| domain(file.as_ref()).map(list))?, domain(file.as_ref())?.count());
        println!(
            "{file}: {count} configurations, read and indexed in {built:.1?}; with a list of all, {listed:.1?}"
        );
    }
    let file = tempfile::NamedTempFile::with_suffix(".json")?;
    for (name, restrictions) in COUPLED {
        let parameters = Vec::from_iter(
            ('a'..='l').map(|name| serde_json::json!({"Name": name, "Values": "range(1, 11)"})),
        );
        let conditions =
            Vec::from_iter(restrictions.split(';').map(|text| serde_json::json!({"Expression": text})));
        std::fs::write(&file, serde_json::json!({"ConfigurationSpace": {"TuningParameters": parameters, "Conditions": conditions}}).to_string())?;
        let time = median(|| {
            let domain = domain(file.path())?;
            let shuffle = Shuffle::new(domain.positions(), 1);
            assert_eq!(
                (0..domain.positions()).filter_map(|step| domain.at(shuffle.at(step))).take(1000).count(),
                1000
            );
            Ok(())
        })?;
        let (count, status) = (domain(file.path())?.count(), std::fs::read_to_string("/proc/self/status")?);
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default().trim();
        println!(
            "10^12 combinations, {name}: {count} valid; indexed and 1,000 sampled in {time:.1?}; peak memory so far {peak}"
        );
    }
    Ok(())
}
