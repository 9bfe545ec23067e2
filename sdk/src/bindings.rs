// The canonical ABI passes raw pointers, so the generated code is unsafe.
#![allow(unsafe_code, missing_docs, clippy::all, clippy::undocumented_unsafe_blocks)]

wit_bindgen::generate!({
    path: ["../wit/1.0.0", "../wit/firewall-1.0.0", "../wit/offers-1.0.0"],
    inline: "
        package geass:bindings;
        world everything {
            include geass:firewall/driver-with-all-firewalls@1.0.0;
            include geass:offers/with-offers@1.0.0;
        }
    ",
    world: "geass:bindings/everything",
    generate_all,
    pub_export_macro: true,
});
