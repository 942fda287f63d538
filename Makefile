# Everything that these targets install or build stays in .tools/, bin/, build/ and dist/,
# except the system packages that `make tools` names.

TOOLS := $(CURDIR)/.tools
ANSIBLE := .tools/ansible/.installed
LINTERS := .tools/linters/.installed
MODULES := $(filter-out all collection,$(notdir $(wildcard modules/*)))

.PHONY: build quick test lint lint-go lint-python lint-ansible docs demo dist stage integration soak newest-ansible bench tools clean

build:
	$(foreach module,$(MODULES),scripts/build bin/pve-$(module) ./modules/$(module) &&) true
	scripts/build bin/idem-pve ./modules/all
	scripts/build bin/pvesim ./tests/pvesim/cmd/pvesim

# Many tests wait for the simulator, so more run at once than there are cores. `make lint` has vet.
CORES := $(shell getconf _NPROCESSORS_ONLN)
GO_TEST = go test -vet=off -p $$(($(CORES) + 1)) -parallel $$(($(CORES) * 4))

# The packages with a file that matches the pattern $(1), given further arguments of grep in $(2).
packages_with = $(sort $(patsubst %/,idem.pve/%,$(dir $(shell grep -rlE '$(1)' $(2)))))
# The slow packages come first, so that none is left to run alone at the end.
SLOW = $(shell go list ./tests/collection/... ./tests/jobs/... ./tests/proofs/...)
ALL = $(SLOW) $(filter-out $(SLOW),$(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...))
NEED_TOOLS = $(call packages_with,locate\.(Program|Missing)|tests/sshd",--include='*.go' internal pkg tests tools)
# The packages that start goroutines, and the behaviour tables that drive those of internal/guest.
CONCURRENT = $(call packages_with,^[[:space:]]*go |\.Go\b,--include='*.go' --exclude='*_test.go' internal pkg) idem.pve/tests/guests

# The race detector needs a C compiler. Without one a developer's run says so and goes on. CI fails.
RACE = $(if $(CI)$(filter 1,$(shell go env CGO_ENABLED)),-race,$(warning there is no C compiler, so the race detector is off))

# With CI set, a test that lacks a tool fails instead of being skipped. Go's cache spares what a change cannot reach.
quick:
	@CI=true $(GO_TEST) $(filter-out $(SLOW) $(NEED_TOOLS),$(ALL))

# -count=1: Go's test cache does not see the playbooks, plugins and programs that tests run.
test soak: tools
	@status=0; \
	$(GO_TEST) -count=1 -timeout 2h $(filter-out $(CONCURRENT),$(ALL)) || status=1; \
	$(GO_TEST) -count=1 -timeout 2h $(RACE) $(filter $(CONCURRENT),$(ALL)) || status=1; \
	exit $$status

soak: export IDEM_SOAK = 1
soak: newest-ansible

# It is fetched each time, since an old copy would hide what a new release breaks.
newest-ansible:
	@scripts/install-tool ansible-newest

lint: lint-go lint-python lint-ansible

# A cache that checkouts share would name the files of another, and miss their nolint comments once that is deleted.
lint-go: export GOLANGCI_LINT_CACHE = $(TOOLS)/golangci-lint-cache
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

# BENCH takes flags, as in `make bench BENCH="--rows local,plan --rounds 5"`.
bench: .tools/rival/.installed build stage
	@scripts/install-system-packages curl time ssh sshd || [ -z "$$CI" ]
	go run ./tests/bench $(BENCH)

# Without the right to install system packages, a developer's tests that need them are skipped. CI fails.
tools: $(ANSIBLE) .tools/ansible-oldest/.installed $(LINTERS)
	@scripts/install-system-packages git ssh sshd sudo wine x86_64-w64-mingw32-ld || [ -z "$$CI" ]
	@[ -x .tools/bin/ansible-runner ] || scripts/install-tool ansible-runner || [ -z "$$CI" ]

.tools/%/.installed: scripts/install-tool
	@scripts/install-tool $*

clean:
	rm -rf bin build dist
