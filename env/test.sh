# `./run test`: every check. With arguments, only pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
if [ $# -eq 0 ]; then
  ruff check
  ruff format --check
  mypy
  lint-imports
fi
exec pytest "$@"
