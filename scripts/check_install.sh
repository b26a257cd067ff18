#!/usr/bin/env bash
# Install the wheel, the sdist and a git URL outside the checkout; run the README's example and the command on each.
set -euo pipefail
repo=$(pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git clone -q "$repo" "$work/clone"
"$1" -m build --outdir "$work/dist" "$work/clone" >/dev/null
"$1" -m venv "$work/env"
cd "$work"
env/bin/python clone/scripts/install_torch.py cpu clone/constraints.txt
awk '/^```python/ { inside = !seen++; next } /^```/ { inside = 0 } inside' clone/README.md >example.py
for source in dist/*.whl dist/*.tar.gz "git+file://$work/clone"; do
  echo "== $source"
  bash clone/scripts/suitesparse.sh env/bin/pip install -q -c clone/constraints.txt "$source"
  test -e env/lib/python*/site-packages/enterprise_hier/py.typed
  env/bin/python example.py | grep "ln Z"
  env/bin/enterprise-hier init >/dev/null
  env/bin/enterprise-hier report noise.nc
  env/bin/pip uninstall -q -y enterprise-hier
done
