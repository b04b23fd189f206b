# `make` lists the targets.
GO ?= go
GOLANGCI_LINT_VERSION := v2.13.2
ORCA := bin/orca
# Property tests take the same cases on every run. 0 takes new ones.
export RAPID_SEED ?= 1
env = $(if $(ENV),--env '$(ENV)')

.PHONY: help build validate plan apply diff demo test test-real lint clean

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## build bin/orca and bin/orca-sandbox
	@$(GO) build -o bin/ ./cmd/...

validate: build ## check the tree, offline [ENV=name] [STRICT=1]
	@$(ORCA) validate $(env) $(if $(filter 1,$(STRICT)),--strict) $(ARGS)

plan: build ## ENV=name: render it and, with ORCA_API_URL, show the changes
	@$(ORCA) plan $(env) $(ARGS)

apply: build ## ENV=name [YES=1]: make it match the tree; needs ORCA_API_URL
	@$(ORCA) apply $(env) $(if $(filter 1,$(YES)),--yes) $(ARGS)

diff: build ## ENV=name: compare it with the last commit
	@$(ORCA) diff $(env) $(ARGS)

demo: build ## apply prod to simulators, then rotate a secret and change an image
	@PATH="$(CURDIR)/bin:$$PATH" test/demo

test: ## run the tests that need no set-up [RACE=1]
	$(GO) test $(if $(filter 1,$(RACE)),-race) ./...

test-real: ## install and start real servers, and test against them (Debian 12, root)
	GO='$(GO)' test/lab/run

lint: ## run go vet and golangci-lint
	$(GO) vet -tags real ./...
	$(GO) run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION) run

clean: ## remove what was built and rendered
	rm -rf bin dist .orca-out
