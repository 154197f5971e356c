#![allow(clippy::unwrap_used)]

use std::net::TcpListener;

use tunefleet_coordinator::{Location, Settings as Server};
use tunefleet_shared::wire::Import;

use super::*;
use crate::tests::{device, recording, vector_add, wisdom};
use crate::{Match, WisdomKernel};

const PATIENCE: Duration = Duration::from_secs(120);

#[tokio::test(flavor = "multi_thread")]
async fn releases_arrive_and_only_what_they_lack_is_submitted_once_the_coordinator_answers() {
    let (folder, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let coordinator = Coordinator::in_channel("production", &url, "token", None).unwrap();
    let client = Client::new(&url, "token", None).unwrap().in_channel("production".parse().unwrap());
    coordinator.poll_every(Duration::from_millis(20));
    let kernel = WisdomKernel::with_settings(vector_add(), Settings::default().follow(&coordinator)).unwrap();
    let feed = kernel.feed.clone().unwrap();
    // Nobody accepts connections yet.
    feed.submit(recording(3), device("GPU"), Budget::Configurations(5));
    assert!(!coordinator.synchronize(Duration::from_millis(50)) && feed.file().is_none());

    let [database, store] = ["db", "store"].map(|name| Location::Path(folder.path().join(name)));
    let settings = Server { private_token: None, ..Server::private(database, store, String::new()) };
    let server = tunefleet_coordinator::Coordinator::open(settings).await.unwrap();
    server.add_admin("token").await.unwrap();
    tokio::spawn(server.serve(listener));
    assert!(tokio::task::block_in_place(|| coordinator.synchronize(PATIENCE)));
    let job = client.job(client.jobs().await.unwrap()[0].id).await.unwrap();
    assert!(job.settings.search.max_evals == Some(5) && job.waiting[0].contains("called `GPU`"), "{job:?}");

    assert_eq!(job.job.channel.as_str(), "production");
    for (version, block) in [(1, 64), (2, 256)] {
        client.import(&Import { files: vec![wisdom(&[("GPU", 4, block, 1.0)])] }).await.unwrap();
        let began = std::time::Instant::now();
        while feed.version() < version && began.elapsed() < PATIENCE {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let (quality, config) =
            feed.blueprint.pick(&[&feed.file().unwrap()], &device("GPU"), recording(4).size).unwrap();
        assert_eq!((quality, &config.0[0]), (Match::Exact, &block.into()));
    }
    for size in [4, 5] {
        feed.submit(recording(size), device("GPU"), Budget::Configurations(5));
    }
    assert!(tokio::task::block_in_place(|| coordinator.synchronize(PATIENCE)));
    assert_eq!((client.jobs().await.unwrap().len(), feed.version()), (2, 2));
}
