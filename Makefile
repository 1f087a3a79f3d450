# Every task needs only Go and make, but for six: race needs a C compiler, chaos needs strace, lint needs
# Python with pip, bench needs a JDK and Maven, pipelines needs those and MariaDB, and clients, which is
# part of compat, needs a JDK, Maven and that Python.

GOLANGCI_LINT_VERSION := 2.15.0
GOLANGCI_LINT := $(CURDIR)/bin/golangci-lint
RUFF_VERSION := 0.17.5
RUFF_HOME := bin/ruff-$(RUFF_VERSION)
RUFF := $(RUFF_HOME)/bin/ruff

# Empty outside a Git checkout. The binary then falls back on what the toolchain recorded.
VERSION ?= $(shell git describe --tags --dirty 2>/dev/null)
COMMIT ?= $(shell git describe --always --abbrev=12 --dirty --exclude '*' 2>/dev/null)
STAMP = -X main.stampedVersion=$(VERSION) -X main.stampedCommit=$(COMMIT)

PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
HOST_PLATFORM = $(shell go env GOHOSTOS)-$(shell go env GOHOSTARCH)
SHA256SUM = $(shell command -v sha256sum || echo shasum -a 256)

# A fixed seed makes a failure repeat. Try others with `make test RAPID_SEED=N`.
RAPID_SEED ?= 1

# How long `make chaos` starts rounds of faults.
CHAOS ?= 20m

# How long `make fuzz` runs each target, and a pattern for which.
FUZZTIME ?= 5m
FUZZ ?= .

# The campaign of `make coverage`.
SEEDS ?= 1..10000

export CGO_ENABLED ?= 0

.PHONY: help build release run cluster test test-packages test-processes race lint linter sim coverage mutants fuzz bench chaos isolation failover compat clients pipelines growth surface generate

help: ## List the tasks
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/geminga
	go build -ldflags '$(STAMP)' -o bin/geminga ./cmd/geminga

# Nothing of the machine or the time goes into a release, so the same commit gives the same bytes.
release: ## Build static binaries, archives and checksums in dist/, and verify this machine's (seeds: ARGS=--seeds=1..N)
	@git cat-file -e HEAD:./Makefile 2>/dev/null || { echo "make release needs a Git clone"; exit 1; }
	rm -rf dist && mkdir dist
	for platform in $(PLATFORMS); do \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} go build -trimpath -buildvcs=false \
			-ldflags '-s -w $(STAMP)' -o dist/geminga ./cmd/geminga && \
		git archive -o dist/geminga-$$platform.tar.gz --prefix=geminga/bin/ --add-file=dist/geminga --prefix=geminga/ HEAD && \
		mv dist/geminga dist/geminga-$$platform || exit; \
	done
	cd dist && $(SHA256SUM) geminga-* > SHA256SUMS
	dist/geminga-$(HOST_PLATFORM) verify --out dist/verified-$(HOST_PLATFORM).json $(ARGS)

run: build ## Start a standalone server on ./data (flags: ARGS=...)
	bin/geminga standalone $(ARGS)

cluster: ## Start etcd, 3 bookies and 2 brokers on loopback, until Ctrl-C (flags: ARGS=...)
	cd cmd/interop && go build -o ../../bin/localcluster ./localcluster && exec ../../bin/localcluster $(ARGS)

# The tests of real processes mostly wait, so the others run beside them, and give way.
test: ## Run all tests, with those against the official Pulsar client
	go build ./...
	$(MAKE) --no-print-directory -j2 test-packages test-processes

test-packages:
	RAPID_SEED=$(RAPID_SEED) nice go test -timeout 20m ./...

# The test cache cannot see the source of a binary that a test builds, hence -count=1.
test-processes:
	cd cmd/interop && go test -count=1 -timeout 10m ./...

# Only these packages share memory between goroutines: a node has one thread.
race: ## Run the tests of the host, the server and the blocking client under the race detector
	CGO_ENABLED=1 RAPID_SEED=$(RAPID_SEED) go test -race -timeout 10m ./impl/host/... ./impl/server/... ./impl/pulsar $(ARGS)

