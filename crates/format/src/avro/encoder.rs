//! Writing Avro's binary encoding.

#[derive(Default)]
pub(crate) struct Encoder {
    pub(crate) output: Vec<u8>,
}

impl Encoder {
    pub(crate) fn long(&mut self, value: impl Into<i64>) {
        let value = value.into();
        let mut bits = ((value << 1) ^ (value >> 63)) as u64;
        while bits >= 0x80 {
            self.output.push(bits as u8 | 0x80);
            bits >>= 7;
        }
        self.output.push(bits as u8);
    }

    pub(crate) fn boolean(&mut self, value: bool) {
        self.output.push(value.into());
    }

    pub(crate) fn fixed(&mut self, bytes: &[u8]) {
        self.output.extend_from_slice(bytes);
    }

    pub(crate) fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.long(bytes.as_ref().len() as i64);
        self.fixed(bytes.as_ref());
    }

    /// Writes a union of null and a value, with null as the first branch.
    pub(crate) fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.long(value.is_some());
        if let Some(value) = value {
            write(self, value);
        }
    }

    pub(crate) fn items<T>(
        &mut self,
        items: impl Iterator<Item = T> + Clone,
        mut write: impl FnMut(&mut Self, T),
    ) {
        let count = items.clone().count();
        if count > 0 {
            self.long(count as i64);
            items.for_each(|item| write(self, item));
        }
        self.long(0);
    }

    /// Writes a union of null and an array. If there are no items, it writes null.
    pub(crate) fn items_or_null<T>(
        &mut self,
        items: impl Iterator<Item = T> + Clone,
        write: impl FnMut(&mut Self, T),
    ) {
        let has_items = items.clone().next().is_some();
        self.optional(has_items.then_some(items), |out, items| out.items(items, write));
    }
}
