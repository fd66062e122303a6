VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
FUZZTIME ?= 10m
PLATFORMS := linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
FLAGS := -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
SHA256 := $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

export CGO_ENABLED := 0

.PHONY: build install dist demo test test-engines bench lint fuzz soak

# bin/lakefeed
build:
	go build $(FLAGS) -o bin/lakefeed ./cmd/lakefeed

# Into $GOBIN, by default ~/go/bin.
install:
	go install $(FLAGS) ./cmd/lakefeed

# Static archives and their checksums, in dist/.
dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=lakefeed_$(VERSION)_$$platform; \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} go build $(FLAGS) -o dist/$$name/lakefeed ./cmd/lakefeed; \
		cp -R README.md CHANGELOG.md docs dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $(SHA256) *.tar.gz > SHA256SUMS

# Exports a small shop from a throwaway PostgreSQL to a local folder.
demo: build
	go run ./internal/demo bin/lakefeed

# Real PostgreSQL and MySQL, with stand-ins for S3 and Glue. Missing servers are installed.
test:
	go test -count 1 -timeout 20m -parallel 6 ./...

# MinIO, moto, Trino, Spark, DuckDB, pyiceberg and the other database versions. Needs micromamba or conda.
test-engines:
	go test -count 1 -timeout 20m -parallel 4 -tags engines -run '^TestEngines' ./internal/e2e/... ./internal/monitor ./cmd/lakefeed

# Every benchmark, against throwaway servers. Needs micromamba or conda, and roughly 16 GB of memory, 60 GB of disk and 90 minutes.
# For a part of it: make bench ARGS='-suite headline -scale 0.1'; ARGS=-help lists the flags.
bench:
	go run ./internal/bench $(ARGS)

# The linter's cache holds paths, so one that checkouts share gives false findings.
lint:
	@unformatted=$$(gofmt -l $$(go list -tags engines -f '{{.Dir}}' ./...)); \
		test -z "$$unformatted" || { echo "Run gofmt on: $$unformatted"; exit 1; }
	go vet -tags engines ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/.tools/lint-cache golangci-lint run

# Every fuzz target, for FUZZTIME each.
fuzz:
	set -e; for package in $$(go list ./...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$package; \
		done; \
	done

# The long form of the crash tests.
soak:
	LAKEFEED_KILLS=100 go test -count 1 -timeout 2h -v -run '^TestChaos' ./internal/e2e
