//! A limit on the address space, so that a leak fails a test and not the machine.

pub fn under_cap(body: impl FnOnce()) {
    dlr_testkit::in_own_process(&[], || {
        limit_address_space(4_000_000_000);
        body();
    });
}

pub fn limit_address_space(bytes: u32) {
    let limit = libc::rlimit { rlim_cur: bytes.into(), rlim_max: bytes.into() };
    // SAFETY: the call only reads `limit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}
