// The compiler takes an import's module from the name of this file.
export declare function fd_write(fd: u32, pieces: usize, count: u32, written: usize): u32;
