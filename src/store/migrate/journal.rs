//! In format 1, fjall compressed the long values in its journal. It checks a batch by compressing
//! them again, which fails once the compressor has changed. So it is given them uncompressed.

use xxhash_rust::xxh3::Xxh3;

/// The kinds of entry.
const START: u8 = 1;
const ITEM: u8 = 2;
const END: u8 = 3;
/// The ways in which a value is stored.
const PLAIN: u8 = 0;
const LZ4: u8 = 1;
/// No byte of LZ4 stands for more than this many.
const MAX_RATIO: usize = 255;

/// The whole batches with which a journal begins. The tally tells whether that is all of them.
pub fn decompress_journal(mut journal: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    while let Some(batch) = next_batch(&mut journal) {
        plain.extend(batch);
    }
    plain
}

fn next_batch(journal: &mut &[u8]) -> Option<Vec<u8>> {
    // The kind, the number of items, and a sequence number.
    let start = journal.split_off(..13).filter(|start| start[0] == START)?;
    let mut stored_sum = Xxh3::new();
    let mut items = Vec::new();
    while journal.first() == Some(&ITEM) {
        let before = *journal;
        copy_item(journal, &mut items)?;
        stored_sum.update(&before[..before.len() - journal.len()]);
    }
    // The kind, the checksum of the items, and four magic bytes.
    let end = journal.split_off(..13).filter(|end| end[0] == END)?;
    if end[1..9] != stored_sum.digest().to_le_bytes() {
        return None;
    }
    let plain_sum = xxhash_rust::xxh3::xxh3_64(&items).to_le_bytes();
    Some([start, &items, &[END], &plain_sum, &end[9..]].concat())
}

fn copy_item(journal: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    let [kind, value_type, compression] = take(journal)?;
    let keyspace: [u8; 8] = take(journal)?;
    let key_len = take(journal)?;
    let plain_len = take(journal)?;
    let stored_len = take(journal)?;
    let key = journal.split_off(..usize::from(u16::from_le_bytes(key_len)))?;
    let stored = journal.split_off(..u32::from_le_bytes(stored_len) as usize)?;
    let len = u32::from_le_bytes(plain_len) as usize;
    let value = match compression {
        PLAIN => stored.to_vec(),
        LZ4 if len / MAX_RATIO <= stored.len() => lz4_flex::decompress(stored, len).ok()?,
        _ => return None,
    };
    out.extend([kind, value_type, PLAIN]);
    for part in [&keyspace[..], &key_len, &plain_len, &plain_len, key, &value] {
        out.extend_from_slice(part);
    }
    (value.len() == len).then_some(())
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
