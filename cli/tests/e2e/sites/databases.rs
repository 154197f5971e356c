//! PostgreSQL with a standby, and behind PgBouncer.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::fleet::test_fleet::*;
use crate::ports::reserve_port;

/// A service of `.ci/service`, which is stopped abruptly when it is dropped.
struct Service {
    kind: &'static str,
    folder: tempfile::TempDir,
    port: u16,
}

impl Service {
    fn start(kind: &'static str, arguments: &[&str]) -> Self {
        let service = Self { kind, folder: tempfile::tempdir().unwrap(), port: reserve_port() };
        std::fs::set_permissions(service.folder.path(), std::fs::Permissions::from_mode(0o755)).unwrap();
        assert!(
            service
                .command("start")
                .arg(service.port.to_string())
                .args(arguments)
                .status()
                .unwrap()
                .success()
        );
        service
    }

    fn command(&self, action: &str) -> Command {
        let mut command = Command::new(checkout(".ci/service"));
        command.args([action, self.kind]).arg(self.folder.path());
        command
    }

    fn sql(&self, statement: &str) -> String {
        let mut psql = Command::new("psql");
        psql.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-U", "postgres", "-Atc", statement]);
        Ran::from(psql.output().unwrap()).exits(0).stdout
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        drop(self.command("stop").status());
    }
}

fn database_option(ports: &[u16]) -> String {
    let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
    format!("--database postgres://postgres@{}/postgres", hosts.join(","))
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_job_outlasts_a_failover_and_a_read_only_server_is_not_ready() {
    let primary = Service::start("postgres", &[]);
    let standby = Service::start("standby", &[&primary.port.to_string()]);
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
    primary.sql("SELECT pg_reload_conf()");
    let options = format!("--allow-replay {}", database_option(&[standby.port, primary.port]));
    let fleet = TestFleet::serving(Storage::Embedded, &options).await;
    fleet.scratch.recording("k.csv", [200, 1], bowl((150, 0)));
    let _worker = fleet.work("--replay GPU=k.csv --replay-delay 30ms");
    let job = fleet.submit("k", 200, "");
    let trials = async || Some(fleet.client.job(job).await.ok()?.studies.first()?.tally.trials());
    eventually("some trials", async || trials().await.filter(|&count| count >= 30)).await;
    drop(primary);
    assert_eq!(standby.sql("SELECT COUNT(*) < 200 FROM trials"), "t\n");
    standby.sql("SELECT pg_promote()");
    assert_eq!(fleet.finished(job).await.studies[0].tally.ok, 200);
    assert_eq!(fleet.winners("k").await, ["GPU 1 [150,0]"]);

    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    for (read_only, status) in [("on", 503), ("off", 200)] {
        standby.sql(&format!("ALTER SYSTEM SET default_transaction_read_only = {read_only}"));
        standby.sql("SELECT pg_reload_conf()");
        let answer = async || http.get(format!("{}/readyz", fleet.url)).send().await.unwrap().status();
        eventually("the change", async || (answer().await == status).then_some(())).await;
    }
    fleet.finished(fleet.submit("k", 3, "")).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn pgbouncer_works_in_session_mode_and_otherwise_the_error_names_its_setting() {
    let postgres = Service::start("postgres", &[]);
    let (port, tolerant) = (postgres.port.to_string(), "ignore_startup_parameters = extra_float_digits");
    let serve = |pooler: &Service| {
        Scratch::new().run(&format!("serve --listen 127.0.0.1:0 {}", database_option(&[pooler.port])))
    };
    serve(&Service::start("pgbouncer", &[&port]))
        .exits(1)
        .says("add extra_float_digits to ignore_startup_parameters");
    let by_transaction = Service::start("pgbouncer", &[&port, tolerant, "pool_mode = transaction"]);
    serve(&by_transaction).exits(1).says("set pool_mode = session");
    assert_eq!(by_transaction.sql("SHOW enable_seqscan"), "on\n");

    let by_session = Service::start("pgbouncer", &[&port, tolerant]);
    let fleet = TestFleet::serving(
        Storage::Embedded,
        &format!("--allow-replay {}", database_option(&[by_session.port])),
    )
    .await;
    fleet.scratch.recording("k.csv", [6, 1], bowl((3, 0)));
    let _worker = fleet.work("--replay k.csv");
    assert_eq!(fleet.finished(fleet.submit("k", 6, "")).await.studies[0].tally.ok, 6);
}
