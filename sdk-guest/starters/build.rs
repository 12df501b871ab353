//! Makes a file that is added to a starter or to an SDK a reason to build again.

fn main() {
    println!("cargo::rerun-if-changed=files");
}
