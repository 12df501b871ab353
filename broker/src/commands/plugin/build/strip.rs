//! Removes from a toolchain's output what the broker has no use for.

const CORE_PREAMBLE: &[u8] = b"\0asm\x01\0\0\0";
const COMPONENT_PREAMBLE: &[u8] = b"\0asm\x0d\0\x01\0";
const CUSTOM_SECTION: u8 = 0;
const MODULE_SECTION: u8 = 1;
const COMPONENT_SECTION: u8 = 4;

struct Section<'a> {
    id: u8,
    body: &'a [u8],
    whole: &'a [u8],
}

/// A core module with its function names, and without its debugging sections.
pub fn without_dwarf(module: &[u8]) -> Option<Vec<u8>> {
    let mut kept = CORE_PREAMBLE.to_vec();
    for Section { id, body, whole } in sections(module.strip_prefix(CORE_PREAMBLE)?)? {
        if id != CUSTOM_SECTION || !split_sized(body)?.0.starts_with(b".debug_") {
            kept.extend_from_slice(whole);
        }
    }
    Some(kept)
}

/// The largest part of a component that has no code of its own.
///
/// The JavaScript toolchain composes a plugin with stubs for its imports. The broker has its own,
/// and allows no data to pass between the parts, since fuel does not count that.
pub fn without_stubs(component: &[u8]) -> Option<Vec<u8>> {
    let sections = sections(component.strip_prefix(COMPONENT_PREAMBLE)?)?;
    let parts = sections.iter().filter(|it| it.id == COMPONENT_SECTION).map(|it| it.body);
    let is_wrapper = sections.iter().all(|it| it.id != MODULE_SECTION);
    parts.max_by_key(|part| part.len()).filter(|_| is_wrapper).map(Vec::from)
}

/// Nothing, unless they are all whole.
fn sections(mut rest: &[u8]) -> Option<Vec<Section<'_>>> {
    let mut sections = Vec::new();
    while let [id, sized @ ..] = rest {
        let (body, after) = split_sized(sized)?;
        sections.push(Section { id: *id, body, whole: &rest[..rest.len() - after.len()] });
        rest = after;
    }
    Some(sections)
}

/// The bytes that a length in LEB128 announces, and those after them.
fn split_sized(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (digits, rest) = bytes.split_at(bytes.iter().take(5).position(|byte| *byte < 0x80)? + 1);
    let length = digits.iter().rfold(0, |length, digit| length << 7 | usize::from(digit & 0x7f));
    rest.split_at_checked(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_debugging_sections_go() {
        let module = |extra: &str| {
            wat::parse_str(format!(r#"(module (func $named) (@custom "other" "x") {extra})"#))
                .unwrap()
        };
        let debugged = module(&format!(r#"(@custom ".debug_info" "{}")"#, "x".repeat(300)));
        assert_eq!(without_dwarf(&debugged), Some(module("")));
        assert_eq!(without_dwarf(&debugged[..debugged.len() - 1]), None);
    }

    #[test]
    fn only_a_wrapper_is_unwrapped() {
        let plugin = "(component (core module) (component))";
        let wrapper = wat::parse_str(format!("(component (component) {plugin})")).unwrap();
        let plugin = wat::parse_str(plugin).unwrap();
        assert_eq!(without_stubs(&plugin), None);
        assert_eq!(without_stubs(&wrapper), Some(plugin));
    }
}
