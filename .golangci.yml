version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - forbidigo
    - gocritic
    - gocyclo
    - lll
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        hook:
          # It runs at every container start.
          files: ["**/internal/hook/*.go", "!$test"]
          allow: [$gostd]
        # These hold the picture in docs/architecture.md.
        release:
          files: ["**/{api,cdi,cmd,deviceclass,driver,internal}/**", "!$test", "!**/e2e/**"]
          deny:
            - pkg: github.com/fabric-dra/fabric-dra/e2e
            - pkg: github.com/fabric-dra/fabric-dra/bench
            - pkg: github.com/fabric-dra/fabric-dra/hack
        cli:
          files: ["**/internal/cli/**", "!$test", "!**/e2e/**"]
          list-mode: lax
          deny: [{pkg: github.com/fabric-dra/fabric-dra, desc: "imports point one way; see docs/architecture.md"}]
          allow:
            - github.com/fabric-dra/fabric-dra/internal/cli
            - github.com/fabric-dra/fabric-dra/internal/operator
            - github.com/fabric-dra/fabric-dra/internal/diagnose
            - github.com/fabric-dra/fabric-dra/internal/listing
            - github.com/fabric-dra/fabric-dra/internal/cluster
            - github.com/fabric-dra/fabric-dra/internal/allocator
            - github.com/fabric-dra/fabric-dra/api
            - github.com/fabric-dra/fabric-dra/deviceclass
            - github.com/fabric-dra/fabric-dra/internal/hook
            - github.com/fabric-dra/fabric-dra/internal/manifest
            - github.com/fabric-dra/fabric-dra/internal/podstate
            - github.com/fabric-dra/fabric-dra/internal/version
        operator:
          files: ["**/internal/operator/**", "!$test", "!**/e2e/**"]
          list-mode: lax
          deny: [{pkg: github.com/fabric-dra/fabric-dra, desc: "imports point one way; see docs/architecture.md"}]
          allow:
            - github.com/fabric-dra/fabric-dra/internal/operator
            - github.com/fabric-dra/fabric-dra/internal/diagnose
            - github.com/fabric-dra/fabric-dra/internal/listing
            - github.com/fabric-dra/fabric-dra/internal/cluster
            - github.com/fabric-dra/fabric-dra/internal/allocator
            - github.com/fabric-dra/fabric-dra/api
            - github.com/fabric-dra/fabric-dra/deviceclass
            - github.com/fabric-dra/fabric-dra/internal/hook
            - github.com/fabric-dra/fabric-dra/internal/manifest
            - github.com/fabric-dra/fabric-dra/internal/podstate
            - github.com/fabric-dra/fabric-dra/internal/version
        cluster:
          files: ["**/internal/{diagnose,listing,cluster,allocator}/*.go", "**/internal/operator/render/*.go", "!$test", "!**/e2e/**"]
          list-mode: lax
          deny: [{pkg: github.com/fabric-dra/fabric-dra, desc: "imports point one way; see docs/architecture.md"}]
          allow:
            - github.com/fabric-dra/fabric-dra/internal/diagnose
            - github.com/fabric-dra/fabric-dra/internal/operator/render
            - github.com/fabric-dra/fabric-dra/internal/listing
            - github.com/fabric-dra/fabric-dra/internal/cluster
            - github.com/fabric-dra/fabric-dra/internal/allocator
            - github.com/fabric-dra/fabric-dra/api
            - github.com/fabric-dra/fabric-dra/deviceclass
            - github.com/fabric-dra/fabric-dra/internal/hook
            - github.com/fabric-dra/fabric-dra/internal/manifest
            - github.com/fabric-dra/fabric-dra/internal/podstate
            - github.com/fabric-dra/fabric-dra/internal/version
        driver:
          files: ["**/driver/**", "!$test", "!**/e2e/**"]
          list-mode: lax
          deny: [{pkg: github.com/fabric-dra/fabric-dra, desc: "imports point one way; see docs/architecture.md"}]
          allow:
            - github.com/fabric-dra/fabric-dra/driver
            - github.com/fabric-dra/fabric-dra/cdi
            - github.com/fabric-dra/fabric-dra/internal/ibsysfs
            - github.com/fabric-dra/fabric-dra/internal/memlock
            - github.com/fabric-dra/fabric-dra/internal/atomicfile
            - github.com/fabric-dra/fabric-dra/internal/smallfile
            - github.com/fabric-dra/fabric-dra/api
            - github.com/fabric-dra/fabric-dra/deviceclass
            - github.com/fabric-dra/fabric-dra/internal/hook
            - github.com/fabric-dra/fabric-dra/internal/manifest
            - github.com/fabric-dra/fabric-dra/internal/podstate
            - github.com/fabric-dra/fabric-dra/internal/version
        node:
          files: ["**/cdi/*.go", "**/internal/{probe,ibsysfs,memlock,atomicfile,smallfile}/*.go", "!$test", "!**/e2e/**"]
          list-mode: lax
          deny: [{pkg: github.com/fabric-dra/fabric-dra, desc: "imports point one way; see docs/architecture.md"}]
          allow:
            - github.com/fabric-dra/fabric-dra/cdi
            - github.com/fabric-dra/fabric-dra/internal/ibsysfs
            - github.com/fabric-dra/fabric-dra/internal/memlock
            - github.com/fabric-dra/fabric-dra/internal/atomicfile
            - github.com/fabric-dra/fabric-dra/internal/smallfile
            - github.com/fabric-dra/fabric-dra/api
            - github.com/fabric-dra/fabric-dra/deviceclass
            - github.com/fabric-dra/fabric-dra/internal/hook
            - github.com/fabric-dra/fabric-dra/internal/manifest
            - github.com/fabric-dra/fabric-dra/internal/podstate
            - github.com/fabric-dra/fabric-dra/internal/version
        base:
          files: ["**/internal/{manifest,podstate,version}/*.go", "!$test", "!**/e2e/**"]
          list-mode: lax
          deny: [{pkg: github.com/fabric-dra/fabric-dra, desc: "imports point one way; see docs/architecture.md"}]
          allow:
            - github.com/fabric-dra/fabric-dra/api
            - github.com/fabric-dra/fabric-dra/deviceclass
        api:
          files: ["**/api/**", "**/deviceclass/*.go", "!$test", "!**/e2e/**"]
          list-mode: lax
          deny: [{pkg: github.com/fabric-dra/fabric-dra, desc: "imports point one way; see docs/architecture.md"}]
          allow:
            - github.com/fabric-dra/fabric-dra/api
        pure:
          files: ["**/deviceclass/*.go", "**/internal/{config,rails,grant,offer,allocator,podstate}/*.go", "**/operator/{render,condition,failover,rollout,cacheuse}/*.go", "**/internal/{cluster,diagnose}/*.go", "**/cli/{why,audit,doctor,migrate}/*.go", "!**/e2e/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: "values in, values out"}
            - {pkg: os, desc: "values in, values out"}
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - {pattern: '^(assert|require)\.Eventuallyf?$', msg: "use EventuallyWithT, which says what it last saw"}
    gocyclo:
      min-complexity: 20
    lll:
      line-length: 120
      tab-width: 4
    testifylint:
      # A table's cases are all worth seeing, so a failed error check need not stop it.
      disable: [require-error]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: _test\.go, linters: [revive], text: context-as-argument}
      # A table's row, a marker and a raw string read best whole.
      - {path: _test\.go, linters: [lll]}
      - {source: '\+kubebuilder|`', linters: [lll]}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/fabric-dra/fabric-dra]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
