name: site
on:
  push:
    branches: [main]
permissions:
  contents: write
concurrency: site
jobs:
  site:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: pip install myst-nb sphinx-book-theme
      - run: python tools/publish.py --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - name: Push the site and its notebooks to the gh-pages branch
        run: |
          git checkout --orphan gh-pages
          git rm -rq --cached .
          git --work-tree site add --all
          git -c user.name=site -c user.email=site@example.com commit -qm "Publish $GITHUB_SHA"
          git push --force origin gh-pages
