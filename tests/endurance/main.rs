//! What a device that runs for months depends on. Each test has a process to itself, capped at 4 GB.

mod allocations;
mod damage;
mod growth;
mod process;

fn under_cap(body: impl FnOnce()) {
    dlr_testkit::in_own_process(&[], || {
        limit_address_space(4_000_000_000);
        body();
    });
}

fn limit_address_space(bytes: u32) {
    let limit = libc::rlimit { rlim_cur: bytes.into(), rlim_max: bytes.into() };
    // SAFETY: the call only reads `limit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}
