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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use weirlog_records::{Offset, PartitionIndex, Position, TopicId};

    use super::*;
    use crate::partition::Want;

    fn packed() -> Vec<u8> {
        let (end, chunks) = (Offset(9), vec![Bytes::from_static(b"some bytes")]);
        let (leader_epoch, records, ids) = (Default::default(), None, Some((end, end)));
        let at = Position { epoch: leader_epoch, offset: end };
        let want = Want { leader_epoch, end: at, safe_end: end, compacted: end, records, ids };
        let writes = News::Writes { packed: chunks.clone(), committed: end, floors: [].into() };
        let news = [writes.clone(), News::Diverged(at), News::Ids { chunks, end }, writes];
        let id = |index| PartitionId { topic: TopicId([7; 16]), index: PartitionIndex(index) };
        pack((0..).zip(news).map(|(index, news)| (id(index), Supply { want, news })).collect())
            .concat()
    }

    proptest! {
        #[test]
        fn a_changed_answer_is_refused_or_holds_no_more_than_came(
            edits in prop::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), 0xc4..=0xdfu8]), 1..5),
            cut: Index,
        ) {
            let mut bytes = packed();
            prop_assert_eq!(unpack(bytes.clone().into()).unwrap().len(), 4);
            prop_assert!(unpack(bytes[..cut.index(bytes.len())].to_vec().into()).is_err());
            edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
            let (came, supplies) = (bytes.len(), unpack(bytes.into()).unwrap_or_default());
            prop_assert!(supplies.iter().map(|(_, supply)| supply.size_bytes()).sum::<usize>() <= came);
        }
    }
}
