#!/bin/sh
# Puts llama.cpp with a small model, and Mistral's validator, into .tools/ for these tests.
set -eu
here="$(cd "$(dirname "$0")" && pwd)"
tools="$here/../../../.tools"
if [ ! -x "$tools/llama/bin/llama-server" ]; then
    installer=$(command -v micromamba || command -v mamba || command -v conda) || {
        echo "The tests of real servers need micromamba, mamba or conda, to install llama.cpp." >&2
        exit 1
    }
    "$installer" create --yes --quiet --prefix "$tools/llama" --override-channels \
        --channel conda-forge 'llama.cpp=*=cpu*'
fi
# mistral-common pins an older NumPy than the tests run with.
if ! "$tools/validators/bin/python" -c 'import gguf, mistral_common, ml_dtypes' 2>/dev/null; then
    python3 -m venv "$tools/validators"
    "$tools/validators/bin/pip" install --quiet mistral-common gguf ml_dtypes safetensors huggingface_hub
fi
if [ ! -f "$tools/llama/smollm2.gguf" ]; then
    "$tools/validators/bin/python" "$here/to_gguf.py" HuggingFaceTB/SmolLM2-135M-Instruct "$tools/llama/draft"
    mv "$tools/llama/draft" "$tools/llama/smollm2.gguf"
fi
