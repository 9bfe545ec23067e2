//! Looking at, and writing over, the instance's own memory.

use std::hint::black_box;
use std::sync::Mutex;

fn size() -> usize {
    #[cfg(target_arch = "wasm32")]
    return core::arch::wasm32::memory_size(0) * 65536;
    #[cfg(not(target_arch = "wasm32"))]
    0
}

#[allow(unsafe_code)]
fn byte_at(address: usize) -> u8 {
    // SAFETY: in WebAssembly every address below the memory's size can be read, and any other traps.
    unsafe { std::ptr::read_volatile(address as *const u8) }
}

pub fn copy_of_all() -> Vec<u8> {
    (1..size()).map(byte_at).collect()
}

pub fn byte_past_the_end() -> u8 {
    byte_at(size())
}

/// Leaves `mark` among the program's data, on its stack, and all over two megabytes of heap.
pub fn scribble(mark: &[u8]) {
    static DATA: Mutex<[u8; 256]> = Mutex::new([1; 256]);
    let fill = |room: &mut [u8]| {
        room.iter_mut().zip(mark.iter().cycle()).for_each(|(byte, mark)| *byte = *mark);
        black_box(room);
    };
    fill(&mut *DATA.lock().unwrap());
    fill(&mut [0; 64 << 10]);
    fill(vec![0; 2 << 20].leak());
}
