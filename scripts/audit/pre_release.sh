#!/usr/bin/env bash
# The release gate. It uses $PYTHON, else the checkout's .venv, else python3.
set -uo pipefail
cd "$(dirname "$0")/../.." || exit 1

if [ -z "${PYTHON:-}" ]; then
  PYTHON=python3
  [ -x .venv/bin/python ] && PYTHON=.venv/bin/python
fi
failed=()

step() {
  echo "== $1"
  "${@:2}" || failed+=("$1")
}

stop_if_failed() {
  [ ${#failed[@]} -eq 0 ] && return
  printf 'Release gate failed: %s\n' "${failed[@]}" >&2
  exit 1
}

check_shell() {
  local script status=0
  command -v shellcheck >/dev/null || echo "shellcheck is not installed: checking syntax alone."
  while IFS= read -r -d '' script; do
    [ -f "$script" ] || continue
    bash -n "$script" || status=1
    if command -v shellcheck >/dev/null; then shellcheck "$script" || status=1; fi
  done < <(git ls-files -z --cached --others --exclude-standard '*.sh' '*.sbatch' .ci/run)
  return "$status"
}

step "the fork matches its document" "$PYTHON" scripts/audit/upstream_diff.py --check
step "no secrets, private paths, weights or large files" "$PYTHON" scripts/audit/scan_files.py
step "shell syntax" check_shell
# The rest is slower, and no use on a tree that is known to be wrong.
stop_if_failed
step "every shipped task loads" "$PYTHON" scripts/audit/check_tasks.py configs/tasks
stop_if_failed
step "both wheels build and work" "$PYTHON" scripts/audit/check_wheel.py
stop_if_failed
echo "Release gate passed."
