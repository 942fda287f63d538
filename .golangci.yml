version: "2"

run:
  allow-parallel-runners: true
  timeout: 15m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - mirror
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # Imports point one way; docs/architecture.md has the picture.
    depguard:
      rules:
        pkg:
          files: ["**/pkg/**", "!$test"]
          deny:
            - {pkg: idem.pve/internal, desc: other programs import pkg}
        cluster:
          files: ["**/internal/cluster/**", "!$test"]
          deny:
            - {pkg: idem.pve/internal/guest, desc: "cluster only reads, and knows nothing of plans"}
            - {pkg: idem.pve/internal/module, desc: "cluster only reads, and knows nothing of tasks"}
        model:
          files: ["**/internal/guest/model/**", "!$test"]
          deny:
            - {pkg: idem.pve/internal/guest, desc: "the model knows what PVE does, not what a task wants"}
        task:
          files: ["**/internal/guest/task/**", "!$test"]
          deny:
            - {pkg: idem.pve/internal/guest/safety, desc: a task is read before it is judged}
        safety:
          files: ["**/internal/guest/safety/**", "!$test"]
          deny:
            - {pkg: idem.pve/internal/guest/plan, desc: "a guard judges effects, whichever phase made them"}
        pure:
          files: ["**/internal/guest/{model,task,safety,plan}/**", "!$test"]
          deny:
            - {pkg: context, desc: planning does no I/O; ask cluster.Answers}
            - {pkg: os$, desc: planning does no I/O; ask cluster.Answers}
            - {pkg: idem.pve/internal/nodefs, desc: planning does no I/O; ask cluster.Answers}
            - {pkg: idem.pve/internal/guest/exec, desc: "exec calls the planner, not the other way round"}
        guest:
          files: ["**/internal/guest/**", "!$test"]
          deny:
            - {pkg: idem.pve/internal/vm, desc: what differs between the types is a trait or a rule}
            - {pkg: idem.pve/internal/container, desc: what differs between the types is a trait or a rule}
        simulator:
          files: ["**/tests/pvesim/**"]
          deny:
            - {pkg: idem.pve/internal, desc: the simulator must not share the product's mistakes}
            - {pkg: idem.pve/pkg, desc: the simulator must not share the product's mistakes}
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # ST1005: our errors are sentences for users, and may begin with a name or span lines.
      checks: [all, -ST1000, -ST1003, -ST1005, -ST1016, -ST1020, -ST1021, -ST1022, -QF1008]
    revive:
      rules:
        - name: context-keys-type
        - name: error-return
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      # Only pkg/ is an API for others, where every exported name must have a comment.
      - path-except: ^pkg/
        linters: [revive]
        text: "^exported:"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [idem.pve]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
