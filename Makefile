# Everything that these targets install or build stays in .tools/, bin/, build/ and dist/,
# except the system packages that `make tools` names.

TOOLS := $(CURDIR)/.tools
ANSIBLE := .tools/ansible/.installed
LINTERS := .tools/linters/.installed
MODULES := $(filter-out all collection,$(notdir $(wildcard modules/*)))

.PHONY: build test lint lint-go lint-python lint-ansible docs demo dist stage integration soak bench tools clean

build:
	$(foreach module,$(MODULES),scripts/build bin/pve-$(module) ./modules/$(module) &&) true
	scripts/build bin/idem-pve ./modules/all
	scripts/build bin/pvesim ./tests/pvesim/cmd/pvesim

# -count=1: Go's test cache does not see the playbooks, plugins and programs that tests run.
test: tools
	go test -count=1 -timeout 45m ./...

lint: lint-go lint-python lint-ansible

lint-go: .tools/golangci-lint/.installed
	go vet ./...
	$(TOOLS)/bin/golangci-lint run
	go run ./tools/gendocs --check

lint-python: $(LINTERS)
	$(TOOLS)/bin/ruff check
	$(TOOLS)/bin/ruff format --check
	$(TOOLS)/bin/mypy

lint-ansible: $(LINTERS) stage
	PATH="$(TOOLS)/linters/bin:$$PATH" ANSIBLE_COLLECTIONS_PATH="$(CURDIR)/build" ansible-lint

docs:
	go run ./tools/gendocs

demo: build stage
	@scripts/have-ansible || { $(MAKE) --silent $(ANSIBLE) && PATH="$(TOOLS)/ansible/bin:$$PATH"; } && go run ./tests/cmd/demo

dist: $(ANSIBLE)
	scripts/dist dist

# The collection for this machine alone, usable with ANSIBLE_COLLECTIONS_PATH=build.
stage:
	scripts/stage build

# TARGETS narrows the run, as in `make integration TARGETS=vm_disks`.
integration: $(ANSIBLE) build stage
	go run ./tests/cmd/integration $(TARGETS)

# The newest ansible-core is fetched each time, since an old copy would hide what a new release breaks.
soak: tools
	scripts/install-tool ansible-newest
	IDEM_SOAK=1 go test -count=1 -timeout 2h ./tests/proofs/... ./tests/collection

# BENCH takes flags, as in `make bench BENCH="--rows local,plan --rounds 5"`.
bench: tools build stage
	@scripts/install-system-packages curl time proxmoxer proxmox_kvm || [ -z "$$CI" ]
	go run ./tests/bench $(BENCH)

# Without the right to install system packages, a developer's tests that need them are skipped. CI fails.
tools: $(ANSIBLE) .tools/ansible-oldest/.installed $(LINTERS)
	@scripts/install-system-packages git ssh sshd sudo wine x86_64-w64-mingw32-ld || [ -z "$$CI" ]
	@[ -x .tools/bin/ansible-runner ] || scripts/install-tool ansible-runner || [ -z "$$CI" ]

.tools/%/.installed: scripts/install-tool
	@scripts/install-tool $*

clean:
	rm -rf bin build dist
