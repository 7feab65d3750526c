//! Finding names among the C strings of a library.

const LONGEST_NAME: usize = 256;

/// The C strings in `bytes` that consist of `prefix` and the rest of a dotted name.
pub(crate) fn dotted_names<'a>(bytes: &'a [u8], prefix: &'a str) -> impl Iterator<Item = &'a str> {
    memchr::memmem::find_iter(bytes, prefix).filter_map(|start| {
        let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._".contains(byte);
        let end = start + bytes[start..].iter().take(LONGEST_NAME).take_while(is_name).count();
        str::from_utf8(&bytes[start..end]).ok().filter(|_| bytes.get(end) == Some(&0))
    })
}
