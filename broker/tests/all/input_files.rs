//! Input files as people save them, and lines that cannot be sent.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::harness::Broker;

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn both_forms_read_alike_however_they_are_saved() {
    let broker = Broker::start();
    let plain = [r#"{"a": "é"}"#, r#"{"b": "𝄞"}"#];
    let whole = [r#"{"value": "{\"a\": \"é\"}"}"#, r#"{"value": "{\"b\": \"𝄞\"}"}"#];
    for (topic, flag, [one, two]) in [("plain", "", plain), ("whole", "--records", whole)] {
        let windows = format!("\u{feff}{one}\r\n{two}\r\n");
        let variants: [Vec<u8>; 9] = [
            format!("{one}\n{two}").into(),
            format!("\n{one}\n \t\r\n\n{two}\n\n").into(),
            format!("\u{feff}{one}\n\u{feff}{two}\n").into(),
            windows.clone().into(),
            [gzip(format!("{one}\n")), gzip(two)].concat(),
            utf16(&windows, u16::to_le_bytes),
            utf16(&windows, u16::to_be_bytes),
            utf16(&format!("{one}\n{two}"), u16::to_le_bytes),
            gzip(utf16(&windows, u16::to_le_bytes)),
        ];
        for variant in &variants {
            broker.folder.write("input", variant);
            broker.run(&format!("produce {topic} input {flag}")).ok();
            broker.pipe(&format!("produce {topic} - {flag}"), variant).ok();
        }
        assert_eq!(broker.values(topic), plain.repeat(2 * variants.len()));
    }
}

#[test]
fn a_file_with_any_flaw_is_refused_before_anything_is_sent() {
    let broker = Broker::start();
    let zipped = gzip("a\n".repeat(100));
    let cases: [(&str, &[u8], &str); 12] = [
        (
            "--records",
            b"{}\n\n{\"vaule\": \"v\"}",
            r#"input:3: unknown field "vaule"; did you mean "value"?"#,
        ),
        ("--records", b"{}\n{\"value\": {\"id\": 1}}", r#"input:2: "value" must be a string"#),
        ("--records", b"{\"key\": {\"base64\": \"?\"}}", r#"input:1: "key" is not base64"#),
        ("--records", b"{\"headers\": {\"a\": \"b\"}}", "list of pairs"),
        ("--records", b"{\"timestamp\": 1.5}", "whole number of milliseconds"),
        ("--records", b"{}\n{\"value\": \"cut", "input:2: it is not JSON"),
        ("--key-pointer /k", b"{\"k\": 1}\n{}", r#"input:2: no key can be taken from "/k""#),
        ("", &zipped[..zipped.len() - 4], "gzip data is damaged or cut short"),
        ("", b"{}\r{}\r", "CR alone"),
        ("", b"PK\x03\x04", "zip archive"),
        ("", b"\xff\xfea\0\n\0\x00\xdc", "input:2: the UTF-16 text has half of a surrogate pair"),
        ("", &vec![b'x'; (64 << 20) + 1], "input:1: the line is over the limit of 67108864 bytes"),
    ];
    for (flags, content, message) in cases {
        broker.folder.write("input", content);
        broker.run(&format!("produce t input {flags}")).expect(1, &[message]);
    }
    broker.run("produce t missing").expect(1, &["cannot read missing"]);
    assert!(broker.topics().is_empty());
}

#[test]
fn a_line_that_is_probably_a_mistake_is_sent_with_one_warning() {
    let broker = Broker::start();
    let output = broker.pipe("produce t", "[\n  {\n  }\n]");
    output.expect(0, &["warning: standard input:1: ", "jq -c"]);
    assert_eq!(output.stderr.matches("warning").count(), 1);
    assert_eq!(broker.values("t"), ["[", "  {", "  }", "]"]);
    broker.pipe("produce t --records", "[\n{}\n]").expect(1, &["jq -c"]);
    broker.pipe("produce t --records", r#"{"timestamp": 1700000000}"#).expect(0, &["not seconds"]);
}

#[test]
fn a_stream_is_sent_up_to_its_bad_line_and_no_further() {
    let broker = Broker::start();
    let output = broker.pipe(
        "produce t --records",
        "{\"value\": \"a\"}\n\n{\"value\": \"b\"}\noops\n{\"value\": \"c\"}",
    );
    output.expect(
        1,
        &[
            "standard input:4: ",
            "Sent 2 records, up to and including line 3, and nothing after it.",
        ],
    );
    assert_eq!(broker.values("t"), ["a", "b"]);
}

#[test]
fn a_line_is_too_large_only_if_its_batch_is() {
    let broker = Broker::start();
    broker.run("topic create t --config max.message.bytes=1KiB").ok();
    let lines = [vec!["x".repeat(300); 10], vec!["y".repeat(900), "z".repeat(2000)]].concat();
    broker.folder.write("input", lines.join("\n"));
    broker.run("produce t input").expect(1, &["input:12: ", "at most 1024", "Nothing was sent."]);
    broker.run("produce t input --compression gzip").ok();
    assert_eq!(broker.values("t"), lines);
}
