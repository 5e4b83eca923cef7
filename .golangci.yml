version: "2"
run:
  build-tags: [interop, soak]
linters:
  default: standard
  enable: [errorlint, misspell, unconvert, copyloopvar]
  settings:
    staticcheck:
      # The defaults, less QF1008: naming an embedded field says whose method is meant.
      checks: [all, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, -QF1008]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
