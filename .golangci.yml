version: "2"

run:
  build-tags: [engines]
  timeout: 10m

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nolintlint, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
  settings:
    # The layers of docs/architecture.md. In lax mode the longer of two matching prefixes wins.
    depguard:
      rules:
        manifest:
          files: ["**/manifest/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/lakefeed/lakefeed/, desc: the manifest needs only the object store}
          allow:
            - github.com/lakefeed/lakefeed/internal/objstore
            - github.com/lakefeed/lakefeed/internal/problem
        staging:
          files: ["**/staging/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/lakefeed/lakefeed/, desc: staging needs only the manifest and rows}
            - {pkg: github.com/aws/, desc: staging knows no AWS}
            - {pkg: github.com/jackc/, desc: staging knows no database}
            - {pkg: github.com/go-mysql-org/, desc: staging knows no database}
            - {pkg: database/sql, desc: staging knows no database}
          allow:
            - github.com/lakefeed/lakefeed/staging
            - github.com/lakefeed/lakefeed/manifest
            - github.com/lakefeed/lakefeed/internal/objstore
            - github.com/lakefeed/lakefeed/internal/problem
            - github.com/lakefeed/lakefeed/internal/rows
        catalog:
          files: ["**/catalog/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/lakefeed/lakefeed/, desc: the catalog is made from a manifest alone}
            - {pkg: github.com/jackc/, desc: the catalog never touches the source}
            - {pkg: github.com/go-mysql-org/, desc: the catalog never touches the source}
          allow:
            - github.com/lakefeed/lakefeed/catalog
            - github.com/lakefeed/lakefeed/manifest
            - github.com/lakefeed/lakefeed/internal/awsconfig
            - github.com/lakefeed/lakefeed/internal/objstore
            - github.com/lakefeed/lakefeed/internal/problem
            - github.com/lakefeed/lakefeed/internal/rows
        policies:
          files: ["**/policies/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/lakefeed/lakefeed/, desc: policies are pure functions of the configuration and of tables}
          allow:
            - github.com/lakefeed/lakefeed/manifest
            - github.com/lakefeed/lakefeed/internal/config
            - github.com/lakefeed/lakefeed/internal/problem
            - github.com/lakefeed/lakefeed/internal/rows
            - github.com/lakefeed/lakefeed/internal/source
        internal:
          files: ["**/internal/**", "!**/internal/e2e/**", "!**/internal/bench/**", "!**/internal/demo/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/lakefeed/lakefeed/catalog, desc: of the layers above only manifest may be imported}
            - {pkg: github.com/lakefeed/lakefeed/exporter, desc: of the layers above only manifest may be imported}
            - {pkg: github.com/lakefeed/lakefeed/policies, desc: of the layers above only manifest may be imported}
            - {pkg: github.com/lakefeed/lakefeed/staging, desc: of the layers above only manifest may be imported}
        sources:
          files: ["**/internal/source/**", "**/internal/postgres/**", "**/internal/mysql/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/lakefeed/lakefeed/, desc: what the sources share belongs in internal/source}
          allow:
            - github.com/lakefeed/lakefeed/manifest
            - github.com/lakefeed/lakefeed/internal/mysql/
            - github.com/lakefeed/lakefeed/internal/problem
            - github.com/lakefeed/lakefeed/internal/rows
            - github.com/lakefeed/lakefeed/internal/source
        product:
          files: ["!**/internal/testserver/**", "!**/internal/e2e/**", "!**/internal/bench/**", "!**/internal/demo/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/lakefeed/lakefeed/internal/testserver, desc: test servers stay out of the binary}
            - {pkg: github.com/lakefeed/lakefeed/internal/e2e, desc: test readers stay out of the binary}
