//! Preloaded into a gate, this makes its disk slow. Each sync adds a byte to `syncs` in the working
//! folder, lasts while the file `frozen` is there and then for `SYNC_MS`, and fails if `failing` is.

use std::io::Write;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

unsafe extern "C" {
    fn __errno_location() -> *mut i32;
}

const EIO: i32 = 5;

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(_: i32) -> i32 {
    let count = std::fs::File::options().create(true).append(true).open("syncs");
    count.and_then(|mut file| file.write_all(b".")).unwrap();
    while Path::new("frozen").exists() {
        sleep(Duration::from_millis(5));
    }
    sleep(Duration::from_millis(std::env::var("SYNC_MS").map_or(0, |ms| ms.parse().unwrap())));
    if !Path::new("failing").exists() {
        return 0;
    }
    // SAFETY: the C library gives each thread a valid place for its error number.
    unsafe { *__errno_location() = EIO };
    -1
}

#[unsafe(no_mangle)]
pub extern "C" fn fsync(file: i32) -> i32 {
    fdatasync(file)
}
