//! Checks every layout against `kafka-protocol`, at every version. Frames are drawn from the layouts
//! themselves, so a new API is covered as soon as it is declared.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::{ApiKey, RequestHeader};
use kafka_protocol::protocol::{Decodable, Encodable};
use proptest::prelude::*;
use proptest::test_runner::TestRng;

use super::*;
use crate::apis::{APIS, Api};
use crate::encode::put_varint;
use crate::{RequestError, decode_request};

/// Writes random messages that follow a layout.
struct Author<'a> {
    rng: &'a mut TestRng,
    version: i16,
    flexible: bool,
}

impl Author<'_> {
    fn below(&mut self, bound: u32) -> u32 {
        self.rng.next_u32() % bound
    }

    fn fields(&mut self, out: &mut Vec<u8>, fields: &[Field]) {
        let version = self.version;
        for field in fields.iter().filter(|field| field.tag.is_none() && field.is_in(version)) {
            self.value(out, field.shape);
        }
        if !self.flexible {
            return;
        }
        // Low tags are tried whether declared or not, which exposes one that only the decoder knows.
        let mut tagged = Vec::new();
        for tag in [0, 1, 2, 3, 200] {
            let shape = match fields.iter().find(|field| field.tag == Some(tag)) {
                Some(field) if field.is_in(version) => field.shape,
                Some(_) => continue,
                None => Shape::Fixed { bytes: self.below(4) as usize },
            };
            if self.below(3) == 0 {
                let mut contents = Vec::new();
                self.value(&mut contents, shape);
                tagged.push((tag, contents));
            }
        }
        put_varint(out, tagged.len() as u32);
        for (tag, contents) in tagged {
            put_varint(out, tag);
            put_varint(out, contents.len() as u32);
            out.extend(contents);
        }
    }

    fn value(&mut self, out: &mut Vec<u8>, shape: Shape) {
        match shape {
            Shape::Fixed { bytes } => out.extend((0..bytes).map(|_| self.below(256) as u8)),
            Shape::String | Shape::Bytes => {
                let len = if self.below(16) == 0 { 130 } else { self.below(6) };
                self.len(out, shape, len);
                out.extend((0..len).map(|_| self.below(128) as u8));
            }
            Shape::Array(element) => {
                let len = self.below(3);
                self.len(out, shape, len);
                (0..len).for_each(|_| self.value(out, element.shape));
            }
            Shape::Struct(fields) => self.fields(out, fields),
            Shape::NullableStruct(_) if self.below(2) == 0 => out.put_i8(-1),
            Shape::NullableStruct(fields) => {
                out.put_i8(1);
                self.fields(out, fields);
            }
        }
    }

    fn len(&self, out: &mut Vec<u8>, shape: Shape, len: u32) {
        match shape {
            _ if self.flexible => put_varint(out, len + 1),
            Shape::String => out.put_u16(len as u16),
            _ => out.put_u32(len),
        }
    }
}

/// One version of one API.
#[derive(Clone, Copy)]
struct Case {
    api: &'static Api,
    version: i16,
    header_version: i16,
}

impl Case {
    fn all() -> impl Iterator<Item = Case> {
        APIS.iter().flat_map(|api| {
            (api.min_served_version..=api.max_version).map(move |version| Case {
                api,
                version,
                header_version: (api.header_version)(version),
            })
        })
    }

    fn frame(self, rng: &mut TestRng) -> Vec<u8> {
        let mut frame = [self.api.key.to_be_bytes(), self.version.to_be_bytes()].concat();
        let mut author = Author { rng, version: self.version, flexible: false };
        author.fields(&mut frame, &[I32, STRING]);
        author.flexible = self.header_version >= 2;
        author.fields(&mut frame, &[]);
        author.fields(&mut frame, self.api.layout);
        frame
    }

    fn walk(self, frame: &[u8]) -> Result<usize, LengthError> {
        Walk::header(frame, self.version)?.body(self.api.layout, self.header_version >= 2)
    }

