//! The toolkit's folder of stub libraries, which is meant for linking. Module files often put it on `LD_LIBRARY_PATH`,
//! where its `libcuda.so` is found before the driver.

use std::ffi::OsString;
use std::path::Path;

use crate::backends::survey::folders_in;

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

pub(super) fn are_on_library_path() -> bool {
    folders_in(LIBRARY_PATH).iter().any(|folder| is_stubs(folder))
}

pub(super) fn take_off_library_path(variables: &mut [(OsString, OsString)]) {
    for (_, list) in variables.iter_mut().filter(|(name, _)| name == LIBRARY_PATH) {
        let others = std::env::split_paths(list).filter(|folder| !is_stubs(folder));
        if let Ok(without_stubs) = std::env::join_paths(others) {
            *list = without_stubs;
        }
    }
}

fn is_stubs(folder: &Path) -> bool {
    folder.ends_with("stubs") && folder.join("libcuda.so").exists()
}
