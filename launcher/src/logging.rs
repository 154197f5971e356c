//! Messages go to the application's logger if it has one, and else to standard error.

use std::fmt::Arguments;
use std::io::Write;
use std::sync::LazyLock;

use log::{Level, LevelFilter};

/// The level that `KERNEL_LAUNCHER_LOG` asks for. If it is set, it decides even where the application has a logger.
static ASKED: LazyLock<Option<LevelFilter>> = LazyLock::new(|| {
    let text = std::env::var("KERNEL_LAUNCHER_LOG").ok().filter(|text| !text.is_empty())?;
    Some(text.to_lowercase().replace("warning", "warn").parse().unwrap_or_else(|_| {
        print(
            Level::Warn,
            format_args!("KERNEL_LAUNCHER_LOG is `{text}`, and should be debug, info or warn"),
        );
        LevelFilter::Info
    }))
});

fn print(level: Level, message: Arguments<'_>) {
    let _ = writeln!(std::io::stderr(), "tunefleet [{level}] {message}");
}

pub(crate) fn write(level: Level, message: Arguments<'_>) {
    if ASKED.is_none() && log::max_level() != LevelFilter::Off {
        log::log!(target: "tunefleet_launcher", level, "{message}");
    } else if level <= ASKED.unwrap_or(LevelFilter::Info) {
        print(level, message);
    }
}

macro_rules! say {
    ($level:ident, $($message:tt)*) => {
        $crate::logging::write(log::Level::$level, format_args!($($message)*))
    };
}
pub(crate) use say;
