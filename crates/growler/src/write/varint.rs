//! The whole numbers of Parquet's run and page headers: seven bits to a byte, the lowest first.

pub(super) fn write_varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
