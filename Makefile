# Every target finds or installs a Rust toolchain that can build WebAssembly.
TOOLCHAIN = bin="$$(scripts/toolchain)" && export PATH="$$bin:$$PATH"
# Always the whole workspace: a single package has other features, and would rebuild wasmtime.
BUILD = cargo build --locked --workspace --bin geass
GEASS = "$${CARGO_TARGET_DIR:-target}/debug/geass"

.PHONY: demo test lint install recordings docs dist release-check

demo:
	@$(TOOLCHAIN) && $(BUILD) && $(GEASS) demo $(if $(PROVIDER),--provider $(PROVIDER))

test:
	@$(TOOLCHAIN) && scripts/test

lint:
	@$(TOOLCHAIN) && scripts/lint

install:
	@$(TOOLCHAIN) && cargo install --locked --path cli --root "$${CARGO_INSTALL_ROOT:-$${CARGO_HOME:-$$HOME/.cargo}}"

recordings:
	@$(TOOLCHAIN) && $(BUILD) && $(GEASS) conformance --only scenarios --record conformance/recordings

docs:
	@$(TOOLCHAIN) && GEASS_UPDATE_DOCS=1 cargo test --locked --workspace --test suite

dist:
	@$(TOOLCHAIN) && scripts/dist

release-check:
	@$(TOOLCHAIN) && scripts/release-check
