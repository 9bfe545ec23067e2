// The canonical ABI passes raw pointers, so the generated code is unsafe.
#![allow(unsafe_code, missing_docs, clippy::all, clippy::undocumented_unsafe_blocks)]

wit_bindgen::generate!({
    path: "../wit/1.0.0",
    world: "driver-with-control-plane-firewall",
    pub_export_macro: true,
});
