# TORCH=cuda builds for a GPU. LIBTORCH=DIR uses a libtorch that is already there.
TORCH ?= cpu
# Everything uses the release profile: each further one would compile libtorch's bindings again.
CARGO = LIBTORCH=$${LIBTORCH:-$$(scripts/libtorch.sh $(TORCH))} && export LIBTORCH && cargo
PEERS ?= target/peers
PYTHON = $(PEERS)/bin/python

.PHONY: serve build package test interop lint bench probe

serve: build
	target/release/malbeot serve $(FLAGS)

build:
	$(CARGO) build --release --locked
	-@scripts/dictionary.sh

package: build
	scripts/package.sh

test:
	@scripts/dictionary.sh
	$(CARGO) test --release --locked

# Compares the product with transformers, sentence-transformers and other programs.
interop: probe $(PEERS)/.installed
	$(PYTHON) -m pytest tests/interop $(FLAGS)

lint: $(PEERS)/.installed
	cargo fmt --check
	$(CARGO) clippy --release --locked --all-targets -- --deny warnings
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

bench: probe $(PEERS)/.installed
	$(PYTHON) -m bench $(FLAGS)

probe: build
	$(CARGO) build --release --locked --example probe

$(PEERS)/.installed: requirements.txt
	python3 -m venv $(PEERS)
	$(PYTHON) -m pip install --quiet uv
	$(PYTHON) -m uv pip install --quiet --requirement requirements.txt
	touch $@
