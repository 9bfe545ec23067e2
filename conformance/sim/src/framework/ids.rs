//! Seeded ids, addresses and passwords.

use std::net::Ipv4Addr;

/// Public addresses come from 198.18.0.0/15, the range for benchmarks: 512 networks, each used
/// from `.2` to `.251`.
const NETWORKS: u32 = 512;
const HOSTS: u32 = 250;
/// Each cloud starts in a block of its own, and each of eight seeds at its own place in the block.
const NETWORKS_PER_CLOUD: u32 = 32;
const NETWORKS_PER_SEED: u32 = 4;

pub struct Ids {
    random: fastrand::Rng,
    last_number: u64,
    public_addresses: u32,
    private_addresses: u32,
}

impl Ids {
    /// `cloud` is the cloud's place among the simulations.
    pub fn new(cloud: u32, seed: u64) -> Ids {
        let mut random = fastrand::Rng::with_seed(seed);
        let last_number = random.u64(100_000_000..200_000_000);
        let place = (seed % u64::from(NETWORKS_PER_CLOUD / NETWORKS_PER_SEED)) as u32;
        let public_addresses = (cloud * NETWORKS_PER_CLOUD + place * NETWORKS_PER_SEED) * HOSTS;
        Ids { random, last_number, public_addresses, private_addresses: 0 }
    }

    /// A number of nine digits, greater than every one before it.
    pub fn number(&mut self) -> u64 {
        self.last_number += self.random.u64(1..100);
        self.last_number
    }

    pub fn hex(&mut self, digits: usize) -> String {
        self.text(b"0123456789abcdef", digits)
    }

    /// Lower-case letters and digits.
    pub fn alphanumeric(&mut self, length: usize) -> String {
        self.text(b"abcdefghijklmnopqrstuvwxyz0123456789", length)
    }

    pub fn uuid(&mut self) -> String {
        let [a, b, c, d, e] = [8, 4, 3, 3, 12].map(|digits| self.hex(digits));
        format!("{a}-{b}-4{c}-8{d}-{e}")
    }

    /// Starts with `FakeRootPw`, so that a test can search for leaked ones.
    pub fn root_password(&mut self) -> String {
        format!("FakeRootPw{}", self.alphanumeric(10))
    }

    /// An unused address. The first thousand are not among those of another cloud or seed.
    pub fn public_ipv4(&mut self) -> String {
        let count = self.public_addresses % (NETWORKS * HOSTS);
        self.public_addresses = count + 1;
        offset(Ipv4Addr::new(198, 18, 0, 2), count / HOSTS * 256 + count % HOSTS)
    }

    /// An unused address in 10.0.0.0/16.
    pub fn private_ipv4(&mut self) -> String {
        self.private_addresses = self.private_addresses % 65_000 + 1;
        offset(Ipv4Addr::new(10, 0, 0, 9), self.private_addresses)
    }

    fn text(&mut self, alphabet: &[u8], length: usize) -> String {
        // Drawn as `u8`, because a `usize` draw differs between platforms.
        let size = u8::try_from(alphabet.len()).unwrap_or(u8::MAX);
        (0..length).map(|_| char::from(alphabet[usize::from(self.random.u8(..size))])).collect()
    }
}

fn offset(base: Ipv4Addr, by: u32) -> String {
    Ipv4Addr::from_bits(base.to_bits() + by).to_string()
}
