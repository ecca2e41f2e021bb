//! Preloaded into a runtime, this fails the `FAIL_AT`th write or sync of its sessions' files, as a
//! full disk would: half of that write is made. It then creates `failed` in the working folder.

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

unsafe extern "C" {
    fn __errno_location() -> *mut i32;
    fn dlsym(library: isize, name: *const c_char) -> *const c_void;
}

const ENOSPC: i32 = 28;
const RTLD_NEXT: isize = -1;

fn is_its_turn(file: i32) -> bool {
    static COUNT: AtomicUsize = AtomicUsize::new(1);
    let path = std::fs::read_link(format!("/proc/self/fd/{file}")).unwrap_or_default();
    path.iter().any(|part| part == "sessions")
        && std::env::var("FAIL_AT") == Ok(COUNT.fetch_add(1, Ordering::SeqCst).to_string())
}

fn fail() -> i32 {
    std::fs::File::create("failed").unwrap();
    // SAFETY: the C library gives each thread a valid place for its error number.
    unsafe { *__errno_location() = ENOSPC };
    -1
}

#[unsafe(no_mangle)]
pub extern "C" fn write(file: i32, bytes: *const c_void, count: usize) -> isize {
    // SAFETY: that is the signature of the C library's function.
    let real: extern "C" fn(i32, *const c_void, usize) -> isize =
        unsafe { std::mem::transmute(dlsym(RTLD_NEXT, c"write".as_ptr())) };
    if !is_its_turn(file) {
        return real(file, bytes, count);
    }
    real(file, bytes, count / 2);
    fail() as isize
}

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(file: i32) -> i32 {
    if is_its_turn(file) { fail() } else { 0 }
}

#[unsafe(no_mangle)]
pub extern "C" fn fsync(file: i32) -> i32 {
    fdatasync(file)
}
