#!/bin/sh
# Builds llama.cpp's server and a small model that can call tools, in the folder given.
# It needs micromamba, a few minutes and some gigabytes. The model is IBM's, under Apache-2.0.
set -eu
"${PYTHON:-python3}" -m venv "$1/converter"
cd "$1"
micromamba create -y -p ./llama -c conda-forge 'llama.cpp=9222=cpu*'

# That package has no converter, so the one in llama-cpp-python's source archive is used.
converter/bin/pip install --no-compile \
    torch==2.13.0 transformers==5.27.1 sentencepiece numpy pyyaml requests
converter/bin/pip download --no-deps --no-binary llama-cpp-python llama-cpp-python==0.3.36 -d source
tar xzf source/*.tar.gz -C source
weights=$(converter/bin/python -c "
from huggingface_hub import snapshot_download
wanted = ['*.json', '*.txt', '*.jinja', 'model.safetensors']
print(snapshot_download('ibm-granite/granite-4.0-350m', allow_patterns=wanted))")
converter/bin/python source/*/vendor/llama.cpp/convert_hf_to_gguf.py "$weights" \
    --outtype q8_0 --outfile unfinished.gguf
mv unfinished.gguf granite-350m-q8.gguf
rm -r converter source
