//! Nothing is lost to a restored database, a clean-up or a pull.

use tunefleet_shared::Digest;

use super::*;

crate::fleet::on_both![
    a_database_that_is_behind_adopts_the_stores_releases_and_numbers_on,
    a_cleanup_keeps_tags_foreign_files_and_data_that_is_being_submitted,
    a_pull_that_matches_nothing_changes_no_file,
];

async fn a_database_that_is_behind_adopts_the_stores_releases_and_numbers_on(storage: Storage) {
    let mut site = Site::start(storage).await;
    site.tune(&[kernel("a", 1)], "", best_at(1, 10)).await;
    site.fleet.coordinator = None;
    site.fleet.back_up_database();
    site.fleet.start("").await;
    site.tune(&[kernel("b", 1)], "", best_at(1, 10)).await;
    site.tune(&[kernel("b", 1)], "--channel team/x", best_at(1, 10)).await;
    site.run("wisdom tag pinned 2").exits(0);
    let pinned = site.fleet.object("releases/2.json").await.unwrap();

    for (has_backup, key, number) in [(true, "c", 3), (false, "d", 4)] {
        site.fleet.coordinator = None;
        site.fleet.lose_database(has_backup);
        site.fleet.start("").await;
        assert_eq!(site.tune(&[kernel(key, 1)], "", best_at(1, 10)).await["release"], number);
        assert_eq!(
            [site.records("latest").len(), site.records("@pinned").len(), site.records("team/x@1").len()],
            [number, 2, 1]
        );
        assert_eq!(site.fleet.object("releases/2.json").await.unwrap(), pinned);
    }
    assert!(site.fleet.scratch.read("log").contains("the store's releases are adopted"));
}

async fn a_cleanup_keeps_tags_foreign_files_and_data_that_is_being_submitted(storage: Storage) {
    let site = Site::start(storage).await;
    let foreign = [
        "wisdom/mine.wisdom",
        "releases/v1/notes.txt",
        "releases/2.json",
        "blobs/data.bin",
        "channels/list.txt",
    ];
    for path in foreign {
        site.fleet.put_object(path, "not tunefleet's").await;
    }
    for version in 1..=3 {
        site.tune(&[kernel("k", version)], "", best_at(version.into(), 10)).await;
    }
    site.run("wisdom tag v1.0 1").exits(0);
    site.run("wisdom tag v1.0").exits(2).says("names release 1");
    site.run("wisdom tag 7").exits(2).says("cannot be a tag");
    let upload = Digest::of_bytes(b"data");
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request =
        http.put(format!("{}/api/v1/blobs/{upload}", site.fleet.url)).bearer_auth(TOKEN).body("data");
    request.send().await.unwrap().error_for_status().unwrap();

    // The number 2 was taken.
    assert_eq!(site.json("wisdom cleanup --keep 1 --keep-days 0")["releases"], json!([3]));
    for path in foreign {
        assert_eq!(site.fleet.object(path).await.as_deref(), Some("not tunefleet's"), "{path}");
    }
    assert!(site.fleet.object(&format!("blobs/{upload}")).await.is_some());
    for origin in [String::new(), format!("--store {}", site.fleet.store())] {
        assert_eq!(site.json(&format!("pull -o w --release v1.0 {origin}"))["release"], 1);
    }
    site.run("wisdom tag v1.0 --remove").exits(0);
    assert_eq!(site.json("wisdom cleanup --keep 1 --keep-days 0")["releases"], json!([1]));
}

async fn a_pull_that_matches_nothing_changes_no_file(storage: Storage) {
    let site = Site::start(storage).await;
    site.tune(&[kernel("k", 1)], "", best_at(1, 10)).await;
    site.run("pull -o w --release latest").exits(0);
    let before = site.fleet.scratch.read("w/k.wisdom");
    for options in ["--device H200", "--device H200 --prune", "--key j", "--release 9", "--release v2"] {
        site.run(&format!("pull -o w {options}")).exits(2);
        assert_eq!(site.fleet.scratch.read("w/k.wisdom"), before, "{options}");
    }
}
