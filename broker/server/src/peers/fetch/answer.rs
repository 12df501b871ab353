//! A fetch's answer as it travels: the length of a list, that list of supplies without their writes,
//! and then the writes. So neither end copies those.

use bytes::{Buf, Bytes};
use weirlog_records::PartitionId;

use crate::partition::{News, Supply};
use crate::peers::{decode, encode_tersely};

/// Each partition at most once.
pub(crate) type Supplies = Vec<(PartitionId, Supply)>;

pub(super) fn pack(supplies: Supplies) -> Vec<Bytes> {
    let (mut pieces, mut list) = (vec![Bytes::new(); 2], Vec::with_capacity(supplies.len()));
    for (id, mut supply) in supplies {
        let mut len = 0;
        if let News::Writes { packed, .. } = &mut supply.news {
            len = packed.iter().map(Bytes::len).sum();
            pieces.append(packed);
        }
        list.push((id, supply, len));
    }
    pieces[1] = encode_tersely(&list);
    pieces[0] = Bytes::copy_from_slice(&(pieces[1].len() as u32).to_be_bytes());
    pieces
}

pub(super) fn unpack(mut bytes: Bytes) -> Result<Supplies, String> {
    let list_bytes = bytes.try_get_u32().map_err(|short| short.to_string())?;
    let mut take = |len: usize| match len <= bytes.len() {
        true => Ok(bytes.split_to(len)),
        false => Err("the answer to a fetch is cut short".to_owned()),
    };
    let list: Vec<(PartitionId, Supply, usize)> = decode(&take(list_bytes as usize)?)?;
    let fill = |(id, mut supply, len): (PartitionId, Supply, usize)| {
        if let (News::Writes { packed, .. }, 1..) = (&mut supply.news, len) {
            packed.push(take(len)?);
        }
        Ok((id, supply))
    };
    list.into_iter().map(fill).collect()
}
