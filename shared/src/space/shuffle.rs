//! A seeded random order of `0..length` that takes no memory.

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

/// A Feistel network over the next even number of bits, walked until it lands inside the range.
pub struct Shuffle {
    length: u128,
    half_bits: u32,
    keys: [u64; 8],
}

impl Shuffle {
    pub fn new(length: u128, seed: u64) -> Self {
        let bits = u128::BITS - length.leading_zeros();
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        Self { length, half_bits: bits.div_ceil(2).max(2), keys: std::array::from_fn(|_| random.next_u64()) }
    }

    /// The number at `step`, which must be below the length.
    pub fn at(&self, step: u128) -> u128 {
        let mask = u64::MAX >> (u64::BITS - self.half_bits);
        let mut number = step;
        loop {
            let (mut high, mut low) = ((number >> self.half_bits) as u64, number as u64 & mask);
            for key in self.keys {
                (high, low) = (low, high ^ (scramble(low ^ key) & mask));
            }
            number = u128::from(high) << self.half_bits | u128::from(low);
            if number < self.length {
                return number;
            }
        }
    }
}

fn scramble(number: u64) -> u64 {
    let product = u128::from(number) * 0x9e37_79b9_7f4a_7c15;
    let folded = u128::from(product as u64 ^ (product >> 64) as u64) * 0xbf58_476d_1ce4_e5b9;
    folded as u64 ^ (folded >> 64) as u64
}
