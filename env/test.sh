# `./run test`: every check. With arguments, only pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
if [ $# -eq 0 ]; then
  ruff check
  ruff format --check
  lint-imports
  mypy &
  # Two workers of one thread each get through more than one that spreads itself.
  OMP_NUM_THREADS=1 pytest --numprocesses 2 --dist loadfile
  wait $!
  exit
fi
exec pytest "$@"
