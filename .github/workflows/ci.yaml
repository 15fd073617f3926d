name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # Several local workers need a network namespace, which Ubuntu denies to users by default.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo apt-get install -y haproxy
      - run: make lint test

  # The runner has Docker, so the suite uses kind and the stock tensorflow/serving image.
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: helm/kind-action@v1
        with:
          version: v0.30.0
          kubectl_version: v1.34.0
          install_only: true
      - name: Make room for the image on three nodes
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: make test-cluster
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: cluster-logs
          path: build/cluster-logs
