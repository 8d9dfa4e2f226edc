#!/usr/bin/env bash
# Gradescope runs this once, when it builds the image. The system's own Python stays as it is.
set -euo pipefail
apt-get update
apt-get install -y --no-install-recommends python3-venv libseccomp2
python3 -m venv /opt/upconv
/opt/upconv/bin/pip install --upgrade pip  # early versions cannot read the next index
# The CPU build: the usual one is several GB, and takes much more memory.
/opt/upconv/bin/pip install --no-cache-dir torch torchvision --index-url https://download.pytorch.org/whl/cpu
/opt/upconv/bin/pip install --no-cache-dir -r /autograder/source/requirements.txt
chmod -R a+rX /opt/upconv /autograder/source
chmod 700 /autograder/source/data
