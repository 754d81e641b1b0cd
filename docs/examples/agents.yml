# One job claims a batch of ready items, and a matrix works one item in each job.
# Copy this to .github/workflows/, and replace both `install` steps with your own.
name: Agents
on:
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:
permissions:
  contents: write # leases and results are pushes

jobs:
  claim:
    runs-on: ubuntu-latest
    outputs:
      batch: ${{ steps.claim.outputs.batch }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: install
        run: ./ci/install-tenure
      - id: claim
        name: Claim up to four ready items in one push
        shell: bash
        run: |
          tenure items --json | jq -r '.[] | select(.state == "ready") | .id' > "$RUNNER_TEMP/ready"
          mapfile -t ready < "$RUNNER_TEMP/ready"
          batch='[]'
          if [ "${#ready[@]}" -gt 0 ]; then
            # The TTL has to cover only the wait for a runner. 75 means that others were quicker.
            batch=$(tenure lease claim --store origin --ttl 30m --max 4 --json -- "${ready[@]}") || [ $? -eq 75 ]
          fi
          echo "batch=$(jq -c . <<< "$batch")" >> "$GITHUB_OUTPUT"

  work:
    needs: claim
    if: needs.claim.outputs.batch != '[]'
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        lease: ${{ fromJSON(needs.claim.outputs.batch) }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # what has landed is read from the history
      - name: install
        run: ./ci/install-tenure && ./ci/install-agent
      - name: Work the item
        env: # ids are people's text, so they stay out of the script
          ITEM: ${{ matrix.lease.id }}
          TOKEN: ${{ matrix.lease.token }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          # The run claims the item again for its worker, which renews and fences. If another
          # host gets in between, the item is that host's, and this job has nothing to do.
          tenure lease release --store origin --token "$TOKEN" -- "$ITEM" || [ $? -eq 75 ]
          tenure run --only "$ITEM"
