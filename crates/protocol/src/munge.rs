//! Credentials from the munged that Slurm already runs. Its library is loaded when first needed.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use libloading::{Library, Symbol};

/// So that a credential that was made for Slurm is of no use here.
const PURPOSE: &[u8] = b"sledger";

// From munge(3).
type Encode = unsafe extern "C" fn(*mut *mut c_char, *mut c_void, *const c_void, c_int) -> c_int;
type Decode =
    unsafe extern "C" fn(*const c_char, *mut c_void, *mut *mut c_void, *mut c_int, *mut u32, *mut u32) -> c_int;
type Explain = unsafe extern "C" fn(c_int) -> *const c_char;

unsafe extern "C" {
    fn free(memory: *mut c_void);
}

#[derive(Debug, thiserror::Error)]
#[error("munge: {0}")]
pub struct Error(String);

/// # Safety
/// `T` must be the function's type.
unsafe fn function<T>(name: &CStr) -> Result<Symbol<'static, T>, Error> {
    static LIBRARY: OnceLock<Result<Library, libloading::Error>> = OnceLock::new();
    // SAFETY: libmunge runs no code as it loads.
    let library = LIBRARY.get_or_init(|| unsafe { Library::new("libmunge.so.2") });
    let library = library.as_ref().map_err(|error| Error(error.to_string()))?;
    // SAFETY: the caller vouches for the type.
    unsafe { library.get(name.to_bytes_with_nul()) }.map_err(|error| Error(error.to_string()))
}

fn check(status: c_int) -> Result<(), Error> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: it gives a static string for any number.
    let text = unsafe { CStr::from_ptr(function::<Explain>(c"munge_strerror")?(status)) };
    Err(Error(text.to_string_lossy().into_owned()))
}

/// A credential for this process's user. It can be decoded once on each host, within a few minutes.
pub fn encode() -> Result<String, Error> {
    let mut credential = null_mut();
    // SAFETY: a null context means the defaults. On success the credential is a string that is ours to free.
    unsafe {
        check(function::<Encode>(c"munge_encode")?(
            &raw mut credential,
            null_mut(),
            PURPOSE.as_ptr().cast(),
            PURPOSE.len() as c_int,
        ))?;
        let text = CStr::from_ptr(credential).to_string_lossy().into_owned();
        free(credential.cast());
        Ok(text)
    }
}

/// The uid of whoever made it.
pub fn decode(credential: &str) -> Result<u32, Error> {
    let credential = CString::new(credential).map_err(|error| Error(error.to_string()))?;
    let (mut payload, mut length, mut uid, mut gid) = (null_mut(), 0, 0, 0);
    // SAFETY: it writes only to these four. The payload is null, or `length` bytes that are ours to free.
    let (status, is_ours) = unsafe {
        let decode = function::<Decode>(c"munge_decode")?;
        let status =
            decode(credential.as_ptr(), null_mut(), &raw mut payload, &raw mut length, &raw mut uid, &raw mut gid);
        let is_ours =
            !payload.is_null() && std::slice::from_raw_parts(payload.cast::<u8>(), length as usize) == PURPOSE;
        free(payload);
        (status, is_ours)
    };
    check(status)?;
    if is_ours { Ok(uid) } else { Err(Error("the credential's payload is not \"sledger\"".to_owned())) }
}
