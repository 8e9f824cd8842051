# Sourced by the other scripts: moves to the project's root and makes sure that CLLMate is installed.
# It installs into the active virtual or conda environment, or else into .venv.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [[ -z "${VIRTUAL_ENV:-}" && "${CONDA_DEFAULT_ENV:-base}" == base ]]; then
  [[ -f .venv/bin/activate ]] || "${PYTHON:-python3}" -m venv .venv
  source .venv/bin/activate
fi

stamp="$(python -c 'import sys; print(sys.prefix)')/.cllmate-installed${EXTRAS:+-with-extras}"
wanted="$PWD $(cksum < pyproject.toml)"
if [[ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]]; then
  echo "Installing CLLMate and its dependencies" >&2
  # The releases that the tests and figures use, unless an environment of the user's own already has a torch.
  if ! python -m pip show --quiet torch 2>/dev/null || [[ -n "${TORCH:-}" && "${VIRTUAL_ENV:-}" -ef .venv ]]; then
    python -m pip install --quiet ${TORCH:-torch==2.13.0} >&2
  fi
  python -m pip install --quiet --editable ".${EXTRAS:-}" >&2
  echo "$wanted" > "$stamp"
fi
