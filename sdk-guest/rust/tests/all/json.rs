//! The scanner accepts what serde_json accepts, and finds what it finds.

use proptest::{prelude::*, sample::Index};
use serde_json::Value;
use weirlog_sdk::json::{self, MAX_DEPTH, Pointer};

/// JSON text, with repeated and escaped keys and odd spacing that no serializer would write.
fn document() -> impl Strategy<Value = String> {
    let string = r#""([a-z é😀]{1,11}|\\[nrtbf"/\\]|\\u00[0-9a-fA-F]{2}|\\ud83d\\ude00){0,4}""#;
    let number = r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,3})?([eE][+-]?[0-9])?";
    let space = "[ \t\r\n]?";
    prop_oneof!["true|false|null", number, string].prop_recursive(4, 40, 5, move |value| {
        let key = r#""(a|a|b|0|1|01|\\u0061|a/b|~|)""#;
        let member = (space, key, space, value.clone())
            .prop_map(|(a, key, b, value)| format!("{a}{key}{b}:{a}{value}{b}"));
        prop_oneof![
            (prop::collection::vec(value, 0..4), space)
                .prop_map(|(items, gap)| format!("[{gap}{}]", items.join(","))),
            prop::collection::vec(member, 0..6)
                .prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    })
}

/// Every pointer of up to two steps over those keys, which is more than one pass takes, and a few more.
fn pointers() -> Vec<Pointer> {
    let steps = ["/a", "/b", "/0", "/1", "/01", "/a~1b", "/~0", "/", "/-"];
    let pairs = steps.iter().flat_map(|first| steps.map(|second| format!("{first}{second}")));
    let others = steps.into_iter().chain(["", "/a/a/a", "/0/a/0", "/+1"]).map(String::from);
    pairs.chain(others).map(|text| text.parse().unwrap()).collect()
}

fn assert_agrees(bytes: &[u8]) {
    let pointers = pointers();
    let found = json::find_all(bytes, &pointers);
    let tree = match serde_json::from_slice::<Value>(json::strip_registry_prefix(bytes)) {
        Ok(tree) => tree,
        // A number here is only text, so no size is too big for it.
        Err(error) if error.to_string().starts_with("number out of range") => return,
        Err(error) => return assert!(found.is_err(), "accepted despite: {error}"),
    };
    for (pointer, field) in pointers.iter().zip(found.unwrap()) {
        let expected = tree.pointer(&pointer.to_string());
        let actual = field.map(|field| serde_json::from_str::<Value>(field.text()).unwrap());
        assert_eq!(actual.as_ref(), expected, "{pointer}");
        assert_eq!(field.and_then(|it| it.string()).as_deref(), expected.and_then(Value::as_str));
    }
}

proptest! {
    #[test]
    fn a_valid_document_gives_the_same_fields(text in document()) {
        prop_assert!(json::find_all(text.as_bytes(), &[]).is_ok());
        assert_agrees(text.as_bytes());
    }

    #[test]
    fn a_damaged_document_is_judged_alike(
        text in document(),
        edits in prop::collection::vec((any::<Index>(), prop::sample::select(&b"\"\\{}[],:-+.eEu0d \n\x1f\x7f\x80\xff"[..])), 6),
    ) {
        let bytes = text.as_bytes();
        for (index, byte) in edits {
            let (before, after) = bytes.split_at(index.index(bytes.len()));
            assert_agrees(before);
            assert_agrees(&[before, &after[1..]].concat());
            assert_agrees(&[before, &[byte], after].concat());
            assert_agrees(&[before, &[byte], &after[1..]].concat());
        }
    }
}

#[test]
fn the_edges_of_the_grammar_are_judged_alike() {
    let edges = r#"|-|-0|01|1.|.5|1e|+1|nul|[1,]|{"a":1,}|{a:1}|"\ud800"|"\udc00\ud800"|"\ud800\u0041"|"\u+123"|"\x41"|1 1"#;
    for text in edges.split('|').chain(["\u{feff}1", "\0\0\0\0", "\0\0\0\0\0"]) {
        assert_agrees(text.as_bytes());
    }
}

#[test]
fn nesting_is_read_up_to_the_limit_and_no_further() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(json::find_all(nested(MAX_DEPTH).as_bytes(), &[]).is_ok());
    for depth in [MAX_DEPTH + 1, 1_000_000] {
        let error = json::find_all(nested(depth).as_bytes(), &[]).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("nesting deeper than {MAX_DEPTH} levels at byte {MAX_DEPTH}")
        );
    }
}

#[test]
fn a_field_behind_the_registry_prefix_is_read_as_its_unescaped_bytes() {
    let field = json::find(b"\0\0\0\x01\xff{\"a\": \"x\\ty\"}", &"/a".parse().unwrap());
    assert_eq!(*field.unwrap().unwrap().bytes(), *b"x\ty");
}

#[test]
fn a_malformed_pointer_is_refused() {
    for text in ["id", "#/id", "/a~", "/a~2", "/~~0"] {
        assert!(text.parse::<Pointer>().is_err(), "{text}");
    }
}
