//! Address space that is kept mapped for instances. Mapping and unmapping it would cost more than a
//! short call does. Wasmtime wipes a slot as each call ends.

use wasmparser::{Parser, Payload};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

/// Each reserves 4 GiB of address space. Calls beyond them are placed the slow way.
const SLOTS: u32 = 8;
/// A component made by `wit-component` has a second table, for its imports.
const TABLES_IN_A_SLOT: u32 = 2;
const TABLE_ELEMENTS: usize = 16 * 1024;
/// WebAssembly's own limit on a module's memories, and on its tables.
const DEFINED_IN_A_MODULE: u32 = 100;

/// So much is wiped in place, and the rest is given back to the system.
const KEPT_MEMORY_BYTES: usize = 256 * 1024;
const KEPT_STACK_BYTES: usize = 64 * 1024;
const KEPT_TABLE_BYTES: usize = 16 * 1024;

/// An engine with slots, unless the system is short of address space or refuses them.
pub(super) fn engine(mut config: Config) -> Option<Engine> {
    if !has_unlimited_address_space() {
        return None;
    }
    let mut pool = PoolingAllocationConfig::new();
    pool.total_memories(SLOTS).total_stacks(SLOTS).total_tables(SLOTS * TABLES_IN_A_SLOT);
    pool.table_elements(TABLE_ELEMENTS);
    // The limits of a call are judged by `State`, alike in both engines.
    pool.max_memories_per_module(DEFINED_IN_A_MODULE).max_tables_per_module(DEFINED_IN_A_MODULE);
    pool.total_core_instances(u32::MAX).total_component_instances(u32::MAX);
    pool.max_core_instance_size(usize::MAX / 2).max_component_instance_size(usize::MAX / 2);

    pool.async_stack_keep_resident(KEPT_STACK_BYTES).table_keep_resident(KEPT_TABLE_BYTES);
    // Before Linux 6.7 the kernel cannot say which pages were written, and most never are.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(KEPT_MEMORY_BYTES);
    }
    config.async_stack_zeroing(true).allocation_strategy(pool);
    Engine::new(&config).inspect_err(|error| tracing::debug!("no instance slots: {error:#}")).ok()
}

/// Under `ulimit -v`, idle slots would take what calls and the allocator need. False off Linux.
fn has_unlimited_address_space() -> bool {
    let limits = std::fs::read_to_string("/proc/self/limits").unwrap_or_default();
    let limit = limits.lines().find_map(|line| line.strip_prefix("Max address space"));
    limit.is_some_and(|limit| limit.trim_start().starts_with("unlimited"))
}

/// Whether no table or memory of `component` can outgrow a slot. If one could, its growth would
/// fail in some calls and not in others.
pub(super) fn can_hold(component: &[u8]) -> bool {
    Parser::new(0).parse_all(component).all(|payload| match payload {
        Ok(Payload::TableSection(tables)) => tables.into_iter().all(|table| {
            table.is_ok_and(|it| it.ty.maximum.is_some_and(|most| most <= TABLE_ELEMENTS as u64))
        }),
        Ok(Payload::MemorySection(memories)) => {
            memories.into_iter().all(|memory| memory.is_ok_and(|it| !it.memory64 && !it.shared))
        }
        other => other.is_ok(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_holds_only_what_cannot_outgrow_it() {
        let module_with = |section: u8, item: &[u8]| {
            [b"\0asm\x01\0\0\0", &[section, item.len() as u8 + 1, 1][..], item].concat()
        };
        let (table, memory) = (4, 5);
        for (what, section, item, held) in [
            ("a table of 16,384", table, &[0x70, 1, 0, 0x80, 0x80, 1][..], true),
            ("a table of 16,385", table, &[0x70, 1, 0, 0x81, 0x80, 1], false),
            ("a table with no maximum", table, &[0x70, 0, 0], false),
            ("a 32-bit memory", memory, &[0, 1], true),
            ("a 64-bit memory", memory, &[4, 1], false),
        ] {
            assert_eq!(can_hold(&module_with(section, item)), held, "{what}");
        }
        assert!(can_hold(geass_test_guests::component("misbehaving").unwrap()));
    }

    #[test]
    fn the_settings_give_an_engine_wherever_there_is_room() {
        assert_eq!(engine(Config::new()).is_some(), has_unlimited_address_space());
    }
}
