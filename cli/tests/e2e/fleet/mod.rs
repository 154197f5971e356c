//! `serve` as a process of its own, with real workers and with scripted ones.

mod access;
mod fairness;
pub(crate) mod fake_worker;
mod faults;
mod operating;
mod proxy;
mod releases;
mod schedules;
mod scheduling;
pub(crate) mod test_fleet;
mod trust;

/// Runs each test on SQLite with a folder, and on PostgreSQL with S3.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod embedded {
            $(#[tokio::test]
            async fn $test() {
                super::$test(crate::fleet::test_fleet::Storage::Embedded).await;
            })*
        }
        mod services {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL and an S3 server"]
            async fn $test() {
                super::$test(crate::fleet::test_fleet::Storage::shared_services()).await;
            })*
        }
    };
}
pub(crate) use on_both;