lint: linter $(RUFF) ## Check formatting, and run go vet, golangci-lint and ruff
	@unformatted=$$("$$(go env GOROOT)/bin/gofmt" -l .) && test -z "$$unformatted" || { echo "run gofmt on:" $$unformatted; exit 1; }
	go vet ./...
	GOOS=wasip1 GOARCH=wasm go vet ./impl/wasm/sdk ./cmd/examples/spending
	cd cmd/interop && go vet -tags strace,pipelines ./...
	"$(GOLANGCI_LINT)" run --allow-parallel-runners ./...
	cd cmd/interop && "$(GOLANGCI_LINT)" run --allow-parallel-runners ./...
	$(RUFF) check --no-cache cmd/interop/clients/python
	$(RUFF) format --no-cache --check cmd/interop/clients/python

$(RUFF):
	python3 -m pip install --quiet --upgrade --only-binary :all: --target $(RUFF_HOME) ruff==$(RUFF_VERSION)

linter:
	@"$(GOLANGCI_LINT)" version 2>/dev/null | grep -qF ' $(GOLANGCI_LINT_VERSION) ' || \
		GOBIN="$(CURDIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)

sim: build ## Run a short simulation campaign (flags: ARGS=...)
	bin/geminga sim $(ARGS)

coverage: ## Check that 10,000 seeds (or SEEDS=1..500) reach every mark and 90% of the deterministic code
	go run ./cmd/coverage --seeds $(SEEDS) $(ARGS)

mutants: ## Check that the simulator catches every planted bug (some of them: ARGS=NAME...)
	go run ./cmd/mutants $(ARGS)

# Minimising is held short, or each new input of a target that simulates would take a minute.
fuzz: ## Run each fuzz target for 5 minutes (or FUZZTIME=30s; some of them: FUZZ=Broker)
	@targets=$$(go test ./fuzz -list '$(FUZZ)' | grep '^Fuzz') || { echo "no fuzz target matches FUZZ=$(FUZZ)"; exit 1; }; \
	for target in $$targets; do \
		echo $$target; \
		go test ./fuzz -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x $(ARGS) || exit; \
	done

chaos: ## Trace the syncs of a real server, then hurt a real cluster for 20 minutes (or CHAOS=5m)
	@command -v strace >/dev/null || { echo "make chaos needs strace. On Debian: sudo apt-get install strace"; exit 1; }
	cd cmd/interop && go test -count=1 -timeout 5m -v -tags strace -run '^TestSync' .
	cd cmd/interop && go test -count=1 -timeout 0 -v -run '^TestChaos$$' . -chaos $(CHAOS)

bench: build ## Measure beside JetStream, Kafka and Pulsar, and write docs/performance.md (flags: ARGS=-help)
	cd cmd/interop && go build -o ../../bin/bench ./bench && exec ../../bin/bench $(ARGS)

isolation: ## Measure what a throttled tenant's flood does to another's publish latency (rounds: ROUNDS=10)
	cd cmd/interop && go test -v -timeout 10m -run '^$$' -bench Isolation -benchtime $(or $(ROUNDS),10)x . $(ARGS)

failover: ## Measure how long publishing pauses when a broker or a bookie goes
	cd cmd/interop && go test -run '^$$' -bench Failover -benchtime 5x .

compat: build ## Run the official Go client's own tests, and then clients (only some groups or names: ARGS=...)
	cd cmd/interop && go run ./compat $(ARGS)
	$(if $(ARGS),,cd cmd/interop && go run ./clients)

clients: build ## Run our programs on the official Java and Python clients (some of them: ARGS='java spring python')
	cd cmd/interop && go run ./clients $(ARGS)

pipelines: ## Run the connectors and functions against MariaDB, Kafka and Flink, with kills (one of them: ARGS='-run Flink')
	cd cmd/interop && go test -count=1 -p 1 -timeout 40m -v -tags pipelines ./pipelines/... $(ARGS)

growth: ## Compare memory and recovery after ten thousand and a million transactions
	go test ./impl/server -v -run '^$$' -bench AMillionTransactions -benchtime 1x

surface: ## Add what is new to the lists in docs/surface, which every later build must then keep
	GEMINGA_RENEW_SURFACE=1 go test -count=1 -run '^TestTheSurfaceIsKept$$' ./cmd/architecture ./cmd/geminga ./impl/server/...

generate: ## Regenerate the protobuf code, the list of marks and docs/settings.md
	go generate ./...
