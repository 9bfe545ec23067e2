# Every target finds or installs a Rust toolchain that can build WebAssembly.
TOOLCHAIN = bin="$$(scripts/toolchain)" && export PATH="$$bin:$$PATH"
# Always the whole workspace: a single package has other features, and would rebuild wasmtime.
# The tests' profile optimises the sandbox. The demo is quicker to build without, unless CI has built that.
BUILD = cargo build --profile $(PROFILE) --locked --workspace --bin geass
PROFILE = test
GEASS = "$${CARGO_TARGET_DIR:-target}/debug/geass"

.PHONY: bench demo demo-pool test fuzz fuzz-parsers soak simulate openstack-sweep lint install recordings docs keep-release dist release-check

demo: PROFILE = $(if $(CI),test,dev)
demo:
	@$(TOOLCHAIN) && CARGO_INCREMENTAL=0 $(BUILD) && $(GEASS) demo $(if $(PROVIDER),--provider $(PROVIDER))

demo-pool:
	@$(TOOLCHAIN) && programs="$$(scripts/install-test-bed)" && $(BUILD) --bin demo-pool && \
		GEASS_TEST_BED="$$programs" "$${CARGO_TARGET_DIR:-target}/debug/demo-pool"

test:
	@$(TOOLCHAIN) && scripts/test

# Other cases: make fuzz SEED=1000000
fuzz:
	@$(TOOLCHAIN) && GEASS_FUZZ_SCALE=$(or $(SCALE),50) GEASS_FUZZ_SEED=$(or $(SEED),0) cargo test --locked --workspace --test hardening fuzz_

fuzz-parsers:
	@$(TOOLCHAIN) && scripts/fuzz $(or $(SECONDS),60)

soak:
	@$(TOOLCHAIN) && GEASS_SOAK_CALLS=$(or $(CALLS),100000) cargo test --locked --workspace --test hardening soak -- --nocapture

simulate:
	@$(TOOLCHAIN) && GEASS_SIMULATE=$(or $(SEEDS),24) cargo test --locked --workspace --test simulated -- seeded large_pools --show-output

openstack-sweep:
	@$(TOOLCHAIN) && folder="$$(scripts/install-openstack)" && \
		GEASS_OPENSTACK="$$folder" cargo test --locked --workspace --test openstack -- --ignored --nocapture

lint:
	@$(TOOLCHAIN) && scripts/lint

bench:
	@$(TOOLCHAIN) && scripts/bench $(ARGS)

install:
	@$(TOOLCHAIN) && cargo install --locked --path cli --features precompiled --root "$${CARGO_INSTALL_ROOT:-$${CARGO_HOME:-$$HOME/.cargo}}"

recordings:
	@$(TOOLCHAIN) && $(BUILD) && $(GEASS) conformance --only scenarios --record conformance/recordings

docs:
	@$(TOOLCHAIN) && GEASS_UPDATE_DOCS=1 cargo test --locked --workspace --test cli -- the_chart_renders references:: && \
		GEASS_UPDATE_DOCS=1 cargo test --locked --workspace --test suite

keep-release:
	@$(TOOLCHAIN) && tools="$$(scripts/install-machine-tools)" && \
		GEASS_MACHINE_TOOLS="$$tools" cargo test --locked --workspace --test cli --test simulated keep_this_release -- --ignored

dist:
	@$(TOOLCHAIN) && scripts/dist

release-check:
	@$(TOOLCHAIN) && scripts/release-check
