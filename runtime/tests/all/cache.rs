//! The compile cache on disk saves work, stays bounded, and is never trusted blindly.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use weirlog_abi::{Kind, host::Verdict};
use weirlog_runtime::{Limits, Runtime};

use crate::guest::*;

/// Loads a guest that answers `partition`, and checks that it is this guest's code that runs.
fn load_in(runtime: &Runtime, partition: u32) {
    let each = &answer(5, &format!("(i32.const {partition})"), NO_BYTES);
    let module = wat::parse_str(Guest { each, ..PARTITIONER }.text()).unwrap();
    let plugin = runtime.load(&module, Kind::Partitioner, "{}", Limits::default(), "test").unwrap();
    assert_eq!(ask(&plugin, PLACE, &[keyed("k")]).get(0), Verdict::Partition(partition));
}

fn load(dir: &Path, partition: u32) {
    load_in(&Runtime::new(Some(dir)).unwrap(), partition);
}

fn files(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_second_runtime_reads_what_the_first_compiled() {
    let dir = tempfile::tempdir().unwrap();
    load(dir.path(), 1);
    // Compiling again would put another file in this one's place, and leave the twin behind.
    let [file] = files(dir.path()).try_into().unwrap();
    let twin = dir.path().join("twin");
    fs::hard_link(&file, &twin).unwrap();
    load(dir.path(), 1);
    fs::write(twin, "still one file").unwrap();
    assert_eq!(fs::read(file).unwrap(), b"still one file");
}

#[test]
fn a_runtime_compiles_a_module_once() {
    let dir = tempfile::tempdir().unwrap();
    let runtime = Runtime::new(Some(dir.path())).unwrap();
    load_in(&runtime, 1);
    fs::remove_file(&files(dir.path())[0]).unwrap();
    load_in(&runtime.clone(), 1);
    assert!(files(dir.path()).is_empty());
}

#[test]
fn a_torn_corrupt_or_misplaced_file_is_compiled_again() {
    let [dir, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    load(dir.path(), 1);
    load(other.path(), 2);
    let file = &files(dir.path())[0];
    let good = fs::read(file).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    let misplaced = fs::read(&files(other.path())[0]).unwrap();
    for damaged in [&[][..], &good[..good.len() / 2], &flipped, &misplaced] {
        fs::write(file, damaged).unwrap();
        load(dir.path(), 1);
        assert!(fs::read(file).unwrap() == good);
    }
}

#[test]
fn the_least_recently_used_files_make_room_and_strangers_stay() {
    let dir = tempfile::tempdir().unwrap();
    for (name, age_days) in [("notes.txt", 3), ("old.cwasm", 2), ("new.cwasm", 1)] {
        let sparse = File::create(dir.path().join(name)).unwrap();
        sparse.set_len(600 << 20).unwrap();
        sparse.set_modified(SystemTime::now() - Duration::from_secs(age_days * 86_400)).unwrap();
    }
    load(dir.path(), 1);
    let exists = ["notes.txt", "old.cwasm", "new.cwasm"].map(|name| dir.path().join(name).exists());
    assert_eq!(exists, [true, false, true]);
}

#[test]
fn a_cache_that_cannot_be_written_does_not_stop_a_load() {
    let dir = tempfile::tempdir().unwrap();
    let runtime = Runtime::new(Some(dir.path())).unwrap();
    dir.close().unwrap();
    let lines = logged(|| load_in(&runtime, 1));
    assert!(lines[0].contains("cannot keep a compiled plugin on disk"), "{lines:?}");
}

#[test]
fn a_cache_folder_that_cannot_be_made_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = Runtime::new(Some(&file.path().join("compiled"))).err().unwrap();
    assert!(error.to_string().contains("compiled"), "{error}");
}
