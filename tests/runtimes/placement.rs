//! Where this program's runtimes run. `tests/isolated` puts them in workers.

pub fn place(runtime: dlr::Runtime) -> dlr::Runtime {
    runtime
}
