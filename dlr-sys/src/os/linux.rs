//! Linux, and glibc where it matters.

use std::ffi::{CStr, c_int, c_void};
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
pub(crate) use std::os::unix::fs::symlink;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};

const HUGE_PAGE: usize = 2 << 20;
/// Some of TVM's kernels read an element before or after a buffer, which memory from malloc forgives.
const MARGIN: usize = 4096;

/// Zeroed memory straight from the kernel, which gets it back on drop.
#[derive(Debug)]
pub struct Pages {
    mapping: NonNull<c_void>,
    mapped: usize,
    start: NonNull<u8>,
}

// SAFETY: `Pages` owns its mapping and offers nothing but its address.
unsafe impl Send for Pages {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pages {}

impl Pages {
    /// Maps `len` bytes, on huge pages as far as they fill whole ones. `None` if the kernel refuses.
    pub fn new(len: usize) -> Option<Self> {
        let huge_len = len - len % HUGE_PAGE;
        let slack = if huge_len > 0 { HUGE_PAGE } else { 0 };
        let mapped = len.checked_add(slack + 2 * MARGIN).filter(|&total| isize::try_from(total).is_ok())?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: an anonymous mapping at an address of the kernel's choice disturbs no other memory.
        let mapping = unsafe { libc::mmap(ptr::null_mut(), mapped, access, flags, -1, 0) };
        let mapping = NonNull::new(mapping).filter(|_| mapping != libc::MAP_FAILED)?;
        // SAFETY: the mapping is longer than the margin.
        let mut start = unsafe { mapping.cast::<u8>().add(MARGIN) };
        if huge_len > 0 {
            // SAFETY: the slack covers the step to the next boundary, so the range is inside the
            // mapping. The advice changes no contents, and a kernel without huge pages ignores it.
            unsafe {
                start = start.add(start.align_offset(HUGE_PAGE));
                libc::madvise(start.as_ptr().cast(), huge_len, libc::MADV_HUGEPAGE);
            }
        }
        Some(Self { mapping, mapped, start })
    }

    /// The first byte, aligned to 4,096.
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is exactly the mapping that `new` made.
        unsafe { libc::munmap(self.mapping.as_ptr(), self.mapped) };
    }
}

/// The major and minor version of the running glibc, or `None` with another C library.
pub fn glibc_version() -> Option<(u32, u32)> {
    // SAFETY: opening the running program runs no code. Where the symbol exists it has this type and
    // returns a static string.
    let version = unsafe {
        let version = *Library::this().get::<unsafe extern "C" fn() -> _>(c"gnu_get_libc_version").ok()?;
        CStr::from_ptr(version())
    };
    let mut parts = version.to_str().ok()?.split('.').map(str::parse);
    Some((parts.next()?.ok()?, parts.next()?.ok()?))
}

/// Whether all of `addresses` lie in one readable segment of a loaded library.
pub fn is_in_a_library(mut addresses: Range<usize>) -> bool {
    unsafe extern "C" fn search(library: *mut libc::dl_phdr_info, _: usize, wanted: *mut c_void) -> c_int {
        // SAFETY: the loader passes a library with its program headers, and the pointer given below.
        let (library, headers, wanted) = unsafe {
            let headers = std::slice::from_raw_parts((*library).dlpi_phdr, (*library).dlpi_phnum.into());
            (&*library, headers, &*wanted.cast::<Range<usize>>())
        };
        let mut readable =
            headers.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_R != 0);
        c_int::from(readable.any(|segment| {
            let start = library.dlpi_addr.wrapping_add(segment.p_vaddr) as usize;
            start <= wanted.start && wanted.end <= start + segment.p_memsz as usize
        }))
    }
    // SAFETY: `addresses` outlives the call, which returns the first result that is not 0.
    unsafe { libc::dl_iterate_phdr(Some(search), (&raw mut addresses).cast()) != 0 }
}

/// Opens a folder, and gives a path that leads to it while it is open, wherever it is moved.
pub fn hold_folder(path: &Path) -> Option<(PathBuf, File)> {
    let folder = File::options().read(true).custom_flags(libc::O_PATH | libc::O_DIRECTORY).open(path).ok()?;
    let by_descriptor = PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
    by_descriptor.is_dir().then_some((by_descriptor, folder))
}

/// Makes libm visible to libraries that call it without linking it, as it is in any C++ program.
pub(crate) fn provide_libm() {
    static LIBM: OnceLock<Option<Library>> = OnceLock::new();
    // SAFETY: libm is part of the C library. If it is absent, loading a library that needs it says so.
    LIBM.get_or_init(|| unsafe { Library::open(Some("libm.so.6"), RTLD_NOW | RTLD_GLOBAL) }.ok());
}

/// Loads a library for the caller alone, with every import resolved now.
///
/// # Safety
/// This runs the library's constructors.
pub(crate) unsafe fn open_library(path: &Path) -> io::Result<libloading::Library> {
    // SAFETY: passed on to the caller.
    unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map(Into::into).map_err(|error| {
        let reason = std::error::Error::source(&error).unwrap_or(&error).to_string();
        // The path is a private one that would mean nothing to the user.
        io::Error::other(reason.replace(&format!("{}: ", path.display()), ""))
    })
}

/// Whether the process has loaded a library of that soname.
pub(crate) fn is_loaded(name: &std::ffi::OsStr) -> bool {
    // SAFETY: with `RTLD_NOLOAD` nothing new is loaded, so no code runs.
    unsafe { Library::open(Some(name), RTLD_NOW | libc::RTLD_NOLOAD) }.is_ok()
}

/// A file in memory that nothing else can replace, overwrite or truncate.
#[derive(Debug)]
pub(crate) struct MemoryFile(File);

impl MemoryFile {
    pub(crate) fn new(contents: &[u8]) -> io::Result<Self> {
        // SAFETY: the name is a C string. glibc has had a wrapper for this call only since 2.27.
        let fd = unsafe { libc::syscall(libc::SYS_memfd_create, c"dlr-kernels".as_ptr(), libc::MFD_CLOEXEC) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new and has no other owner.
        let mut file = unsafe { File::from_raw_fd(fd as _) };
        file.write_all(contents)?;
        Ok(Self(file))
    }

    pub(crate) fn append(&mut self, contents: &[u8]) -> io::Result<()> {
        self.0.write_all(contents)
    }

    /// A path to the file, spelt as no earlier one was.
    ///
    /// glibc answers a path it has seen with the library it loaded then, and descriptor numbers
    /// recur. A number written in `/` and `./` keeps the paths apart: a serial, for inodes that
    /// recur, and the inode, for other copies of this crate in the process.
    pub(crate) fn unique_path(&self) -> io::Result<PathBuf> {
        static SERIAL: AtomicUsize = AtomicUsize::new(1);
        let serial =
            (SERIAL.fetch_add(1, Ordering::Relaxed) as u128) << 64 | u128::from(self.0.metadata()?.ino());
        let digits: String =
            (0..=serial.ilog2()).map(|bit| if serial >> bit & 1 == 1 { "./" } else { "/" }).collect();
        // A debugger would take `self` to mean itself.
        let process = fs::read_link("/proc/self")
            .map_err(|error| io::Error::new(error.kind(), format!("/proc is not readable: {error}")))?;
        Ok(format!("/proc/{}/fd/{digits}{}", process.display(), self.0.as_raw_fd()).into())
    }
}
