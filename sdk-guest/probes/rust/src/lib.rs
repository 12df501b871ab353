use weirlog_sdk::{DeadLetter, Decision, Record, Reject, log, murmur2};

#[derive(serde::Deserialize)]
struct Probe {
    word: String,
}

#[inline(never)]
fn explode(offset: i64) -> Decision {
    panic!("boom at {offset}")
}

fn describe(bytes: Option<&[u8]>) -> String {
    bytes.map_or("null".into(), |it| {
        format!("{}/{}", it.len(), murmur2(&it[it.len().saturating_sub(64)..]))
    })
}

impl DeadLetter for Probe {
    fn check(&self, record: &Record) -> Result<Decision, Reject> {
        let Record { key, value, headers, timestamp_ms, offset, seed } = *record;
        match key {
            Some(b"panic") => return Ok(explode(offset)),
            Some(b"log") => log!("{}", self.word),
            _ => {}
        }
        let mut text = format!("{timestamp_ms} {offset} {seed}");
        for (name, value) in
            [(key, value)].into_iter().chain(headers.iter().map(|it| (Some(it.key), it.value)))
        {
            text += &format!(" {}={}", describe(name), describe(value));
        }
        Err(text.into())
    }
}

weirlog_sdk::export!(dead_letter: Probe);
