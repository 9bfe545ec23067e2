//! What a driver can import besides Geass's own interface.
#![allow(unsafe_code, reason = "generated bindings export functions by name")]

use geass_sdk::prelude::json;

wit_bindgen::generate!({
    inline: "package test:handles; interface mine { resource thing; } world handles { export mine; }",
});

struct Thing;

impl exports::test::handles::mine::Guest for Thing {
    type Thing = Self;
}

impl exports::test::handles::mine::GuestThing for Thing {}

export!(Thing);

pub fn hoard_own_handles() -> ! {
    loop {
        std::mem::forget(exports::test::handles::mine::Thing::new(Thing));
    }
}

pub fn hoard_wasi_handles() -> ! {
    loop {
        std::mem::forget(wasip2::cli::stdout::get_stdout());
    }
}

/// One byte at a time, so that no write holds a whole secret.
pub fn print(to_stderr: bool, text: &str) {
    let stream = if to_stderr {
        wasip2::cli::stderr::get_stderr()
    } else {
        wasip2::cli::stdout::get_stdout()
    };
    text.bytes().for_each(|byte| stream.blocking_write_and_flush(&[byte]).unwrap());
}

/// It asks for sockets and names, and would connect to nothing even if it got them.
pub fn look_around() -> String {
    use wasip2::sockets::{
        instance_network, ip_name_lookup, network, tcp_create_socket, udp_create_socket,
    };

    let family = network::IpAddressFamily::Ipv4;
    json!({
        "variables": wasip2::cli::environment::get_environment().len(),
        "arguments": wasip2::cli::environment::get_arguments().len(),
        "folders": wasip2::filesystem::preopens::get_directories().len(),
        "tcp": tcp_create_socket::create_tcp_socket(family).is_ok(),
        "udp": udp_create_socket::create_udp_socket(family).is_ok(),
        "names": ip_name_lookup::resolve_addresses(&instance_network::instance_network(), "localhost").is_ok(),
        "seconds": wasip2::clocks::wall_clock::now().seconds,
        "random": wasip2::random::random::get_random_bytes(4),
    })
    .to_string()
}
