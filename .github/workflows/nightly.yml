name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: From now on, forgive what this run shows
        type: boolean
        default: false

permissions:
  contents: read

concurrency: nightly

jobs:
  releases:
    runs-on: ubuntu-latest
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install .
      - name: Fetch last night's results, which hold the baseline
        uses: actions/cache/restore@v4
        with:
          path: devcompat-nightly
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nightly-
      - name: Probe each release
        # If none can be probed, last night's reports must not pass for tonight's.
        run: |
          rm -f devcompat-nightly/matrix.md devcompat-nightly/matrix.html
          devcompat nightly --discard ${{ inputs.accept && '--accept' || '' }}
        env:
          PIP_NO_CACHE_DIR: "1" # together the releases would fill a runner's disk
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('devcompat-nightly/matrix.md') != '' }}
        run: cat devcompat-nightly/matrix.md >> "$GITHUB_STEP_SUMMARY"
      - name: Keep tonight's results for tomorrow
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: devcompat-nightly
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: devcompat-nightly
          path: |
            devcompat-nightly/matrix.html
            devcompat-nightly/releases/*/pytest.log
