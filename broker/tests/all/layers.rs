//! Dependencies run one way, as the table in docs/architecture.md has them.

use std::fs;
use std::path::Path;

use toml::Table;

/// Each crate, and what it may use of the others and of the two libraries that shape a crate. One may
/// use only those above it. The binary may use all.
const LAYERS: &[(&str, &str)] = &[
    ("sdk-guest/abi", ""),
    ("sdk-guest/rust", "abi"),
    ("sdk-guest/starters", "abi"),
    ("plugins", "abi"),
    ("runtime", "abi wasmtime"),
    ("broker/records", ""),
    ("broker/log", "records"),
    ("broker/dedup", "records"),
    ("broker/cluster", "records"),
    ("broker/pipeline", "abi records"),
    ("broker/wire", "records tokio"),
    ("broker/quorum", "cluster records tokio"),
    ("broker/server", "abi cluster dedup log pipeline quorum records tokio wire"),
    ("broker/sim", "abi cluster dedup log pipeline records server"),
];

fn manifest(member: &str) -> Table {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(member).join("Cargo.toml");
    fs::read_to_string(path).unwrap().parse().unwrap()
}

#[test]
fn each_crate_uses_only_what_its_layer_allows() {
    let members = manifest("")["workspace"]["members"].as_array().unwrap().clone();
    for member in members.iter().map(|it| it.as_str().unwrap()).filter(|it| *it != "broker") {
        let layer = LAYERS.iter().find(|(path, _)| *path == member);
        let (_, allowed) = layer.unwrap_or_else(|| panic!("{member} has no layer"));
        let manifest = manifest(member);
        let targets =
            manifest.get("target").into_iter().flat_map(|it| it.as_table().unwrap().values());
        let lists = targets.map(|it| it.get("dependencies")).chain([manifest.get("dependencies")]);
        for name in lists.flatten().flat_map(|list| list.as_table().unwrap().keys()) {
            let is_ruled = name.starts_with("weirlog") || name == "tokio" || name == "wasmtime";
            let is_allowed = allowed.split(' ').any(|it| it == name.trim_start_matches("weirlog-"));
            assert!(!is_ruled || is_allowed, "{member} must not use {name}");
        }
    }
}

#[test]
fn a_partition_knows_neither_the_rest_of_the_server_nor_tokio() {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("server/src/partition"));
    for path in files.unwrap().map(|file| file.unwrap().path()) {
        let source = fs::read_to_string(&path).unwrap();
        assert!(!source.contains("crate::") && !source.contains("tokio"), "{path:?}");
    }
}
