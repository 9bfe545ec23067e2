//! The generated code. No type of it leaves the sandbox module.

wasmtime::component::bindgen!({
    path: ["../wit/1.0.0", "../wit/firewall-1.0.0", "../wit/offers-1.0.0"],
    inline: "
        package geass:bindings;
        world everything {
            include geass:firewall/driver-with-all-firewalls@1.0.0;
            include geass:offers/with-offers@1.0.0;
        }
    ",
    world: "geass:bindings/everything",
    imports: {
        "geass:driver/host.send": async | trappable,
        "geass:driver/host.sleep": async | trappable,
        "geass:driver/host.lock": async | trappable,
        default: trappable,
    },
    exports: { default: async },
});

pub(super) use self::exports::geass::driver::{control_plane_firewall, machines};
pub(super) use self::exports::geass::firewall::firewalls;
pub(super) use self::exports::geass::offers::offers;
pub(super) use self::geass::driver::{host, types};
