use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use geass_model::Timestamp;

use crate::locked;

const ENTRY_OVERHEAD: usize = 128;

/// What a connection's driver remembers between calls. When it is full, the oldest entries go.
pub(crate) struct Cache {
    capacity: usize,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    entries: HashMap<String, Entry>,
    by_age: BTreeMap<u64, String>,
    next_serial: u64,
    bytes: usize,
}

struct Entry {
    value: Vec<u8>,
    expires: Timestamp,
    serial: u64,
}

fn cost(key: &str, value: &[u8]) -> usize {
    2 * key.len() + value.len() + ENTRY_OVERHEAD
}

impl Contents {
    fn remove(&mut self, key: &str) {
        if let Some(entry) = self.entries.remove(key) {
            self.by_age.remove(&entry.serial);
            self.bytes -= cost(key, &entry.value);
        }
    }
}

impl Cache {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, contents: Mutex::default() }
    }

    pub(super) fn get(&self, key: &str, now: Timestamp) -> Option<Vec<u8>> {
        let contents = locked(&self.contents);
        contents
            .entries
            .get(key)
            .filter(|entry| now < entry.expires)
            .map(|entry| entry.value.clone())
    }

    pub(super) fn set(&self, key: String, value: Vec<u8>, expires: Timestamp) {
        let mut contents = locked(&self.contents);
        contents.remove(&key);
        let cost = cost(&key, &value);
        let Some(room_for_others) = self.capacity.checked_sub(cost) else { return };
        while contents.bytes > room_for_others
            && let Some((_, oldest)) = contents.by_age.pop_first()
        {
            contents.remove(&oldest);
        }
        let serial = contents.next_serial;
        contents.next_serial += 1;
        contents.bytes += cost;
        contents.by_age.insert(serial, key.clone());
        contents.entries.insert(key, Entry { value, expires, serial });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_expire_and_the_oldest_make_room() {
        let at = Timestamp::from_millis;
        let cache = Cache::new(2500);
        for key in ["a", "b", "c"] {
            cache.set(key.into(), vec![1; 1000], at(10));
        }
        cache.set("too big".into(), vec![1; 2500], at(10));
        let kept = ["a", "b", "c", "too big"].map(|key| cache.get(key, at(9)).is_some());
        assert_eq!(kept, [false, true, true, false]);
        assert_eq!(cache.get("c", at(10)), None);
    }
}
