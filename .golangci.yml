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
        layers:
          files: ["**/{api,cdi,deviceclass,driver}/**/*.go", "**/{cdi,deviceclass,driver}/*.go"]
          deny:
            - {pkg: github.com/fabric-dra/fabric-dra/internal/cli, desc: "imports point one way"}
            - {pkg: github.com/fabric-dra/fabric-dra/internal/operator, desc: "imports point one way"}
            - {pkg: github.com/fabric-dra/fabric-dra/internal/probe, desc: "imports point one way"}
        pure:
          files: ["**/deviceclass/*.go", "**/internal/{grant,offer}/*.go", "**/operator/{render,condition,failover,rollout,cacheuse}/*.go", "**/internal/{cluster,diagnose}/*.go", "**/cli/{why,audit,doctor,migrate}/*.go", "!**/e2e/**", "!$test"]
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
    testifylint:
      # A table's cases are all worth seeing, so a failed error check need not stop it.
      disable: [require-error]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: _test\.go, linters: [revive], text: context-as-argument}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/fabric-dra/fabric-dra]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
