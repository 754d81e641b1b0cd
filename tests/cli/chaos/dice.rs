//! Random numbers that a seed repeats on every machine and in every release: SplitMix64.

use std::ops::Range;

pub struct Dice(pub u64);

impl Dice {
    /// For a run that was given none.
    pub fn fresh_seed() -> u64 {
        getrandom::u32().unwrap().into()
    }

    pub fn roll(&mut self, range: Range<usize>) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        range.start + ((mixed ^ mixed >> 31) % range.len() as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.roll(0..choices.len())]
    }

    pub fn millis(&mut self, range: Range<usize>) -> std::time::Duration {
        std::time::Duration::from_millis(self.roll(range) as u64)
    }
}
