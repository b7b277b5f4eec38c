GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
MODULES := . examples/shop integration bench
SOAK_TIME ?= 2m
FUZZ_TIME ?= 10s

# in_each runs a command in every module, and stops at the first that fails.
in_each = for module in $(MODULES); do (echo "== $$module" && cd $$module && $(1)) || exit 1; done

.PHONY: check test lint vet tidy soak fuzz bench

check: test lint vet

# Tests that need nginx, Prometheus or Chromium say so and skip if it is missing.
test:
	@$(call in_each,go test -race -count=1 ./...)
	@for program in nginx prometheus chromium git; do \
		PATH="$$PATH:/usr/sbin" command -v $$program >/dev/null || echo "skipped: the integration tests that need $$program"; \
	done

lint:
	@$(call in_each,$(GOLANGCI_LINT) run ./...)

vet:
	@$(call in_each,go vet ./...)

tidy:
	@$(call in_each,go mod tidy)

soak:
	go test -race -count=1 -timeout 0 ./soak -soak=$(SOAK_TIME)

fuzz:
	@grep -rEo --include='*_test.go' '^func Fuzz[A-Za-z]+' . | while IFS=: read -r file target; do \
		go test -run '^$$' -fuzz "^$${target#func }$$" -fuzztime $(FUZZ_TIME) "$$(dirname "$$file")" || exit 1; \
	done

# Rewrites the tables of docs/performance.md and the charts. Run it on an idle machine.
bench:
	cd bench && go test -timeout 30m -run TestReport -update