    /// What the codec writes for what it read, and how many bytes it left unread.
    fn transcode(self, frame: &[u8]) -> Result<(Vec<u8>, usize), String> {
        let mut rest = Bytes::copy_from_slice(frame);
        let header =
            RequestHeader::decode(&mut rest, self.header_version).map_err(crate::reason)?;
        let body = (self.api.decode)(&mut rest, self.version)?;
        let mut encoded = Vec::new();
        header.encode(&mut encoded, self.header_version).unwrap();
        body.encode(&mut encoded, self.version);
        Ok((encoded, rest.len()))
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} v{}", self.api.name, self.version)
    }
}

fn rng() -> impl Strategy<Value = TestRng> {
    Just(()).prop_perturb(|(), rng| rng)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_walk_ends_where_the_decoder_and_the_encoder_do(mut rng in rng()) {
        for case in Case::all() {
            let frame = case.frame(&mut rng);
            assert_eq!(case.walk(&frame), Ok(0), "{case}: {frame:?}");
            let (encoded, unread) = case.transcode(&frame).unwrap_or_else(|error| panic!("{case}: {error}"));
            assert_eq!(unread, 0, "{case}: {frame:?}");
            assert_eq!(case.walk(&encoded), Ok(0), "{case}: {encoded:?}");
            // As text, since a quota may be NaN, which equals nothing.
            let read = |frame: Vec<u8>| format!("{:?}", decode_request(frame.into()));
            assert_eq!(read(encoded), read(frame), "{case}");
        }
    }

    #[test]
    fn a_truncated_request_never_reaches_the_decoder(mut rng in rng()) {
        for case in Case::all() {
            let frame = Bytes::from(case.frame(&mut rng));
            let random = [(); 8].map(|()| rng.next_u32() as usize % frame.len());
            for len in random.into_iter().chain([frame.len() - 1]) {
                let result = decode_request(frame.slice(..len));
                let refused = matches!(result, Err(RequestError::TooShort(_) | RequestError::Length { .. }));
                assert!(refused, "{case} cut to {len}: {result:?}");
            }
        }
    }

    #[test]
    fn a_mutated_request_is_refused_or_read_just_as_it_was_walked(mut rng in rng()) {
        for case in Case::all() {
            let original = case.frame(&mut rng);
            for _ in 0..12 {
                let mut frame = original.clone();
                for _ in 0..=rng.next_u32() % 3 {
                    let at = rng.next_u32() as usize % frame.len();
                    let bytes = [0, 1, 0x7f, 0x80, 0xff, frame[at].wrapping_add(1), rng.next_u32() as u8];
                    frame[at] = bytes[rng.next_u32() as usize % bytes.len()];
                }
                let Ok(unwalked) = case.walk(&frame) else { continue };
                match case.transcode(&frame) {
                    Ok((_, unread)) => assert_eq!(unread, unwalked, "{case}: {frame:?}"),
                    Err(error) => {
                        let of_a_value = ["utf-8", "(-1)", "not valid for version"];
                        assert!(of_a_value.iter().any(|text| error.contains(text)), "{case}: {error}");
                    }
                }
            }
        }
    }
}

#[test]
fn every_api_is_served_from_the_oldest_version_that_the_codec_has() {
    for api in APIS {
        let known = ApiKey::try_from(api.key).unwrap().valid_versions();
        assert_eq!(api.min_served_version, known.min, "{}", api.name);
        assert!(api.max_version <= known.max, "{}", api.name);
    }
}

#[test]
fn an_array_inside_a_known_tag_is_counted() {
    const LAYOUT: &[Field] = &[array(&I32).tagged(0)];
    let header = [0; 11];
    let frame = [&header[..], &[1, 0, 5, 0xff, 0xff, 0xff, 0xff, 0x07]].concat();
    let result = Walk::header(&frame, 0).unwrap().body(LAYOUT, true);
    assert_eq!(result, Err(LengthError::TooManyElements(i32::MAX as usize)));
}
