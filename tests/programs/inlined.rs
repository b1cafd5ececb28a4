// Spends its time in deeply inlined iterators and collections, for as many rounds as it is told.
use std::collections::{BTreeMap, HashMap};

struct Mixer(u32);

impl Iterator for Mixer {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        self.0 = self.0.wrapping_mul(1664525).wrapping_add(1013904223);
        Some(self.0 >> 8)
    }
}

#[inline(never)]
fn sort_numbers(mixer: &mut Mixer) -> usize {
    let mut numbers: Vec<u32> = mixer.take(4000).collect();
    numbers.sort_unstable_by_key(|number| number % 977);
    numbers.sort();
    numbers.iter().filter(|number| *number % 3 == 0).count()
}

#[inline(never)]
fn count_words(mixer: &mut Mixer) -> usize {
    let mut places: HashMap<String, Vec<usize>> = HashMap::new();
    for (place, number) in mixer.take(2000).enumerate() {
        places.entry(format!("word{}", number % 500)).or_default().push(place);
    }
    let counts: BTreeMap<_, _> = places.iter().map(|(word, list)| (word, list.len())).collect();
    counts.len()
}

fn main() {
    let rounds = std::env::args().nth(1).map_or(1, |text| text.parse().unwrap());
    let mut mixer = Mixer(1);
    let total: usize = (0..rounds).map(|_| sort_numbers(&mut mixer) + count_words(&mut mixer)).sum();
    println!("{}", total);
}
