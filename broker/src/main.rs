//! The `weirlog` program.

/// A request makes many small allocations, and with the system's allocator costs a sixth more.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    weirlog::main()
}
