//! The CPUs on which the calling thread may run.

use std::{fs, mem};

pub fn stay_on_this_cpu() -> usize {
    // SAFETY: a zeroed set is valid, and each call gets its size.
    unsafe {
        let mut set = mem::zeroed();
        let cpu = libc::sched_getcpu() as usize;
        libc::CPU_SET(cpu, &mut set);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
        cpu
    }
}

pub fn own_affinity() -> String {
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap().into()
}
