//! The variable-length integers in Parquet's run and page headers: 7 bits per byte, lowest first.

/// In Thrift's compact protocol, this byte starts an `i32` field whose id is one more than the
/// previous field's id.
const NEXT_I32: u8 = 0x15;

pub(crate) fn write_varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Takes an unsigned number from the start of `bytes`.
pub(crate) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let digits = bytes.split_off(..=bytes.iter().take(10).position(|byte| *byte < 0x80)?)?;
    Some(digits.iter().rfold(0, |high, byte| high << 7 | u64::from(byte & 0x7f)))
}

/// Takes a signed number in zigzag encoding from the start of `bytes`.
pub(crate) fn take_signed(bytes: &mut &[u8]) -> Option<i64> {
    let zigzag = take_varint(bytes)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Takes the next field of a Thrift struct, if it is an `i32` and no field id is skipped.
pub(crate) fn take_next_i32(bytes: &mut &[u8]) -> Option<i64> {
    *bytes = bytes.strip_prefix(&[NEXT_I32])?;
    take_signed(bytes)
}

pub(crate) fn write_next_i32(number: i32, out: &mut Vec<u8>) {
    out.push(NEXT_I32);
    write_varint(((number << 1) ^ (number >> 31)) as u32 as usize, out);
}
