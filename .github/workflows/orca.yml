# Runs on GitHub Actions and on Gitea Actions, which reads this folder too.
# docs/ci.md lists the variables and secrets that it takes.
name: orca

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

# Merges are applied one at a time, so that an older one cannot follow a newer. No run is cut short.
concurrency:
  group: orca-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: false

jobs:
  validate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make validate STRICT=1 ARGS='--format github'

  stage:
    needs: validate
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    env:
      # A pull request from a fork gets no secrets, and so an offline plan.
      ORCA_API_URL: ${{ secrets.ORCA_API_URL }}
      ORCA_TOKEN: ${{ secrets.ORCA_TOKEN }}
      ORCA_SSH_KEY: ${{ secrets.ORCA_SSH_KEY }}
      ORCA_LEDGER_URL: ${{ vars.ORCA_LEDGER_URL }}
      OS_AUTH_URL: ${{ vars.OS_AUTH_URL }}
      OS_REGION_NAME: ${{ vars.OS_REGION_NAME }}
      OS_APPLICATION_CREDENTIAL_ID: ${{ secrets.OS_APPLICATION_CREDENTIAL_ID }}
      OS_APPLICATION_CREDENTIAL_SECRET: ${{ secrets.OS_APPLICATION_CREDENTIAL_SECRET }}
      PDNS_API_URL: ${{ vars.PDNS_API_URL }}
      PDNS_API_KEY: ${{ secrets.PDNS_API_KEY }}
      INFISICAL_API_URL: ${{ vars.INFISICAL_API_URL }}
      INFISICAL_PROJECT_ID: ${{ vars.INFISICAL_PROJECT_ID }}
      INFISICAL_UNIVERSAL_AUTH_CLIENT_ID: ${{ secrets.INFISICAL_UNIVERSAL_AUTH_CLIENT_ID }}
      INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET: ${{ secrets.INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET }}
      AWS_ENDPOINT_URL: ${{ vars.AWS_ENDPOINT_URL }}
      AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
      AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make build

      - name: Plan
        if: github.event_name == 'pull_request'
        run: bin/orca plan --env stage --format markdown >plan.md

      - name: Comment
        if: ${{ !cancelled() && github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          TOKEN: ${{ github.token }}
          COMMENTS: ${{ github.api_url }}/repos/${{ github.repository }}/issues/${{ github.event.pull_request.number }}/comments
        run: |
          test -s plan.md || exit 0
          jq --raw-input --slurp '{body: .}' plan.md >comment.json
          echo "Authorization: token $TOKEN" |
            curl -fsS -o /dev/null -H @- -H 'Content-Type: application/json' --data-binary @comment.json "$COMMENTS"

      - name: Apply
        if: github.event_name == 'push'
        run: bin/orca apply --env stage --yes --lock-timeout 30m --rollback-on-failure

      - name: Look for drift
        if: github.event_name == 'schedule'
        run: bin/orca plan --env stage --detailed-exitcode
