# Sourced by the other scripts. `set_up [uv sync options]` leaves the locked environment on PATH.
# It needs only Python 3.11 or later with pip, and installs only into .tools/ and .venv/.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)

set_up() {
  local python=${GEQUIV_PYTHON:-$(command -v python3 || command -v python || true)}
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    echo "error: gequiv needs Python 3.11 or later. Install it, or name it in GEQUIV_PYTHON." >&2
    exit 2
  fi
  uv=$root/.tools/bin/uv
  if [ ! -x "$uv" ]; then
    "$python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
      --upgrade --target "$root/.tools" 'uv>=0.8' >&2
  fi
  unset PYTHONDONTWRITEBYTECODE  # or every process would compile all that it imports
  export UV_PROJECT_ENVIRONMENT=${GEQUIV_VENV:-$root/.venv}
  [ -d "$UV_PROJECT_ENVIRONMENT" ] || echo "Installing into $UV_PROJECT_ENVIRONMENT ..." >&2
  env -u VIRTUAL_ENV "$uv" sync --quiet --project "$root" --frozen --inexact \
    --python "$("$python" -c 'import sys; print(sys.executable)')" \
    ${GEQUIV_EXTRA:+--extra "$GEQUIV_EXTRA"} "$@"
  export PATH=$UV_PROJECT_ENVIRONMENT/bin:$root/.tools/bin:$PATH
}
