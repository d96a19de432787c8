//! Puffin files and deletion vectors. An input is a whole file, or a bitmap that gets its length,
//! magic number and checksum here.

#![no_main]

use growler_format::puffin::{Footer, read_bitmap, read_deletion_vector, write_deletion_vectors};
use growler_fuzz::{limits, seed};

libfuzzer_sys::fuzz_target!(init: seed(seeds()), |input: &[u8]| {
    if let Ok(footer) = Footer::read(input, &limits()) {
        for blob in footer.blobs {
            let _ = blob.read(input, &limits()).and_then(|blob| read_deletion_vector(&blob));
        }
    }
    let body = [&[0xd1, 0xd3, 0x39, 0x64], input].concat();
    let (length, checksum) = (body.len() as u32, crc32fast::hash(&body));
    let blob = [&length.to_be_bytes()[..], &body, &checksum.to_be_bytes()].concat();
    let Ok(positions) = read_deletion_vector(&blob) else { return };

    // A reader walks the positions in order, and skips ahead among them.
    let first: Vec<u64> = positions.iter().take(300).collect();
    assert!(first.is_sorted_by(|a, b| a < b));
    assert_eq!(first.len() as u64, positions.len().min(300));
    for position in first.iter().step_by(50) {
        let mut rest = positions.iter();
        rest.advance_to(*position);
        assert_eq!(rest.next(), Some(*position));
    }
    let (file, footer) = write_deletion_vectors([("f", &positions)]).unwrap();
    let again = read_deletion_vector(&footer.blobs[0].read(&file, &limits()).unwrap()).unwrap();
    assert_eq!(again.len(), positions.len());
});

fn seeds() -> Vec<Vec<u8>> {
    let empty = read_bitmap(&[0; 8]).unwrap();
    let (mut sparse, mut runs) = (empty.clone(), empty.clone());
    sparse.extend([1, 3, 70_000, 1 << 40]);
    runs.insert_range(5..70_000);
    runs.optimize();
    let forms = [empty, sparse, runs].map(|positions| {
        let mut bitmap = Vec::new();
        positions.serialize_into(&mut bitmap).unwrap();
        [bitmap, write_deletion_vectors([("f", &positions)]).unwrap().0]
    });
    forms.concat()
}
