//! Spellings of one UUID meet, and nothing else is changed.

use proptest::prelude::*;
use weirlog_sdk::normalize_uuid;

fn normal(id: &str) -> String {
    String::from_utf8(normalize_uuid(id.as_bytes().into()).into_owned()).unwrap()
}

proptest! {
    #[test]
    fn every_spelling_has_one_normal_form(id in "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}") {
        let expected = id.to_lowercase();
        for bare in [id.clone(), id.replace('-', ""), id.to_uppercase(), expected.clone()] {
            prop_assert_eq!(&normal(&bare), &expected);
            prop_assert_eq!(&normal(&format!("{{{bare}}}")), &expected);
        }
    }
}

#[test]
fn what_only_resembles_a_uuid_is_left_alone() {
    for id in [
        "",
        "{}",
        "ABCDEF",
        "G23E4567-E89B-12D3-A456-426614174000",
        "123E456-7E89B-12D3-A456-426614174000",
        "123E4567-E89B12D3A456426614174000",
        "{123E4567E89B12D3A456426614174000",
    ] {
        assert_eq!(normal(id), id);
    }
}
