//! The threads on which a command runs.

use tokio::runtime::{Builder, Runtime};

use super::Outcome;

/// The threads that wait for the disk. A limit on memory counts all of their stacks.
const DISK_THREADS: usize = 32;
const THREAD_STACK_BYTES: usize = 8 << 20;

pub(super) fn block_on(work: impl Future<Output = Outcome>) -> Outcome {
    block_on_with(Builder::new_current_thread().enable_all().build()?, work)
}

pub(super) fn block_on_with(runtime: Runtime, work: impl Future<Output = Outcome>) -> Outcome {
    let outcome = runtime.block_on(work);
    // A pending read of standard input would block an orderly shutdown.
    runtime.shutdown_background();
    outcome
}

pub(super) fn server_runtime() -> std::io::Result<Runtime> {
    threaded_runtime(std::thread::available_parallelism().map_or(2, |cores| cores.get().min(4)))
}

pub(super) fn threaded_runtime(workers: usize) -> std::io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(workers)
        .thread_stack_size(THREAD_STACK_BYTES)
        .max_blocking_threads(DISK_THREADS)
        .enable_all()
        .build()
}
