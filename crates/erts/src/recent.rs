//! A cache that cannot outgrow a bound, whatever the VM does.

use std::hash::Hash;

use foldhash::HashMap;

const MAX_ENTRIES: usize = 4096;

/// When it is full it starts anew.
pub struct Recent<K, V>(HashMap<K, V>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Eq + Hash, V> Recent<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)
    }

    pub fn insert(&mut self, key: K, value: V) {
        if self.0.len() >= MAX_ENTRIES {
            self.0.clear();
        }
        self.0.insert(key, value);
    }
}
