export PATH := $(CURDIR)/.tools/bin:$(PATH)
PLUGIN_LUA := $(wildcard build.lua lua plugin bench demo tests/e2e/git)
# Lua 5.4, which runs in the host.
HOST_LUA := examples src/extension doc
LUALS := .tools/bin/lua-language-server --checklevel Warning --logpath .tools/luals/log --metapath .tools/luals/meta

.PHONY: build dist check-macos run demo test soak test-sandbox test-fugitive test-mcp test-live bench catalog lint format

build:
	cargo build --release --locked

dist:
	scripts/dist

# rustup's own standard library for macOS would do as well, but this needs no rustup.
check-macos: .tools/zigbuild/bin/cargo-zigbuild
	@scripts/need rust-for-macos
	PATH="$(CURDIR)/.tools/rust-for-macos/bin:$(CURDIR)/.tools/zigbuild/bin:$$PATH" CARGO_TARGET_DIR=target/macos \
		RUSTFLAGS="--deny warnings" cargo-zigbuild check --locked --all-targets --target aarch64-apple-darwin

# The prompt reaches rouse through the environment, unexpanded, so that any text is safe.
unexport PROMPT
run: export ROUSE_PROMPT := $(value PROMPT)
run: build
ifeq ($(value PROMPT),)
	@scripts/need nvim $(if $(LOCAL),llama-server)
	@if [ -z "$(LOCAL)" ] && demo/offer; then $(MAKE) --no-print-directory demo; \
	else .tools/bin/nvim --clean --cmd 'lua vim.opt.rtp:prepend(vim.fn.getcwd())' -c 'helptags doc' -c Agent -c startinsert; fi
else
	@scripts/need $(if $(LOCAL),llama-server)
	@target/release/rouse run -- "$$ROUSE_PROMPT"
endif

demo: build
	@scripts/need nvim git python3
	@.tools/bin/nvim --clean --headless -c 'helptags doc' -c quit
	@.tools/bin/python3 -B demo/run.py

test:
	@scripts/need nvim nvim-0.11 nvim-0.12 git curl less rg openssl python3 codex lua-language-server
	cargo test --locked

soak:
	@scripts/need nvim git
	ROUSE_UNDO_ROUNDS=$${ROUSE_UNDO_ROUNDS:-2000} cargo test --locked --test e2e lost_work:: -- --nocapture
	ROUSE_CRASH_ROUNDS=$${ROUSE_CRASH_ROUNDS:-500} cargo test --locked --test e2e crash::

test-sandbox:
	@scripts/need nvim git curl python3 node npm uv pytest
	cargo test --locked --test e2e sandbox:: -- --include-ignored

test-fugitive:
	@scripts/need nvim git
	FUGITIVE="$$(scripts/fugitive)" cargo test --locked --test e2e git::fugitive:: -- --ignored
	ROUSE_GIT_SETUP=awkward cargo test --locked --test e2e git:: -- --skip sandbox::
	ROUSE_GIT_SETUP=reftable cargo test --locked --test e2e git:: -- --skip sandbox::

test-mcp: .tools/mcp/node_modules
	@scripts/need nvim git curl python3 node
	cargo test --locked --test e2e mcp:: -- --include-ignored

test-live: .tools/tiny.gguf .tools/litellm/bin/litellm
	@scripts/need llama-server ollama
	cargo test --locked --features live --test e2e live:: -- --test-threads=1 --nocapture

bench: build
	@scripts/need python3
	.tools/bin/python3 bench/run.py $(ROWS)

.tools/tiny.gguf: | tests/live/make_tiny_gguf.py
	@scripts/need python3
	.tools/bin/python3 -m venv .tools/gguf
	.tools/gguf/bin/pip install --quiet gguf huggingface_hub numpy safetensors
	.tools/gguf/bin/python tests/live/make_tiny_gguf.py $@

.tools/mcp/node_modules:
	@scripts/need node npm
	.tools/bin/npm install --silent --ignore-scripts --prefix .tools/mcp @modelcontextprotocol/conformance@0.2.0-alpha.12 \
	  @modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/server-filesystem@2026.8.31

# zig compiles and links C for an old glibc, and for macOS.
.tools/zigbuild/bin/cargo-zigbuild:
	@scripts/need python3
	.tools/bin/python3 -m venv .tools/zigbuild
	.tools/zigbuild/bin/pip install --quiet cargo-zigbuild==0.24.1 ziglang==0.15.2

.tools/litellm/bin/litellm:
	@scripts/need python3
	.tools/bin/python3 -m venv .tools/litellm
	.tools/litellm/bin/pip install --quiet 'litellm[proxy]==1.108.22'

# Refreshes in an empty home, and puts each model on a line of its own.
catalog:
	rm -rf .tools/catalog
	XDG_CONFIG_HOME="$(CURDIR)/.tools/catalog" XDG_STATE_HOME="$(CURDIR)/.tools/catalog" cargo run --locked -- models --refresh
	awk '{ gsub(/\}\},"/, "}},\n\""); print }' .tools/catalog/rouse/catalog.json >src/provider/catalog.json

lint:
	@scripts/need nvim stylua selene lua-language-server shellcheck ruff actionlint
	cargo fmt --check
	cargo clippy --locked --all-targets --all-features -- --deny warnings
	.tools/bin/stylua --check $(PLUGIN_LUA) $(HOST_LUA)
	.tools/bin/selene --quiet $(PLUGIN_LUA)
	.tools/bin/selene --quiet --config examples/selene.toml $(HOST_LUA)
	.tools/bin/shellcheck scripts/* .ci/run
	.tools/bin/actionlint
	.tools/bin/ruff check --quiet --no-cache .
	VIMRUNTIME="$$(.tools/bin/nvim --clean --headless -c 'lua io.write(vim.env.VIMRUNTIME)' -c q)" $(LUALS) --check .
	$(LUALS) --check examples
	$(LUALS) --check src/extension

format:
	@scripts/need stylua
	cargo fmt
	.tools/bin/stylua $(PLUGIN_LUA) $(HOST_LUA)
