//! Loading libraries is much of what a small query costs.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|libc| libc == "gnu") {
        // With the unwinder linked in, libgcc_s is not needed.
        println!("cargo:rustc-link-lib=static:-bundle=gcc_eh");
    }
}
