version: "2"
run:
  build-tags: [interop, soak]
linters:
  default: standard
  enable: [errorlint, misspell, unconvert, copyloopvar]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
